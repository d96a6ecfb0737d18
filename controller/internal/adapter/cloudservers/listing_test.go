package cloudservers

import (
	"net/netip"
	"testing"
	"time"

	"google.golang.org/protobuf/types/known/timestamppb"

	ct "github.com/hkctl/hkctl/controller/internal/adapter/clusterstate/clustertest"
	"github.com/hkctl/hkctl/controller/internal/model/finding"
	"github.com/hkctl/hkctl/controller/internal/model/hetznerdata"
	"github.com/hkctl/hkctl/controller/internal/model/node"
	"github.com/hkctl/hkctl/controller/internal/model/spec"
	hkctlv1 "github.com/hkctl/hkctl/proto/hkctl/v1"
)

func TestListingIsMergedIntoTheRecord(t *testing.T) {
	const burst, older = "burst-b", "burst-a"
	server := func(s *ct.Scene, id int64, name string, autoscaled bool) *hetznerdata.Server {
		labels := map[string]string{hetznerdata.LabelPool: "web"}
		if autoscaled {
			labels = map[string]string{hetznerdata.LabelNodeGroup: s.Spec.NodeGroups(s.ClusterId)[0].Name}
		}
		return &hetznerdata.Server{Server: &hkctlv1.Server{Id: id, CreatedAt: timestamppb.New(s.Now)}, Name: name, Labels: labels, Status: hetznerdata.StatusRunning}
	}
	type listing = map[int64]*hetznerdata.Server
	for name, c := range map[string]struct {
		// meanwhile edits the record after the listing began, and fills the listing.
		meanwhile func(*ct.Scene, listing)
		gone      []int64
		node      string
		want      node.Phase
	}{
		"absence proves nothing":    {func(*ct.Scene, listing) {}, nil, ct.Web1, node.InService},
		"a server is gone":          {func(*ct.Scene, listing) {}, []int64{2}, ct.Web1, node.Lost},
		"the autoscaler deleted it": {func(s *ct.Scene, _ listing) { s.Nodes[ct.Web1].NodeGroup = "group" }, []int64{2}, ct.Web1, node.Deleted},
		"an order's answer was lost": {func(s *ct.Scene, l listing) {
			node.Order(s.Record, s.Spec.Pools()[1], 1, s.Now)
			l[9] = server(s, 9, ct.Web2, false)
		}, nil, ct.Web2, node.Booting},
		"a stranger is not adopted": {func(s *ct.Scene, l listing) { l[9] = server(s, 9, ct.Web2, false) }, nil, ct.Web2, node.Absent},
		"the autoscaler made one":   {func(s *ct.Scene, l listing) { l[9] = server(s, 9, burst, true) }, nil, burst, node.Booting},
		"a removed node stays out": {func(s *ct.Scene, l listing) {
			delete(s.Nodes, ct.Web1)
			l[2] = server(s, 2, ct.Web1, true)
		}, nil, ct.Web1, node.Absent},
		"the newest over the maximum is retired": {func(s *ct.Scene, l listing) {
			l[8], l[9] = server(s, 8, older, true), server(s, 9, burst, true)
		}, nil, burst, node.Retiring},
		"unless it is older than this controller": {func(s *ct.Scene, l listing) {
			s.Now = s.Now.Add(-time.Hour)
			l[8], l[9] = server(s, 8, older, true), server(s, 9, burst, true)
		}, nil, burst, node.Booting},
	} {
		s := ct.New(t, 1, 1, func(s *ct.Scene) {
			s.Spec.Workers = append(s.Spec.Workers, spec.Pool{Name: "burst", Type: "cx23", Location: "fsn1", Autoscale: &spec.Autoscale{Max: 1}})
		})
		before, listed, started := s.World().View, listing{}, s.Now.Add(-time.Minute)
		c.meanwhile(s, listed)
		mergeListing(s.Record, before, before.Spec, listed, c.gone, started)
		if got := node.PhaseOf(s.Nodes[c.node]); got != c.want || node.IsLeaving(s.Nodes[older]) {
			t.Errorf("%s: %s is %s, want %s; %s is %s", name, c.node, got, c.want, older, node.PhaseOf(s.Nodes[older]))
		}
	}
}

func TestAStrangersServerIsReportedAndItsNameNeverGiven(t *testing.T) {
	s := ct.New(t, 1, 1)
	before := s.World().View
	listed := map[int64]*hetznerdata.Server{9: {Server: &hkctlv1.Server{Id: 9}, Name: ct.Web3, Labels: map[string]string{hetznerdata.LabelPool: "web"}}}
	mergeListing(s.Record, before, before.Spec, listed, nil, s.Now)
	if got := ct.Codes(unrecorded(before, s.World().View, listed)); got != finding.ServerUnrecorded.Code || s.LastIndex["web"] != 3 {
		t.Errorf("the findings are %q, and the pool's last number is %d", got, s.LastIndex["web"])
	}
}

func TestOnlyAServersOwnAddressesAttestIt(t *testing.T) {
	n := ct.New(t, 1, 0).Nodes[ct.CP1]
	for address, want := range map[string]bool{
		"10.0.0.1": true, "192.0.2.1": true, "::ffff:192.0.2.1": true, "2001:db8:1::7": true, "10.0.0.2": false, "2001:db8:2::1": false,
	} {
		if got := new(Servers).Attest(n, netip.MustParseAddr(address)); got != want {
			t.Errorf("%s attests it: %t", address, got)
		}
	}
}
