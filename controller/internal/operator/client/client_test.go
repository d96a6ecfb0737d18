package client

import (
	"context"
	"crypto/tls"
	"errors"
	"net"
	"slices"
	"strings"
	"sync"
	"testing"
	"testing/synctest"
	"time"

	"google.golang.org/grpc"
	"google.golang.org/grpc/codes"
	"google.golang.org/grpc/credentials"
	"google.golang.org/grpc/keepalive"
	"google.golang.org/grpc/status"
	"google.golang.org/grpc/test/bufconn"

	"github.com/hkctl/hkctl/controller/internal/adapter/pki"
	"github.com/hkctl/hkctl/controller/internal/operator/home"
	hkctlv1 "github.com/hkctl/hkctl/proto/hkctl/v1"
	"github.com/hkctl/hkctl/proto/identity"
)

func must[T any](value T, err error) T {
	if err != nil {
		panic(err)
	}
	return value
}

// network is a set of controllers in memory. The address "dark" drops every packet, and any other unknown one refuses.
type network struct {
	t  *testing.T
	ca *pki.CA

	mu        sync.Mutex
	listeners map[string]*bufconn.Listener
	// balanced are those that the address "balancer" leads to, in turn.
	balanced []string
}

func inNetwork(t *testing.T, test func(*testing.T, *network)) {
	synctest.Test(t, func(t *testing.T) {
		test(t, &network{t: t, ca: must(pki.NewCA("id")), listeners: map[string]*bufconn.Listener{}})
	})
}

func (n *network) dial(ctx context.Context, _, address string) (net.Conn, error) {
	if address == "dark" {
		<-ctx.Done()
	}
	n.mu.Lock()
	if address == "balancer" {
		address, n.balanced = n.balanced[0], append(n.balanced[1:], n.balanced[0])
	}
	listener := n.listeners[address]
	n.mu.Unlock()
	if listener == nil {
		return nil, errors.New("connection refused")
	}
	return listener.DialContext(ctx)
}

type fake struct {
	hkctlv1.UnimplementedClusterServiceServer
	name, redirect  string
	active, standby bool
	nodes           uint32
	peers           []string
	refusal         error
	ca              *pki.CA
}

func (f *fake) Info(context.Context, *hkctlv1.InfoRequest) (*hkctlv1.InfoResponse, error) {
	return &hkctlv1.InfoResponse{Node: f.name, Active: f.active, Standby: f.standby, ConnectedNodes: f.nodes, ControllerAddresses: f.peers}, f.refusal
}

func (f *fake) Kubeconfig(context.Context, *hkctlv1.KubeconfigRequest) (*hkctlv1.KubeconfigResponse, error) {
	if f.redirect != "" {
		return nil, must(status.New(codes.Unavailable, "standby").WithDetails(&hkctlv1.Redirect{Addresses: []string{f.redirect}})).Err()
	}
	return &hkctlv1.KubeconfigResponse{Kubeconfig: []byte(f.name)}, nil
}

func (f *fake) Status(_ *hkctlv1.StatusRequest, stream hkctlv1.ClusterService_StatusServer) error {
	err := stream.Send(&hkctlv1.StatusResponse{Status: &hkctlv1.ClusterStatus{Controller: f.name, ControllerActive: f.active}})
	<-stream.Context().Done()
	return err
}

func (n *network) serve(f *fake) (stop func()) {
	if f.ca == nil {
		f.ca = n.ca
	}
	certificate := must(must(f.ca.IssuePair(identity.Identity{Cluster: "id", Kind: identity.Controller, Name: f.name}, time.Time{})).TLS())
	server := grpc.NewServer(grpc.Creds(credentials.NewTLS(&tls.Config{Certificates: []tls.Certificate{certificate}})),
		grpc.KeepaliveEnforcementPolicy(keepalive.EnforcementPolicy{MinTime: time.Second}))
	hkctlv1.RegisterClusterServiceServer(server, f)
	listener := bufconn.Listen(1 << 16)
	n.mu.Lock()
	defer n.mu.Unlock()
	n.listeners[f.name] = listener
	go func() { _ = server.Serve(listener) }()
	n.t.Cleanup(server.Stop)
	return server.Stop
}

func (n *network) client(options Options, saved ...string) *Client {
	operator := must(n.ca.IssuePair(identity.Identity{Cluster: "id", Kind: identity.Operator, Name: "ada"}, time.Time{}))
	options.Cluster, options.Dial = &home.Cluster{CA: string(n.ca.Pair.Certificate), Operator: home.PairOf(operator), Controllers: saved}, n.dial
	c := must(New(options))
	n.t.Cleanup(c.Close)
	return c
}

func expect(t *testing.T, c *Client, node string, within time.Duration) {
	t.Helper()
	start := time.Now()
	if info, err := c.Connect(t.Context()); err != nil || info.GetNode() != node || time.Since(start) > within {
		t.Errorf("found %q, %v after %s; want %q within %s", info.GetNode(), err, time.Since(start), node, within)
	}
}

func TestTakesTheActiveControllerAtOnceWithoutAskingHetzner(t *testing.T) {
	inNetwork(t, func(t *testing.T, n *network) {
		n.serve(&fake{name: "a", nodes: 9, peers: []string{"a", "b"}})
		n.serve(&fake{name: "b", active: true, peers: []string{"a", "b"}})
		var remembered []string
		expect(t, n.client(Options{
			Discover: func(context.Context) ([]string, error) { t.Error("asked Hetzner"); return nil, nil },
			Remember: func(addresses []string) { remembered = addresses },
		}, "dark", "a"), "b", 0)
		if !slices.Equal(remembered, []string{"a", "b"}) {
			t.Errorf("remembered %v", remembered)
		}
	})
}

func TestTakesTheStandbyWithMostNodesWhileTheTokenIsRevoked(t *testing.T) {
	inNetwork(t, func(t *testing.T, n *network) {
		n.serve(&fake{name: "a", nodes: 1})
		n.serve(&fake{name: "b", nodes: 5})
		revoked := Options{Discover: func(context.Context) ([]string, error) { return nil, errors.New("unauthorized") }}
		expect(t, n.client(revoked, "a", "b", "dark"), "b", activeGrace)
	})
}

func TestFindsReplacedControlPlanesThroughHetzner(t *testing.T) {
	inNetwork(t, func(t *testing.T, n *network) {
		n.serve(&fake{name: "reused", active: true, ca: must(pki.NewCA("other"))})
		n.serve(&fake{name: "new", active: true})
		listed := Options{Discover: func(context.Context) ([]string, error) { return []string{"new"}, nil }}
		expect(t, n.client(listed, "dark", "reused"), "new", discoverAfter)
	})
}

func TestSaysWhatHappenedAtEachAddress(t *testing.T) {
	inNetwork(t, func(t *testing.T, n *network) {
		_, err := n.client(Options{}, "dark", "shut").Connect(t.Context())
		if !Lost(err) || !strings.HasSuffix(err.Error(), "dark: no answer; shut: connection refused") {
			t.Errorf("got %v", err)
		}
		n.serve(&fake{name: "a", refusal: status.Error(codes.Unauthenticated, "revoked")})
		if _, err := n.client(Options{}, "a", "shut").Connect(t.Context()); status.Code(err) != codes.Unauthenticated {
			t.Errorf("a revoked credential gave %v", err)
		}
	})
}

// Release dadc4d0 forwards nothing, and must be reached to be updated.
func TestRedialsABalancerPastStandbysThatCannotForward(t *testing.T) {
	inNetwork(t, func(t *testing.T, n *network) {
		n.balanced = []string{"a", "b", "c"}
		for _, name := range n.balanced {
			n.serve(&fake{name: name, active: name == "c", standby: name != "c", peers: []string{"balancer"}})
		}
		expect(t, n.client(Options{}, "balancer"), "c", 0)
	})
}

func TestFollowsARedirect(t *testing.T) {
	inNetwork(t, func(t *testing.T, n *network) {
		n.serve(&fake{name: "a", redirect: "b"})
		n.serve(&fake{name: "b", active: true})
		if reply, err := n.client(Options{}, "a").Kubeconfig(t.Context(), &hkctlv1.KubeconfigRequest{}); string(reply.GetKubeconfig()) != "b" {
			t.Errorf("got %v, %v", reply, err)
		}
	})
}

func TestWatchMovesToTheNextActiveControllerThenGivesUpInTime(t *testing.T) {
	inNetwork(t, func(t *testing.T, n *network) {
		stopA, stopB := n.serve(&fake{name: "a", active: true}), n.serve(&fake{name: "b"})
		var stopC func()
		var seen []string
		var lostAt time.Time
		losses := 0
		reconnect := Reconnect{Limit: time.Minute, OnLost: func(error) { losses, lostAt = losses+1, time.Now() }}
		err := n.client(Options{}, "a", "b", "c").Watch(t.Context(), reconnect, func(s *hkctlv1.ClusterStatus) (bool, error) {
			seen = append(seen, s.GetController())
			switch s.GetController() {
			case "a":
				stopA()
			case "b":
				stopC = n.serve(&fake{name: "c", active: true})
			case "c":
				stopB()
				stopC()
			}
			return false, nil
		})
		if waited := time.Since(lostAt); !Lost(err) || strings.Join(seen, "") != "abc" || losses != 2 || waited < time.Minute || waited > 70*time.Second {
			t.Errorf("saw %v and %d losses, then %v after %s", seen, losses, err, waited)
		}
	})
}
