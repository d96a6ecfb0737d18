package room_test

import (
	"net/netip"
	"strings"
	"testing"

	"github.com/hkctl/hkctl/controller/internal/model/room"
	"github.com/hkctl/hkctl/controller/internal/model/spec"
	hkctlv1 "github.com/hkctl/hkctl/proto/hkctl/v1"
)

func TestRoomForAReplacement(t *testing.T) {
	for name, c := range map[string]struct {
		workers        int
		podCIDR        string
		infrastructure *hkctlv1.Infrastructure
		free           int
		exhausted      string
	}{
		"a spare pod range":           {2, "10.42.0.0/22", nil, 1, ""},
		"no spare pod range":          {3, "10.42.0.0/22", nil, 0, "pod range"},
		"a full placement group":      {20, "10.42.0.0/16", nil, 0, "placement group"},
		"a full network":              {98, "10.42.0.0/16", nil, 0, "100 members"},
		"a network full of strangers": {3, "10.42.0.0/16", &hkctlv1.Infrastructure{OtherMembers: 96}, 0, "100 members"},
		"all targets but the last":    {24, "10.42.0.0/16", &hkctlv1.Infrastructure{MaxTargets: 25}, 1, ""},
		"all targets":                 {25, "10.42.0.0/16", &hkctlv1.Infrastructure{MaxTargets: 25}, 0, "25 targets"},
		"too many targets anyway":     {26, "10.42.0.0/16", &hkctlv1.Infrastructure{MaxTargets: 25}, 4, ""},
	} {
		cluster := &spec.Cluster{
			Name: "prod", Network: spec.Network{PodCIDR: netip.MustParsePrefix(c.podCIDR)},
			ControlPlanes: []spec.Pool{{Name: "cp", Type: "cx23", Location: "fsn1", Count: 1}},
			Workers:       []spec.Pool{{Name: "web", Type: "cx23", Location: "fsn1", Count: c.workers}},
		}
		cluster.Defaults()
		r := &hkctlv1.Record{Revisions: []*hkctlv1.Revision{{}}, Infrastructure: c.infrastructure, Nodes: map[string]*hkctlv1.NodeRecord{}}
		for _, pool := range cluster.Pools() {
			for n := range pool.Count {
				r.Nodes[spec.ServerName("prod", pool.Name, n+1)] = &hkctlv1.NodeRecord{Pool: pool.Name}
			}
		}
		web, _ := cluster.Pool("web")
		free, exhausted := room.For(web, r, cluster), room.Exhausted(web, r, cluster)
		if free != c.free || !strings.Contains(exhausted, c.exhausted) || (exhausted == "") != (c.exhausted == "") {
			t.Errorf("%s: room for %d, and %q is exhausted", name, free, exhausted)
		}
	}
}
