package node

import (
	"maps"
	"slices"
	"time"

	"google.golang.org/protobuf/proto"

	"github.com/hkctl/hkctl/controller/internal/model/hetznerdata"
	"github.com/hkctl/hkctl/controller/internal/model/spec"
	hkctlv1 "github.com/hkctl/hkctl/proto/hkctl/v1"
)

// The changes in this file are for a record that came from a backup.

// ForgetAbsent takes out the nodes whose servers do not exist. Their pools order others, which take over their slots.
func ForgetAbsent(r *hkctlv1.Record, exists func(*hkctlv1.NodeRecord) bool) {
	for name, n := range r.GetNodes() {
		if !exists(n) {
			Lose(n)
			Forget(r, name)
		}
	}
}

// TakeBack adds the static nodes that were made after the backup, also of pools that the spec lacks, and lets all whose key the record lacks come back.
func TakeBack(r *hkctlv1.Record, cluster *spec.Cluster, servers []*hetznerdata.Server, revision uint64, now time.Time) {
	for _, server := range servers {
		if IsEarly(r, server.Name) {
			continue
		}
		name := server.Labels[hetznerdata.LabelPool]
		pool, known := hetznerdata.Pool(cluster, name)
		if !known && name != "" && server.Labels[hetznerdata.LabelRole] == hetznerdata.RoleWorker {
			pool, known = spec.Pool{Name: name, Role: spec.RoleWorker}, true
		}
		if known && pool.Role != spec.RoleControlPlane && server.NodeGroup() == "" && server.Status != hetznerdata.StatusDeleting {
			Adopt(r, OnServer(server, pool), revision)
		}
		Readmit(r.GetNodes()[server.Name], now)
	}
}

// StandIn adds the control plane that takes the place of all others, as it is, in a slot that one of them had.
func StandIn(r *hkctlv1.Record, successor *hkctlv1.NodeRecord, revision uint64) {
	own := proto.CloneOf(successor)
	for _, lost := range slices.SortedFunc(maps.Values(r.GetNodes()), Compare) {
		same := func(address func(*hkctlv1.Server) string) bool {
			return address(own.GetServer()) != "" && address(own.GetServer()) == address(lost.GetServer())
		}
		hasItsAddress := same((*hkctlv1.Server).GetPublicIpv4) || own.GetSlot() == 0 && same((*hkctlv1.Server).GetPrivateIp)
		if lost.GetPool() == own.GetPool() && hasItsAddress {
			own.Slot = lost.GetSlot()
		}
	}
	if own.GetSlot() == 0 {
		own.Slot = VacanciesOf(r, HasMachine).Next(own.GetPool()).Number
	}
	own.Revision = revision
	if own.RequestedAt == nil {
		own.RequestedAt = own.GetServer().GetCreatedAt()
	}
	insert(r, own)
	ReserveName(r, own.GetPool(), own.GetName())
}
