// Package client reaches a cluster's controller from an operator's machine,
// wherever that controller now runs.
package client

import (
	"context"
	"crypto/tls"
	"errors"
	"fmt"
	"net"
	"net/netip"
	"slices"
	"sync"
	"time"

	"google.golang.org/grpc"
	"google.golang.org/grpc/codes"
	"google.golang.org/grpc/credentials"
	"google.golang.org/grpc/keepalive"
	"google.golang.org/grpc/metadata"
	"google.golang.org/grpc/status"

	"github.com/hkctl/hkctl/controller/internal/model/record"
	"github.com/hkctl/hkctl/controller/internal/operator/home"
	hkctlv1 "github.com/hkctl/hkctl/proto/hkctl/v1"
	"github.com/hkctl/hkctl/proto/identity"
	"github.com/hkctl/hkctl/proto/version"
)

// Dialer opens a connection, as net.Dialer does.
type Dialer func(ctx context.Context, network, address string) (net.Conn, error)

// Options configure a Client.
type Options struct {
	Cluster *home.Cluster
	Dial    Dialer
	// Version is hkctl's own.
	Version string
	// Discover, if set, lists further addresses when none of the saved ones has an active controller.
	Discover func(ctx context.Context) ([]string, error)
	// Remember, if set, is given the controllers' addresses when they have changed, or are heard for the first time.
	Remember func(addresses []string)
	// Lend, if set, opens the connections of a controller that has no way to Hetzner's API.
	Lend Dialer
	// Greeted, if set, is given what each newly chosen controller said of itself. It must make no call.
	Greeted func(*hkctlv1.InfoResponse)
	// OnTakeover, if set, is called again and again while a call waits for a controller to take over.
	OnTakeover func()
}

// Client is a connection to the best controller that can be found, made at the
// first call and again after it is lost. Any of the protocol's stubs can wrap it.
type Client struct {
	// ClusterServiceClient makes the calls that most commands need.
	hkctlv1.ClusterServiceClient

	options Options
	tls     *tls.Config

	mu        sync.Mutex
	addresses []string
	// hints are addresses from a redirect.
	hints   []string
	current *controller
}

// New returns a client. It dials nothing yet.
func New(options Options) (*Client, error) {
	certificate, err := options.Cluster.Operator.PKI().TLS()
	if err != nil {
		return nil, fmt.Errorf("read the operator's certificate: %w", err)
	}
	config, err := identity.ClientTLS([]byte(options.Cluster.CA), &certificate)
	if err != nil {
		return nil, err
	}
	c := &Client{options: options, tls: config, addresses: options.Cluster.Controllers}
	c.ClusterServiceClient = hkctlv1.NewClusterServiceClient(c)
	return c, nil
}

// Open returns a connection to one address, which dials at its first call.
func Open(dial Dialer, address string, config *tls.Config) (*grpc.ClientConn, error) {
	return grpc.NewClient("passthrough:///"+address,
		grpc.WithAuthority(config.ServerName),
		grpc.WithTransportCredentials(credentials.NewTLS(config)),
		grpc.WithContextDialer(func(ctx context.Context, _ string) (net.Conn, error) { return dial(ctx, "tcp", address) }),
		// A server that loses power sends no reset, and a watch must notice all the same.
		grpc.WithKeepaliveParams(keepalive.ClientParameters{Time: 10 * time.Second, Timeout: 10 * time.Second}),
		grpc.WithDefaultCallOptions(grpc.MaxCallRecvMsgSize(record.MaxBundleBytes)))
}

// Connect finds a controller, unless it has one, and returns what that said of itself.
func (c *Client) Connect(ctx context.Context) (*hkctlv1.InfoResponse, error) {
	found, err := c.connect(ctx)
	if err != nil {
		return nil, err
	}
	return found.info, nil
}

func (c *Client) connect(ctx context.Context) (*controller, error) {
	c.mu.Lock()
	defer c.mu.Unlock()
	if c.current != nil {
		return c.current, nil
	}
	found, err := c.findPastTakeover(ctx)
	if err != nil {
		return nil, err
	}
	c.current = found
	c.lend(found)
	c.learn(found.info.GetControllerAddresses())
	if c.options.Greeted != nil {
		c.options.Greeted(found.info)
	}
	return found, nil
}

// learn needs c.mu.
func (c *Client) learn(addresses []string) {
	if len(addresses) == 0 || slices.Equal(addresses, c.addresses) && c.options.Cluster.Setup == nil {
		return
	}
	c.addresses = addresses
	if c.options.Remember != nil {
		c.options.Remember(addresses)
	}
}

// Close drops the connection. A later call makes a new one.
func (c *Client) Close() {
	c.mu.Lock()
	defer c.mu.Unlock()
	if c.current != nil {
		c.current.conn.Close()
		c.current = nil
	}
}

// dropIfLost gives up a controller that the error shows to be away or not the active one.
func (c *Client) dropIfLost(used *controller, err error) {
	if status.Code(err) != codes.Unavailable {
		return
	}
	c.mu.Lock()
	defer c.mu.Unlock()
	if redirect := redirectIn(err); redirect != nil {
		// Seen from outside the cluster's network, a private address is some other machine.
		c.hints = slices.DeleteFunc(redirect.GetAddresses(), func(address string) bool { return private(address) && !private(used.address) })
	}
	if c.current == used {
		used.conn.Close()
		c.current = nil
	}
}

func private(address string) bool {
	parsed, _ := netip.ParseAddrPort(address)
	return parsed.Addr().IsPrivate()
}

func (c *Client) withHeaders(ctx context.Context, used *controller) context.Context {
	if used.forwards() {
		ctx = forActive(ctx)
	}
	return metadata.AppendToOutgoingContext(ctx, version.Header, c.options.Version)
}

// callTimeout bounds a unary call whose caller set no deadline.
const callTimeout = 2 * time.Minute

// Invoke makes a unary call. It waits out a takeover, and repeats only a call that is known to have had no effect.
func (c *Client) Invoke(ctx context.Context, method string, request, reply any, options ...grpc.CallOption) error {
	if _, bounded := ctx.Deadline(); !bounded {
		var cancel context.CancelFunc
		ctx, cancel = context.WithTimeout(ctx, callTimeout)
		defer cancel()
	}
	return c.acrossTakeover(ctx, slices.Contains(reads, method), func() error {
		used, err := c.connect(ctx)
		if err != nil {
			return err
		}
		err = used.conn.Invoke(c.withHeaders(ctx, used), method, request, reply, options...)
		c.dropIfLost(used, err)
		return err
	})
}

// NewStream opens a stream. Use Persist to open it again when it breaks.
func (c *Client) NewStream(ctx context.Context, desc *grpc.StreamDesc, method string, options ...grpc.CallOption) (grpc.ClientStream, error) {
	used, err := c.connect(ctx)
	if err != nil {
		return nil, err
	}
	stream, err := used.conn.NewStream(c.withHeaders(ctx, used), desc, method, options...)
	if err != nil {
		c.dropIfLost(used, err)
		return nil, err
	}
	return watchedStream{stream, func(err error) { c.dropIfLost(used, err) }}, nil
}

type watchedStream struct {
	grpc.ClientStream
	onError func(error)
}

func (s watchedStream) RecvMsg(message any) error {
	err := s.ClientStream.RecvMsg(message)
	s.onError(err)
	return err
}

// Lost reports whether the error means that a controller went away or could not be found.
func Lost(err error) bool {
	_, unreachable := errors.AsType[*Unreachable](err)
	return unreachable || status.Code(err) == codes.Unavailable
}
