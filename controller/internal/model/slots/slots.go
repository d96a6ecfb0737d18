// Package slots answers what follows from the volumes and addresses that slots own: where a
// slot's next server may go, and what bills with no node to use it. model/node changes slots.
package slots

import (
	"slices"

	"github.com/hkctl/hkctl/controller/internal/model/config/rules"
	"github.com/hkctl/hkctl/controller/internal/model/node"
	"github.com/hkctl/hkctl/controller/internal/model/spec"
	hkctlv1 "github.com/hkctl/hkctl/proto/hkctl/v1"
)

// VolumesIn returns those of a pool's volumes that a slot has in a location.
func VolumesIn(slot *hkctlv1.Slot, pool spec.Pool, location string) (volumes []*hkctlv1.Volume) {
	for _, listed := range pool.Volumes {
		if volume := node.SlotVolume(slot, listed.Name, location); volume != nil {
			volumes = append(volumes, volume)
		}
	}
	return volumes
}

// Home returns the location of the volumes that a slot's next server takes over, or "" if it
// takes over none. That is where the slot last was, if the pool still allows it.
func Home(slot *hkctlv1.Slot, pool spec.Pool) string {
	home := ""
	for _, at := range pool.Placements() {
		if (home == "" || at.Location == slot.GetLocation()) && len(VolumesIn(slot, pool, at.Location)) > 0 {
			home = at.Location
		}
	}
	return home
}

// Placements returns those of a pool's placements in which a server can have what the slot owns.
// A volume or a primary IP never leaves its location, nor a floating IP its network zone.
func Placements(slot *hkctlv1.Slot, pool spec.Pool) []spec.Placement {
	home, zone := Home(slot, pool), ""
	if addresses := PrimaryIPs(slot, pool); len(addresses) > 0 {
		home = addresses[0].GetLocation()
	}
	if ip := slot.GetFloatingIp(); node.PoolUses(pool, ip) {
		zone = rules.ZoneOf(ip.GetLocation())
	}
	return slices.DeleteFunc(pool.Placements(), func(at spec.Placement) bool {
		other := rules.ZoneOf(at.Location)
		return home != "" && at.Location != home || zone != "" && other != "" && other != zone
	})
}
