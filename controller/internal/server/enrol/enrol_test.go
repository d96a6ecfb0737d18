package enrol_test

import (
	"context"
	"net/netip"
	"strings"
	"testing"
	"testing/synctest"
	"time"

	"google.golang.org/grpc/codes"
	"google.golang.org/grpc/status"
	"google.golang.org/protobuf/types/known/timestamppb"

	ct "github.com/hkctl/hkctl/controller/internal/adapter/clusterstate/clustertest"
	"github.com/hkctl/hkctl/controller/internal/adapter/pki"
	"github.com/hkctl/hkctl/controller/internal/model/node"
	"github.com/hkctl/hkctl/controller/internal/server/enrol"
	hkctlv1 "github.com/hkctl/hkctl/proto/hkctl/v1"
)

// machines attests a node by its private address, and counts the looks at Hetzner.
type machines struct {
	node.Machines
	looks int
}

func (m *machines) Observe(context.Context) error { m.looks++; return nil }

func (m *machines) Attest(n *hkctlv1.NodeRecord, source netip.Addr) bool {
	return n.GetServer().GetPrivateIp() == source.String()
}

var own, elsewhere = netip.MustParseAddr("10.0.0.2"), netip.MustParseAddr("10.0.0.9")

// registrar is that of a cluster whose worker has just been made, with the token "own".
func registrar(t *testing.T, m *machines, edit ct.Edit) *enrol.Registrar {
	s := ct.New(t, 1, 1, ct.Booting(ct.Web1))
	ca, err := pki.NewCA(s.ClusterId)
	ct.Must(t, err)
	s.Secrets.CaCertificate, s.Secrets.CaKey, s.PoolTokens = ca.Pair.Certificate, ca.Pair.Key, map[string]string{"web": "pool"}
	s.Nodes[ct.Web1].TokenHashes, s.Nodes[ct.Web1].Server.CreatedAt = [][]byte{pki.HashToken("own")}, timestamppb.New(s.Now)
	ct.All(edit)(s)
	return enrol.New(s.Start(nil), m)
}

func newKey(t *testing.T) pki.Request {
	_, der, err := pki.NewRequest()
	ct.Must(t, err)
	request, err := pki.ParseRequest(der)
	ct.Must(t, err)
	return request
}

func TestEnrolmentNeedsTheTokenTheAddressAndAYoungServer(t *testing.T) {
	key := newKey(t)
	old := func(s *ct.Scene) {
		s.Nodes[ct.Web1].Server.CreatedAt = timestamppb.New(s.Now.Add(-enrol.Window - time.Minute))
	}
	enrolled := func(hash []byte) ct.Edit { return func(s *ct.Scene) { node.Enrol(s.Nodes[ct.Web1], hash, s.Now) } }
	approved := func(d time.Duration) ct.Edit {
		return func(s *ct.Scene) { node.Approve(s.Nodes[ct.Web1], s.Now.Add(d)) }
	}
	autoscaled := func(s *ct.Scene) { s.Nodes[ct.Web1].NodeGroup = "group" }
	retiredToken := func(d time.Duration) ct.Edit {
		return func(s *ct.Scene) {
			s.RetiredPoolTokens = []*hkctlv1.RetiredToken{{Pool: "web", Hash: pki.HashToken("retired"), ValidUntil: timestamppb.New(s.Now.Add(d))}}
		}
	}
	for name, c := range map[string]struct {
		edit    ct.Edit
		source  netip.Addr
		token   string
		refusal string
	}{
		"a new server":                   {nil, own, "own", ""},
		"an unknown token":               {nil, own, "other", "not one of this cluster's"},
		"another address":                {nil, elsewhere, "own", "comes from 10.0.0.9"},
		"a server that is gone":          {ct.Gone(ct.Web1), own, "own", "not one of this cluster's"},
		"an old server":                  {old, own, "own", "never enrolled"},
		"an old server, approved":        {ct.All(old, approved(time.Hour)), own, "own", ""},
		"an approval that ran out":       {ct.All(old, approved(-time.Second)), own, "own", "never enrolled"},
		"the same key again":             {ct.All(old, enrolled(key.KeyHash)), own, "own", ""},
		"a second key":                   {enrolled([]byte("first")), own, "own", "another key"},
		"a second key, approved":         {ct.All(enrolled([]byte("first")), approved(time.Hour)), own, "own", ""},
		"a pool's token":                 {autoscaled, own, "pool", ""},
		"a pool's token, static server":  {nil, own, "pool", "comes from"},
		"a pool's token, surplus server": {ct.All(autoscaled, ct.Leaving(ct.Web1)), own, "pool", "comes from"},
		"a token that was just retired":  {ct.All(autoscaled, retiredToken(time.Hour)), own, "retired", ""},
		"a token retired long ago":       {ct.All(autoscaled, retiredToken(-time.Second)), own, "retired", "not one of this cluster's"},
	} {
		r := registrar(t, new(machines), c.edit)
		certificate, err := r.Enrol(t.Context(), c.source, c.token, key)
		n, accepted := r.Store.View().Node(ct.Web1), c.refusal == ""
		if !strings.Contains(status.Convert(err).Message(), c.refusal) || (len(certificate) > 0) != accepted || node.HasKey(n, key.KeyHash) != accepted {
			t.Errorf("%s: got %v, want the refusal %q", name, err, c.refusal)
		}
		if accepted && n.GetApprovedUntil() != nil {
			t.Errorf("%s: the approval is not used up", name)
		}
	}
}

func TestOnlyTheRecordedKeyIsRenewedAndOnlyAnAwaitedOneReadmitted(t *testing.T) {
	first, second, id := newKey(t), newKey(t), node.IDOfServer(2)
	for _, awaited := range []bool{true, false} {
		r := registrar(t, new(machines), func(s *ct.Scene) { s.Nodes[ct.Web1].Readmit = awaited })
		r.Readmit(t.Context(), id, first.KeyHash)
		r.Readmit(t.Context(), id, second.KeyHash)
		_, firstErr := r.Renew(own, id, first)
		if _, secondErr := r.Renew(own, id, second); (firstErr == nil) != awaited || status.Code(secondErr) != codes.PermissionDenied {
			t.Errorf("awaited %t: the first key got %v, and the second %v", awaited, firstErr, secondErr)
		}
	}
}

func TestRefusedCallersCannotSpendHetznersRequests(t *testing.T) {
	synctest.Test(t, func(t *testing.T) {
		m, key := new(machines), newKey(t)
		r := registrar(t, m, nil)
		var err error
		for range 40 {
			_, err = r.Enrol(t.Context(), elsewhere, "own", key)
		}
		if status.Code(err) != codes.ResourceExhausted || m.looks > 2 || r.Observed.Agent(ct.Web1).Refusal != "" {
			t.Errorf("got %v after %d looks; the node is blamed for %q", err, m.looks, r.Observed.Agent(ct.Web1).Refusal)
		}
		_, err = r.Enrol(t.Context(), own, "own", key)
		ct.Must(t, err)
	})
}
