package node

import (
	"testing"

	"google.golang.org/protobuf/proto"

	hkctlv1 "github.com/hkctl/hkctl/proto/hkctl/v1"
)

func TestNodesFromBeforeSlotsFoundOneWithWhatTheyHave(t *testing.T) {
	server := func(volume int64, address string) *hkctlv1.Server {
		return &hkctlv1.Server{Id: volume + 100, Location: "fsn1", Volumes: []*hkctlv1.Volume{{Id: volume, Name: "data", Device: "/dev/sdb"}}, FloatingIps: []string{address}}
	}
	r := &hkctlv1.Record{Nodes: map[string]*hkctlv1.NodeRecord{}}
	for _, n := range []*hkctlv1.NodeRecord{
		{Name: "prod-db-4", Pool: "db", Server: server(4, "192.0.2.4"), Retiring: true},
		{Name: "prod-db-9", Pool: "db", Server: server(9, "192.0.2.9"), Gone: true},
		{Name: "prod-db-10", Pool: "db", Server: server(10, "192.0.2.10")},
		{Name: "prod-db-11", Pool: "db"},
		{Name: "prod-burst-1f", Pool: "burst", NodeGroup: "burst", Server: &hkctlv1.Server{Id: 1}},
	} {
		r.Nodes[n.GetName()] = n
	}
	before := proto.CloneOf(r)
	AssignSlots(r, nil)

	// The one that is yet to be ordered replaces the one that is leaving.
	for name, heir := range map[string]string{"prod-db-4": "prod-db-11", "prod-db-9": "prod-db-9", "prod-db-10": "prod-db-10"} {
		had, slot := before.GetNodes()[name].GetServer(), SlotOf(r, r.GetNodes()[heir])
		if SlotVolume(slot, "data", "fsn1").GetId() != had.GetVolumes()[0].GetId() || slot.GetFloatingIp().GetAddress() != had.GetFloatingIps()[0] {
			t.Errorf("%s has the slot %v, want what %s had", heir, slot, name)
		}
	}
	for name, n := range r.GetNodes() {
		if !proto.Equal(n.GetServer(), before.GetNodes()[name].GetServer()) || (n.GetSlot() == 0) != IsAutoscaled(n) {
			t.Errorf("%s became %v", name, n)
		}
	}
	once := proto.CloneOf(r)
	if AssignSlots(r, nil); !proto.Equal(r, once) {
		t.Errorf("a second pass changed %v to %v", once, r)
	}
}
