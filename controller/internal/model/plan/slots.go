package plan

import (
	"fmt"
	"slices"
	"strconv"

	"github.com/hkctl/hkctl/controller/internal/model/finding"
	"github.com/hkctl/hkctl/controller/internal/model/hetznerdata"
	"github.com/hkctl/hkctl/controller/internal/model/loss"
	"github.com/hkctl/hkctl/controller/internal/model/node"
	"github.com/hkctl/hkctl/controller/internal/model/record"
	"github.com/hkctl/hkctl/controller/internal/model/slots"
	"github.com/hkctl/hkctl/controller/internal/model/spec"
	hkctlv1 "github.com/hkctl/hkctl/proto/hkctl/v1"
)

const kindVolume = "volume"

// Seat gives a record's nodes their slots, and gives up those that the pools no longer fill, as the apply of a plan does.
func Seat(r *hkctlv1.Record, cluster *spec.Cluster, made *hkctlv1.Plan) {
	removed := map[string]bool{}
	for _, change := range made.GetChanges() {
		if change.GetKind() == KindServer && change.GetDisruption() == remove {
			removed[change.GetName()] = true
		}
	}
	node.AssignSlots(r, Deletable(made))
	unpinSpreading(r, cluster, Deletable(made))
	node.Reseat(r, node.SeatingOf(r, cluster, removed))
}

// seat works out what Seat will, on a copy of the record.
func (p *planner) seat() {
	if p.view == nil {
		return
	}
	var deletable []string
	removed := map[string]bool{}
	for _, fate := range p.fates {
		if name := fate.Node.GetName(); fate.Disruption == remove || fate.Disruption == replace {
			deletable, removed[name] = append(deletable, name), fate.Disruption == remove
		}
	}
	p.seated = record.Clone(p.Record)
	node.AssignSlots(p.seated, deletable)
	p.seating = node.SeatingOf(p.seated, p.wanted, removed)
}

func (p *planner) slotIDOf(n *hkctlv1.NodeRecord) node.SlotID {
	return node.SlotIDOf(p.seated.GetNodes()[n.GetName()])
}

func (p *planner) slotOf(n *hkctlv1.NodeRecord) *hkctlv1.Slot {
	return p.seated.GetSlots()[p.slotIDOf(n).String()]
}

// vacancy returns the slot of a pool's i-th new node, from 0. It is nil if that owns nothing.
func (p *planner) vacancy(pool spec.Pool, i int) *hkctlv1.Slot {
	if vacant := p.seating.Vacant[pool.Name]; i < len(vacant) {
		return p.seated.GetSlots()[vacant[i].String()]
	}
	return nil
}

// existing leaves out the volumes that were deleted at Hetzner.
func (p *planner) existing(volumes []*hkctlv1.Volume) []*hkctlv1.Volume {
	return slices.DeleteFunc(volumes, func(v *hkctlv1.Volume) bool { return p.Holdings.DeletedVolumes[v.GetId()] })
}

// inherited returns the volumes that a slot's next server takes over.
func (p *planner) inherited(slot *hkctlv1.Slot, pool spec.Pool) []*hkctlv1.Volume {
	return p.existing(slots.VolumesIn(slot, pool, slots.Home(slot, pool)))
}

// keptAddress returns the floating IP that a slot keeps, or nil.
func (p *planner) keptAddress(slot *hkctlv1.Slot, pool spec.Pool) *hkctlv1.SlotAddress {
	if ip := slot.GetFloatingIp(); node.PoolUses(pool, ip) && !p.Holdings.DeletedFloatingIPs[ip.GetId()] {
		return ip
	}
	return nil
}

// placeIn moves a new server to where its slot's volumes are.
func placeIn(slot *hkctlv1.Slot, pool spec.Pool, usual hetznerdata.Placed) hetznerdata.Placed {
	if allowed := slots.Placements(slot, pool); len(allowed) > 0 && !slices.Contains(allowed, spec.Placement(usual)) {
		return hetznerdata.Placed(allowed[0])
	}
	return usual
}

// attachments describes the volumes and the floating IP of a slot's next server.
func (p *planner) attachments(slot *hkctlv1.Slot, pool spec.Pool) (parts []string) {
	inherited := p.inherited(slot, pool)
	for _, listed := range pool.Volumes {
		if i := slices.IndexFunc(inherited, func(v *hkctlv1.Volume) bool { return v.GetName() == listed.Name }); i >= 0 {
			parts = append(parts, fmt.Sprintf("reuses the kept volume %s (%d) with its files", listed.Name, inherited[i].GetId()))
		} else {
			parts = append(parts, fmt.Sprintf("volume %s of %v", listed.Name, listed.Size))
		}
	}
	switch ip := p.keptAddress(slot, pool); {
	case ip != nil:
		parts = append(parts, "reuses the floating IP "+ip.GetAddress())
	case pool.FloatingIP:
		parts = append(parts, "floating IP")
	case pool.HasFloatingIP():
		parts = append(parts, "one of your floating IPs")
	}
	return parts
}

// handOver says what becomes of the volumes and the floating IP of a node that is deleted.
func (p *planner) handOver(n *hkctlv1.NodeRecord) (lines []string) {
	slot, filled := p.slotOf(n), p.seating.Filled[p.slotIDOf(n)]
	if holder := p.view.Holder(node.SlotIDOf(n)); holder != nil && holder != n {
		return nil // They are another node's.
	}
	pool, _ := p.wanted.Pool(n.GetPool())
	for _, volume := range n.GetServer().GetVolumes() {
		named := fmt.Sprintf("volume %s (%d)", volume.GetName(), volume.GetId())
		owned := node.SlotVolume(slot, volume.GetName(), n.GetServer().GetLocation())
		held := slices.ContainsFunc(p.Holdings.Volumes, func(v hetznerdata.Volume) bool { return v.ID == volume.GetId() })
		switch {
		case p.Holdings.DeletedVolumes[volume.GetId()], owned == nil && !held && node.IsGone(n):
			lines = append(lines, "its "+named+" no longer exists")
		case owned.GetId() != volume.GetId():
			// A restore has found it on a newer server, or it was deleted long ago.
		case filled && slices.ContainsFunc(p.inherited(slot, pool), func(v *hkctlv1.Volume) bool { return v.GetId() == volume.GetId() }):
			lines = append(lines, "its replacement takes over the "+named+" with its files")
		default:
			lines = append(lines, "its "+named+" is kept with its files, detached, and still bills")
		}
	}
	if ip := p.keptAddress(slot, pool); ip != nil && filled {
		lines = append(lines, "its replacement takes over the floating IP "+ip.GetAddress())
	}
	// The slot may have forgotten a deleted one already.
	if ip := slot.GetFloatingIp(); filled && pool.FloatingIP && (ip == nil || p.Holdings.DeletedFloatingIPs[ip.GetId()]) {
		for _, address := range n.GetServer().GetFloatingIps() {
			lines = append(lines, "its floating IP "+address+" no longer exists, so its replacement gets another")
		}
	}
	return lines
}

// slots plans what slots lose: a floating IP that is no longer wanted, and volumes that cannot follow their pool.
func (p *planner) slots() {
	occupant, renewed := map[node.SlotID]*hkctlv1.NodeRecord{}, map[node.SlotID]bool{}
	for _, n := range slices.Backward(p.nodes) {
		fate, _ := p.fateOf(n)
		id := p.slotIDOf(n)
		occupant[id], renewed[id] = n, renewed[id] || fate.Disruption == replace || n.GetServer() == nil
	}
	for _, vacant := range p.seating.Vacant {
		for _, id := range vacant {
			renewed[id] = true
		}
	}
	for _, slot := range node.SortedSlots(p.seated) {
		id := node.IDOfSlot(slot)
		pool, _ := p.wanted.Pool(id.Pool)
		if p.seating.Filled[id] && renewed[id] {
			p.leaveVolumes(slot, pool)
			p.refuseOtherZone(slot, pool)
		}
		if n := occupant[id]; n != nil {
			p.dropFloatingIP(slot, n, pool)
		}
	}
	p.borrowFloatingIPs()
	if p.view != nil && p.Prices != nil {
		p.warnOfUnused()
	}
}

// leaveVolumes plans the loss of the volumes that a slot's next server cannot have, since they never change location.
func (p *planner) leaveVolumes(slot *hkctlv1.Slot, pool spec.Pool) {
	if slot.GetGivenUp() || slots.Home(slot, pool) == slot.GetLocation() {
		return
	}
	old, _ := p.old.Pool(pool.Name)
	for _, volume := range p.existing(slots.VolumesIn(slot, pool, slot.GetLocation())) {
		if !old.HasVolume(volume.GetName()) {
			continue
		}
		instead := "an empty one"
		if earlier := node.SlotVolume(slot, volume.GetName(), slots.Home(slot, pool)); earlier != nil {
			instead = fmt.Sprintf("the one that was kept in %s (%d), with the files of that time", earlier.GetLocation(), earlier.GetId())
		}
		p.lose(loss.Mount(volume.GetId()), replace, kindVolume, node.IDOfSlot(slot).String()+":"+volume.GetName(),
			"a volume cannot leave %s, so the new server gets %s", volume.GetLocation(), instead,
		).Lines = []string{strconv.Itoa(int(volume.GetSizeGb())) + " GB, which stay behind with their files, and still bill"}
	}
}

func (p *planner) refuseOtherZone(slot *hkctlv1.Slot, pool spec.Pool) {
	if ip := p.keptAddress(slot, pool); ip != nil && len(slots.Placements(slot, pool)) == 0 {
		f := finding.SettingFixed.Newf("the floating IP %s of pool %q cannot leave the network zone of %s", ip.GetAddress(), pool.Name, ip.GetLocation())
		f.Fix = "Keep the pool in that zone, or first apply it without floating IPs."
		p.found = append(p.found, f)
	}
}

// refuseSoleHeir refuses what could never finish. etcd's last member leaves only after its
// replacement has joined, and that does not start before it has the last member's volumes.
func (p *planner) refuseSoleHeir() {
	if p.wanted.ControlPlaneCount() != 1 || len(p.fates) == 0 || len(p.view.ControlPlanes()) < 2 {
		return
	}
	for _, fate := range p.fates {
		if pool, _ := p.wanted.Pool(fate.Node.GetPool()); fate.Disruption == replace && node.IsControlPlane(fate.Node) && node.HasMachine(fate.Node) && len(pool.Volumes) > 0 {
			f := finding.SettingFixed.Newf("%s would be the only control plane, so it cannot hand its volumes to a replacement (%s)", fate.Node.GetName(), fate.Reason)
			f.Node, f.Fix = fate.Node.GetName(), "Make the change with three control planes, and shrink in a second apply."
			p.found = append(p.found, f)
		}
	}
}

// warnOfUnused names what is unused now, and stays so.
func (p *planner) warnOfUnused() {
	unused := slots.UseOf(p.seated, p.old).Unused(p.Holdings)
	after := record.Clone(p.seated)
	node.Reseat(after, p.seating)
	unused, lost := slots.UseOf(after, p.wanted).Unused(unused), loss.Approve(loss.In(p.changes)...)
	unused.FloatingIPs = slices.DeleteFunc(unused.FloatingIPs, func(ip hetznerdata.FloatingIP) bool { return lost.Allows(loss.FloatingIP(ip.ID)) })
	p.found = append(p.found, slots.Warnings(unused, p.Prices)...)
}
