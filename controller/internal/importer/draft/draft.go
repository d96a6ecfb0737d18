// Package draft builds a cluster from another tool's settings. It holds what every
// format needs: mending what has one right answer, and keeping secrets out of the result.
package draft

import (
	"cmp"
	"fmt"
	"math/bits"
	"net/netip"
	"slices"

	"github.com/hkctl/hkctl/controller/internal/config/rules"
	"github.com/hkctl/hkctl/controller/internal/finding"
	"github.com/hkctl/hkctl/controller/internal/importer/setting"
	"github.com/hkctl/hkctl/controller/internal/spec"
)

// Draft is a cluster in the making.
type Draft struct {
	*spec.Cluster
	// Source holds the settings, and collects the notes.
	Source *setting.Source
	// In is the source's root.
	In setting.Value
	// Secrets gives the name of each known secret by its value.
	Secrets map[string]string
}

// New starts a draft.
func New(source *setting.Source) *Draft {
	return &Draft{Cluster: &spec.Cluster{Version: spec.Version}, Source: source, In: source.Root(), Secrets: map[string]string{}}
}

// Finish mends what concerns the cluster as a whole, takes the secrets out, and reports the settings that were not used.
func (d *Draft) Finish() {
	if d.ControlPlaneCount() == 0 && !d.Source.Found.HasError() {
		d.In.Note(finding.ImportInvalid, "the configuration has no control plane")
	}
	if len(d.Workers) == 0 && d.ScheduleOnControlPlanes == spec.Off {
		d.ScheduleOnControlPlanes = spec.Unset
		if d.ControlPlaneCount() > 1 {
			d.In.Note(finding.ImportMended, "there are no workers, so workloads and add-ons run on the control planes")
		}
	}
	if d.ScheduleOnControlPlanes.On() == (d.StaticWorkerCount() == 0) {
		d.ScheduleOnControlPlanes = spec.Unset
	}
	d.fitNetwork()
	d.hoist()
	d.hideSecrets()
	d.Source.Sweep()
}

// Off is a switch that is off, or else left to its default.
func Off(off bool) spec.Toggle {
	if off {
		return spec.Off
	}
	return spec.Unset
}

// SetRanges takes the address ranges. A network that holds the pods' and Services' ranges gets a subnet clear of them.
func (d *Draft) SetRanges(network, pods, services netip.Prefix) {
	n := &d.Network
	n.CIDR, n.PodCIDR, n.ServiceCIDR = network, pods, services
	filled := d.Clone()
	filled.Defaults()
	clashes := func(r netip.Prefix) bool {
		return r.Overlaps(filled.Network.PodCIDR) || r.Overlaps(filled.Network.ServiceCIDR)
	}
	if first := netip.PrefixFrom(network.Addr(), max(network.Bits(), 16)); clashes(network) && !clashes(first) {
		n.Subnet = first
	}
}

func (d *Draft) fitNetwork() {
	n, nodes := &d.Network, d.MaxNodeCount()
	noIPv4 := slices.ContainsFunc(d.Pools(), func(p spec.Pool) bool { return p.PublicIPv4 == spec.Off })
	if noIPv4 && n.NAT == nil && n.Existing == "" && n.Private != spec.Off && len(d.ControlPlanes) > 0 {
		n.NAT = &spec.NAT{Type: d.ControlPlanes[0].Type}
		d.In.Note(finding.ImportMended, "servers with no public IPv4 address need a way out, so network.nat adds a %s", n.NAT.Type)
	}
	if nodes > rules.MaxPrivateServers && n.Private != spec.Off && n.NAT == nil && n.Existing == "" && !n.NativeRouting {
		n.Private, n.CIDR, n.Subnet = spec.Off, netip.Prefix{}, netip.Prefix{}
		d.In.Note(finding.ImportMended, "the pools can reach %d servers and a private network holds %d, so network.private is false", nodes, rules.MaxPrivateServers).
			Fix = "To keep a private network, lower the pools' sizes."
	}
	have := 16
	if n.PodCIDR.IsValid() {
		have = n.PodCIDR.Bits()
	}
	if need := 24 - bits.Len(uint(max(nodes-1, 0))); n.Private == spec.Off && have == 16 && need < have && need >= 9 {
		n.PodCIDR = netip.MustParsePrefix(fmt.Sprintf("10.128.0.0/%d", need))
		d.In.Note(finding.ImportMended, "a /16 has room for the pods of 256 nodes, so network.pod_cidr is %s", n.PodCIDR)
	}
}

// hoist moves a setting that every pool has to the cluster.
func (d *Draft) hoist() {
	hoist(d, &d.OS, func(p *spec.Pool) *spec.OS { return &p.OS })
	hoist(d, &d.Node.KubeReserved, func(p *spec.Pool) *spec.Reservation { return &p.Node.KubeReserved })
	hoist(d, &d.Node.SystemReserved, func(p *spec.Pool) *spec.Reservation { return &p.Node.SystemReserved })
	hoist(d, &d.Node.SELinux.Enabled, func(p *spec.Pool) *spec.Toggle { return &p.Node.SELinux.Enabled })
	hoist(d, &d.Node.Swap, func(p *spec.Pool) *spec.Size { return &p.Node.Swap })
}

func hoist[T comparable](d *Draft, shared *T, own func(*spec.Pool) *T) {
	values := map[T]bool{}
	for _, p := range d.PoolsByPath() {
		values[cmp.Or(*own(p), *shared)] = true
	}
	var unset T
	for _, p := range d.PoolsByPath() {
		if len(values) == 1 {
			*shared = cmp.Or(*own(p), *shared)
		}
		if *own(p) == *shared {
			*own(p) = unset
		}
	}
}
