// Package peers is how a controller proves who it is, and reaches the other controllers.
package peers

import (
	"bytes"
	"context"
	"crypto/tls"
	"errors"
	"net"
	"strconv"
	"sync"
	"syscall"
	"time"

	"google.golang.org/grpc"
	"google.golang.org/grpc/credentials"
	"google.golang.org/grpc/keepalive"

	"github.com/hkctl/hkctl/controller/internal/adapter/blobs"
	"github.com/hkctl/hkctl/controller/internal/adapter/clusterstate"
	"github.com/hkctl/hkctl/controller/internal/adapter/pki"
	"github.com/hkctl/hkctl/controller/internal/model/record"
	hkctlv1 "github.com/hkctl/hkctl/proto/hkctl/v1"
	"github.com/hkctl/hkctl/proto/identity"
	"github.com/hkctl/hkctl/proto/layout"
)

// Peers is one controller's means to call the others.
type Peers struct {
	shared *clusterstate.Shared
	dial   func(ctx context.Context, address string) (net.Conn, error)

	mu          sync.Mutex
	certificate *tls.Certificate
	// issuer is the CA that the certificate is from, in PEM.
	issuer []byte
}

// New returns peers that are reached through dial.
func New(shared *clusterstate.Shared, dial func(ctx context.Context, address string) (net.Conn, error)) *Peers {
	return &Peers{shared: shared, dial: dial}
}

// Certificate returns this controller's, for serving and for calling its peers.
// Its key is made at the first use of each CA, and never stored.
func (p *Peers) Certificate() (*tls.Certificate, error) {
	view, self := p.shared.Store.View(), p.shared.Self()
	p.mu.Lock()
	defer p.mu.Unlock()
	if p.certificate != nil && bytes.Equal(p.issuer, view.GetSecrets().GetCaCertificate()) {
		return p.certificate, nil
	}
	if view == nil || self == "" {
		return nil, errors.New("this controller does not have the cluster's record yet")
	}
	ca, err := pki.ClusterCA(view.Record)
	if err != nil {
		return nil, err
	}
	pair, err := ca.IssuePair(identity.Identity{Cluster: view.GetClusterId(), Kind: identity.Controller, Name: self}, time.Time{})
	if err != nil {
		return nil, err
	}
	certificate, err := pair.TLS()
	if err != nil {
		return nil, err
	}
	certificate.Certificate = append(certificate.Certificate, pki.Successions(view.GetSecrets())...)
	p.certificate, p.issuer = &certificate, ca.Pair.Certificate
	return p.certificate, nil
}

// Connect returns a connection to another controller, which dials at its first call.
func (p *Peers) Connect(address string) (*grpc.ClientConn, error) {
	certificate, err := p.Certificate()
	if err != nil {
		return nil, err
	}
	config, err := identity.ClientTLS(p.shared.Store.View().GetSecrets().GetCaCertificate(), certificate)
	if err != nil {
		return nil, err
	}
	return grpc.NewClient("passthrough:///"+address,
		grpc.WithTransportCredentials(credentials.NewTLS(config)),
		grpc.WithKeepaliveParams(keepalive.ClientParameters{Time: 20 * time.Second}),
		grpc.WithDefaultCallOptions(grpc.MaxCallRecvMsgSize(record.MaxBundleBytes)),
		grpc.WithContextDialer(p.dial))
}

// Call makes calls on a connection of their own, within a limit.
func (p *Peers) Call(ctx context.Context, address string, limit time.Duration, call func(context.Context, *grpc.ClientConn) error) error {
	conn, err := p.Connect(address)
	if err != nil {
		return err
	}
	defer conn.Close()
	ctx, cancel := context.WithTimeout(ctx, limit)
	defer cancel()
	return call(ctx, conn)
}

// answerWithin is far longer than a round trip within a network zone.
const answerWithin = 2 * time.Second

// Answers reports whether a control plane's machine can be reached as etcd reaches it. Its controller need not run.
func (p *Peers) Answers(ctx context.Context, n *hkctlv1.NodeRecord) bool {
	ctx, cancel := context.WithTimeout(ctx, answerWithin)
	defer cancel()
	conn, err := p.dial(ctx, net.JoinHostPort(p.shared.Store.View().ClusterAddress(n), strconv.Itoa(layout.ControllerPort)))
	if err == nil {
		conn.Close()
	}
	return err == nil || errors.Is(err, syscall.ECONNREFUSED)
}

// CopyBlob downloads a file from another controller, by its SHA-256.
func CopyBlob(ctx context.Context, from *grpc.ClientConn, to blobs.Store, sum string) error {
	stream, err := hkctlv1.NewNodeServiceClient(from).Download(ctx, &hkctlv1.DownloadRequest{Sha256: sum})
	if err != nil {
		return err
	}
	return to.Put(sum, blobs.Chunks(nil, func() ([]byte, error) {
		message, err := stream.Recv()
		return message.GetChunk(), err
	}))
}
