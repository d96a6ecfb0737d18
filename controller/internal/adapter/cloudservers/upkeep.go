package cloudservers

import (
	"context"
	"fmt"
	"slices"
	"time"

	"github.com/hkctl/hkctl/controller/internal/adapter/clusterstate"
	"github.com/hkctl/hkctl/controller/internal/adapter/provision"
	"github.com/hkctl/hkctl/controller/internal/model/hetznerdata"
	"github.com/hkctl/hkctl/controller/internal/model/node"
	"github.com/hkctl/hkctl/controller/internal/model/spec"
	hkctlv1 "github.com/hkctl/hkctl/proto/hkctl/v1"
)

// stillOffAfter is how long a new server may be off between its creation and its start. The autoscaler
// starts some itself, and deletes a server that another's action has locked.
func stillOffAfter(cluster *spec.Cluster, n *hkctlv1.NodeRecord) time.Duration {
	if node.IsAutoscaled(n) {
		return 5 * time.Minute
	}
	return provision.OffLimit(cluster)
}

// Upkeep returns what create calls leave undone.
func (s *Servers) Upkeep() (chores []node.Chore, unfinished bool) {
	w := s.World()
	configure := func(ctx context.Context, n *hkctlv1.NodeRecord) error { return s.Configure(ctx, n.GetName()) }
	for _, n := range w.SortedNodes() {
		if !hasServer(n) || node.IsLeaving(n) {
			continue
		}
		due, pending := s.addressChores(w, n)
		chores, unfinished = append(chores, due...), unfinished || pending
		switch server := s.Listed(n); {
		case node.IsParked(n):
		case server == nil || server.Busy || server.Status != hetznerdata.StatusRunning:
			if server != nil && server.Status == hetznerdata.StatusOff && !server.Busy && !node.HasEnrolled(n) &&
				w.Listing.At.Sub(n.GetRequestedAt().AsTime()) > stillOffAfter(w.Spec, n) {
				chores = append(chores, node.Chore{Node: n, Version: fmt.Sprint("start ", w.GetAttempt()), Do: s.Start})
			}
			// Its agent is up, so the listing is out of date.
			unfinished = unfinished || w.Agents[n.GetName()].Connected && needsListing(w, n)
		case slices.Contains(w.Current().GetDeletableNodes(), n.GetName()):
			// The plan buys it nothing, and an address bought now would outlive it.
		default:
			chores = append(chores, node.Chore{Node: n, Version: settingsVersion(w, n), Do: configure, Awaited: true})
			unfinished = unfinished || w.LacksFloatingIP(n)
		}
	}
	return chores, unfinished
}

// addressChores returns what is due about the public addresses that a node's slot keeps, and whether anything is left to do.
func (s *Servers) addressChores(w clusterstate.World, n *hkctlv1.NodeRecord) (due []node.Chore, pending bool) {
	version := func(what string) string { return fmt.Sprint(what, w.GetAttempt()) }
	server, slot := n.GetServer(), node.SlotOf(w.Record, n)
	differs := func(address string, kept *hkctlv1.SlotAddress) bool {
		return address != "" && address != kept.GetAddress()
	}
	switch {
	case node.IsParked(n) && !node.IsSecured(n):
		if listed := s.Listed(n); listed != nil && !listed.Busy && (listed.Status == hetznerdata.StatusOff || listed.Status == hetznerdata.StatusRunning) {
			due = append(due, node.Chore{Node: n, Version: version("secure"), Do: s.Secure})
		}
	case node.IsParked(n):
		if w.Predecessor(n) == nil {
			due = append(due, node.Chore{Node: n, Version: version("unpark"), Do: s.Unpark})
		}
	case passesOnAddresses(w.View, n) && (differs(server.GetPublicIpv4(), slot.GetPrimaryIpv4()) || differs(server.GetPublicIpv6(), slot.GetPrimaryIpv6())):
		due = append(due, node.Chore{Node: n, Version: version(fmt.Sprint(n.GetSlot(), server.GetPublicIpv4(), server.GetPublicIpv6())), Do: s.KeepAddresses, Aside: true})
	default:
		return nil, false
	}
	return due, true
}

// settingsVersion changes whenever a node's server may be due something: at an apply, when its slot becomes its own, or when that is lent an address.
func settingsVersion(w clusterstate.World, n *hkctlv1.NodeRecord) string {
	lent := ""
	if ip := node.SlotOf(w.Record, n).GetFloatingIp(); ip.GetBorrowed() {
		lent = ip.GetAddress()
	}
	return fmt.Sprint("settings ", w.GetAttempt(), n.GetSlot(), w.Predecessor(n).GetName(), lent)
}

// needsListing reports whether a server has settings that its create call could not give it.
func needsListing(w clusterstate.World, n *hkctlv1.NodeRecord) bool {
	pool, _ := w.Spec.Pool(n.GetPool())
	return len(pool.Volumes) > 0 || pool.HasFloatingIP() || pool.Backups || pool.DeleteProtection || w.Spec.ReverseDNSDomain != ""
}
