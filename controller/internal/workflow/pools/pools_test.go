package pools

import (
	"context"
	"slices"
	"sync"
	"testing"
	"testing/synctest"
	"time"

	"github.com/hkctl/hkctl/controller/internal/adapter/cloudservers"
	"github.com/hkctl/hkctl/controller/internal/adapter/clusterstate"
	ct "github.com/hkctl/hkctl/controller/internal/adapter/clusterstate/clustertest"
	"github.com/hkctl/hkctl/controller/internal/adapter/pki"
	"github.com/hkctl/hkctl/controller/internal/model/finding"
	"github.com/hkctl/hkctl/controller/internal/model/node"
	"github.com/hkctl/hkctl/controller/internal/model/record"
	"github.com/hkctl/hkctl/controller/internal/model/spec"
	hkctlv1 "github.com/hkctl/hkctl/proto/hkctl/v1"
)

// machines makes every server at once, unless it has a refusal.
type machines struct {
	node.Machines
	shared  *clusterstate.Shared
	refusal error

	mu      sync.Mutex
	ordered []string
}

func (m *machines) Observe(context.Context) error { return nil }

func (m *machines) Upkeep() ([]node.Chore, bool) { return nil, false }

func (m *machines) Order(ctx context.Context, n *hkctlv1.NodeRecord, token string) error {
	m.mu.Lock()
	name := n.GetName()
	if hashes := m.shared.Store.View().Node(name).GetTokenHashes(); !slices.ContainsFunc(hashes, func(hash []byte) bool { return slices.Equal(hash, pki.HashToken(token)) }) {
		name += " before its token was recorded"
	}
	m.ordered = append(m.ordered, name)
	id := int64(100 + len(m.ordered))
	m.mu.Unlock()
	if m.refusal != nil {
		return m.refusal
	}
	return m.shared.Store.UpdateNode(ctx, n.GetName(), func(n *hkctlv1.NodeRecord) { node.Place(n, &hkctlv1.Server{Id: id}) })
}

func wants(workers int) ct.Edit { return func(s *ct.Scene) { s.Spec.Workers[0].Count = workers } }

func TestPoolsOrderWhatTheyLackAndNoMore(t *testing.T) {
	for name, c := range map[string]struct {
		edit    ct.Edit
		refusal error
		ordered []string
		finding string
	}{
		"a full pool":                   {},
		"a short pool":                  {edit: wants(3), ordered: []string{ct.Web2, ct.Web3}},
		"a name is never given again":   {edit: func(s *ct.Scene) { delete(s.Nodes, ct.Web1) }, ordered: []string{ct.Web2}},
		"a leaving node is replaced":    {edit: ct.Leaving(ct.Web1), ordered: []string{ct.Web2}},
		"a lost node keeps its place":   {edit: ct.Gone(ct.Web1)},
		"no address to give new agents": {edit: ct.All(wants(2), func(s *ct.Scene) { s.Nodes[ct.CP1].Server.PrivateIp = "" })},
		"a quota is not asked again":    {wants(2), finding.QuotaExceeded.Errorf("no more servers"), []string{ct.Web2}, finding.QuotaExceeded.Code},
	} {
		t.Run(name, func(t *testing.T) {
			synctest.Test(t, func(t *testing.T) {
				// In its first apply the workflow takes the network as made, and so needs no more of Hetzner than the machines.
				shared := ct.New(t, 1, 1, c.edit, func(s *ct.Scene) { s.Founding = nil }).Start(nil)
				m := &machines{shared: shared, refusal: c.refusal}
				stop := ct.Background(t, Workflow{Shared: shared, Machines: m, Hetzner: cloudservers.New(shared, ct.EmptyProject{}).Client}.Run)
				time.Sleep(2 * time.Minute)
				found := ct.Codes(shared.World().Reports[Source].Findings)
				stop()
				if slices.Sort(m.ordered); !slices.Equal(m.ordered, c.ordered) || found != c.finding {
					t.Errorf("ordered %q and found %q, want %q and %q", m.ordered, found, c.ordered, c.finding)
				}
			})
		})
	}
}

func TestAPoolGivesUpAfterThreeServersVanish(t *testing.T) {
	for _, c := range []struct {
		failed  []string
		want    node.Phase
		finding string
	}{
		{[]string{"a", "b"}, node.Ordered, ""},
		{[]string{"a", "b", "c"}, node.Absent, finding.ServersVanish.Code},
	} {
		shared := ct.New(t, 1, 1, wants(2), func(s *ct.Scene) { s.Spec.ControlPlanes[0].Count = 2 }).Start(nil)
		r := &reconciler{Workflow: Workflow{Shared: shared}, failed: map[string][]string{"web": c.failed}}
		ct.Must(t, r.recordIntents(t.Context(), shared.World()))
		w := shared.World()
		if got := node.PhaseOf(w.Node(ct.Web2)); got != c.want || ct.Codes(r.failingPools()) != c.finding || w.Node(ct.CP2) == nil {
			t.Errorf("after %d: the next worker is %s, the findings are %v, and the other pool's node is %v", len(c.failed), got, r.failingPools(), w.Node(ct.CP2))
		}
	}
}

func TestHostFirewallsAdmitOnlyServersThatAreKnownToBeOurs(t *testing.T) {
	w := ct.New(t, 1, 3, ct.Gone(ct.Web1), ct.Booting(ct.Web2), ct.Booting(ct.Web3), func(s *ct.Scene) {
		s.Spec.Network.Private, s.Nodes[ct.Web3].NodeGroup = spec.Off, "group"
	}).World()
	if got, want := new(reconciler).duePeers(w), []uint32{record.Peer(w.Node(ct.CP1)), record.Peer(w.Node(ct.Web2))}; !slices.Equal(got, want) {
		t.Errorf("the peers are %x, want %x", got, want)
	}
}
