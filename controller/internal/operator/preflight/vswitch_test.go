package preflight_test

import (
	"net/netip"
	"strings"
	"testing"

	"github.com/hetznercloud/hcloud-go/v2/hcloud"

	"github.com/hkctl/hkctl/controller/internal/adapter/hetznerapi"
	"github.com/hkctl/hkctl/controller/internal/model/hetznerdata"
	"github.com/hkctl/hkctl/controller/internal/model/spec"
	"github.com/hkctl/hkctl/lab/hetzner"
)

// network makes a 10.0.0.0/16 with a cloud subnet, and with a vSwitch's unless its ID is 0.
func (w *world) network(name, cloud string, vSwitch int64, labels map[string]string) {
	options := hcloud.NetworkCreateOpts{Name: name, IPRange: hetznerapi.IPNet(netip.MustParsePrefix("10.0.0.0/16")), Labels: labels, Subnets: []hcloud.NetworkSubnet{
		{Type: "cloud", NetworkZone: "eu-central", IPRange: hetznerapi.IPNet(netip.MustParsePrefix(cloud))},
	}}
	if vSwitch != 0 {
		options.Subnets = append(options.Subnets, hcloud.NetworkSubnet{
			Type: "vswitch", NetworkZone: "eu-central", IPRange: hetznerapi.IPNet(netip.MustParsePrefix("10.0.255.0/24")), VSwitchID: vSwitch,
		})
	}
	_, _, err := w.api.Client().Network.Create(w.Context(), options)
	w.ok(err)
}

func TestAVSwitchNeedsRoomInANetworkThatAnEarlierReleaseMade(t *testing.T) {
	inWorld(t, hetzner.Options{}, func(w *world) {
		w.network("prod", "10.0.0.0/16", 0, map[string]string{hetznerdata.LabelName: "prod"})
		w.previous, _ = w.run()
		w.cluster.Network.VSwitch = &spec.VSwitch{ID: 7, VLAN: 4000}
		if _, found := w.run("network-unusable network.vswitch.subnet"); !strings.Contains(found[0].GetFix(), "network.subnet: 10.0.0.0/16") {
			t.Errorf("%v", found)
		}
		w.cluster.Network.CIDR, w.cluster.Network.Subnet = netip.MustParsePrefix("10.0.0.0/15"), netip.MustParsePrefix("10.0.0.0/16")
		w.run()
	})
}

func TestAVSwitchJoinsOneNetwork(t *testing.T) {
	inWorld(t, hetzner.Options{}, func(w *world) {
		w.network("shared", "10.0.0.0/24", 7, nil)
		w.cluster.Network.VSwitch = &spec.VSwitch{ID: 7, VLAN: 4000}
		w.run("network-unusable network.vswitch.id")
		w.cluster.Network.Existing = "shared"
		w.run()
		w.cluster.Network.VSwitch.ID = 8
		w.run("network-unusable network.vswitch")
	})
}
