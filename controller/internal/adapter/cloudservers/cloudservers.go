// Package cloudservers is the kind of machine that Hetzner Cloud rents out. It lists a
// cluster's servers, keeps the record and the observations in step with them, and orders and deletes them.
package cloudservers

import (
	"cmp"
	"maps"
	"net/http"
	"net/netip"
	"slices"
	"sync"
	"time"

	"github.com/hkctl/hkctl/controller/internal/adapter/clusterstate"
	"github.com/hkctl/hkctl/controller/internal/adapter/hetznerapi"
	"github.com/hkctl/hkctl/controller/internal/adapter/provision"
	"github.com/hkctl/hkctl/controller/internal/model/hetznerdata"
	"github.com/hkctl/hkctl/controller/internal/model/node"
	hkctlv1 "github.com/hkctl/hkctl/proto/hkctl/v1"
)

// Servers is one controller's view of the cluster's servers, and its client for Hetzner.
type Servers struct {
	*clusterstate.Shared
	transport http.RoundTripper
	started   time.Time
	wanted    chan struct{}

	mu     sync.Mutex
	next   *round
	listed map[int64]*hetznerdata.Server
	listAt time.Time
	// balancersAt is when the load balancers were last looked at.
	balancersAt time.Time
	// client and creator are kept as long as the token: they know the request budget, and what is sold out.
	client          *hetznerapi.Client
	creator         *provision.Creator
	token, endpoint string
}

var _ node.Machines = (*Servers)(nil)

// New returns servers that are not listed until Watch runs.
func New(shared *clusterstate.Shared, transport http.RoundTripper) *Servers {
	return &Servers{Shared: shared, transport: transport, started: time.Now(), wanted: make(chan struct{}, 1), next: newRound()}
}

// Client returns the client for the record's token. All workflows share it, and so its budget.
func (s *Servers) Client() *hetznerapi.Client {
	client, _ := s.connection()
	return client
}

func (s *Servers) connection() (*hetznerapi.Client, *provision.Creator) {
	view := s.Store.View()
	token, endpoint := view.GetSecrets().GetHetznerToken(), view.GetEndpoints().GetHetzner()
	s.mu.Lock()
	defer s.mu.Unlock()
	if s.client == nil || s.token != token || s.endpoint != endpoint {
		s.client, s.token, s.endpoint = hetznerapi.New(hetznerapi.Options{Token: token, Endpoint: endpoint, Transport: s.transport}), token, endpoint
		s.creator = provision.NewCreator(s.client, view.GetClusterId())
	}
	return s.client, s.creator
}

// hasServer reports whether Hetzner Cloud should know a node's machine.
func hasServer(n *hkctlv1.NodeRecord) bool { return node.HasMachine(n) && !node.IsExternal(n) }

// Listed returns a node's server as it was last listed, or nil.
func (s *Servers) Listed(n *hkctlv1.NodeRecord) *hetznerdata.Server {
	s.mu.Lock()
	defer s.mu.Unlock()
	return s.listed[n.GetServer().GetId()]
}

// All returns the last listing, oldest first.
func (s *Servers) All() []*hetznerdata.Server {
	s.mu.Lock()
	defer s.mu.Unlock()
	return slices.SortedFunc(maps.Values(s.listed), func(a, b *hetznerdata.Server) int { return cmp.Compare(a.GetId(), b.GetId()) })
}

// Attest goes by the addresses that Hetzner's API gives for the server.
func (s *Servers) Attest(n *hkctlv1.NodeRecord, source netip.Addr) bool {
	server, text := n.GetServer(), source.Unmap().String()
	if text == server.GetPrivateIp() || text == server.GetPublicIpv4() {
		return true
	}
	prefix, err := netip.ParsePrefix(server.GetPublicIpv6())
	return err == nil && prefix.Contains(source)
}
