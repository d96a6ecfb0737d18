package watch

import (
	"fmt"
	"maps"
	"slices"
	"strconv"
	"strings"
	"time"

	"github.com/hkctl/hkctl/lab/hetzner"
	"github.com/hkctl/hkctl/lab/machine"
)

// history is what the watch has seen of one resource at Hetzner.
type history struct {
	kind string
	// names holds every name that it has had, and labels the last value of every label.
	names  []string
	labels map[string]string
	made   origin
	// othersLabels are the keys that someone else added.
	othersLabels                        map[string]bool
	protectedAt, backedUpAt, attachedAt time.Time
	routes                              map[machine.Route]origin
	// harmed is set once the test has done something to a server that may have killed it.
	harmed bool
	// blank is set while a server's agent is known to have written no file and run no command.
	blank bool
	// withheldAt holds the times at which a fault left it out of a listing.
	withheldAt []time.Time
}

type origin struct {
	by hetzner.Actor
	at time.Time
}

func (w *Watch) historyOf(id int64) *history {
	if w.resources == nil {
		w.resources = map[int64]*history{}
	}
	if w.resources[id] == nil {
		w.resources[id] = &history{
			made: origin{by: hetzner.Someone}, labels: map[string]string{}, othersLabels: map[string]bool{}, routes: map[machine.Route]origin{},
		}
	}
	return w.resources[id]
}

// Harm notes that the test has done something to a server that may have killed it.
func (w *Watch) Harm(serverID int64) { w.locked(func() { w.historyOf(serverID).harmed = true }) }

// Withheld implements hetzner.Observer.
func (w *Watch) Withheld(id int64) {
	w.locked(func() {
		h := w.historyOf(id)
		h.withheldAt = append(h.withheldAt, time.Now())
	})
}

// Wrote implements hetzner.Observer.
func (w *Watch) Wrote(write hetzner.Write) {
	w.mu.Lock()
	defer w.mu.Unlock()
	switch {
	case write.By == hetzner.Someone || write.Before == nil:
	case write.After == nil || write.Action == "rebuild":
		w.judgeDeletion(write.By, write.Before)
	default:
		w.judgeChange(write.By, write.Before, write.After)
	}
	if r := write.Before; r != nil && write.By != hetzner.Someone && w.historyOf(r.ID).isStrangers() && !slices.Contains(sharing, write.Action) {
		w.trespasses = append(w.trespasses, fmt.Sprintf("%s wrote to the stranger's %s %s", write.By, describe(r), write.Action))
	}
	if write.After != nil {
		w.remember(write)
	}
}

// sharing lists the actions by which a cluster uses an existing network.
var sharing = []string{"add_subnet", "delete_subnet", "add_route", "delete_route"}

// WritesToStrangers describes the writes of hkctl and the CCM to what someone made for no cluster.
func (w *Watch) WritesToStrangers() (writes []string) {
	w.locked(func() { writes = slices.Clone(w.trespasses) })
	return writes
}

// word is a kind of resource as hkctl spells it.
func word(kind string) string { return strings.ReplaceAll(kind, "_", "-") }

func describe(r *hetzner.Resource) string { return fmt.Sprintf("%s %s", word(r.Kind), r.Name) }

func (w *Watch) judgeDeletion(by hetzner.Actor, r *hetzner.Resource) {
	l := Loss{Kind: Kind(word(r.Kind)), ID: strconv.FormatInt(r.ID, 10), resource: r.ID}
	foreign := w.historyOf(r.ID).made.by == hetzner.Someone
	switch {
	case l.Kind == Server && !foreign && (!r.Ran || r.Labels["hkctl/pool"] == "nat-temp" && r.Labels["hkctl/role"] == "nat"):
		return
	case l.Kind == Server && !foreign && w.historyOf(r.ID).blank && strings.Contains(r.Labels["hkctl/wave"], "-"): // It only ever waited for the first.
		return
	case slices.Contains([]Kind{Server, Volume, FloatingIP, PrimaryIP, LoadBalancer}, l.Kind):
	case foreign && r.Kind != "image": // The lab's snapshots stand for hkctl's own.
		l.Kind = Foreign
	default:
		return
	}
	w.lose(l, "%s deleted %s", by, describe(r))
}

func (w *Watch) judgeChange(by hetzner.Actor, before, after *hetzner.Resource) {
	h, id, name := w.historyOf(before.ID), strconv.FormatInt(before.ID, 10), describe(before)
	if before.Protected && !after.Protected {
		w.lose(Loss{Kind: Protection, ID: word(before.Kind) + "/" + id, resource: before.ID, since: h.protectedAt}, "%s lifted the protection of %s", by, name)
	}
	if before.Backups && !after.Backups {
		w.lose(Loss{Kind: Backups, ID: id, resource: before.ID, goesWith: before.ID, since: h.backedUpAt}, "%s switched off the backups of %s", by, name)
	}
	if before.Kind == "volume" && before.Holder != 0 && after.Holder == 0 {
		w.lose(Loss{Kind: Unmount, ID: id, resource: before.ID, goesWith: before.Holder, since: h.attachedAt}, "%s detached %s", by, name)
	}
	for _, key := range slices.Sorted(maps.Keys(before.Labels)) {
		if _, kept := after.Labels[key]; !kept && h.othersLabels[key] {
			w.lose(Loss{Kind: Label, ID: id + "/" + key}, "%s removed someone else's label %s from %s", by, key, name)
		}
	}
	for _, route := range before.Routes {
		l := Loss{Kind: Route, ID: fmt.Sprintf("%s via %s", route.Destination, route.Gateway), since: h.routes[route].at}
		switch maker := h.routes[route].by; {
		case slices.Contains(after.Routes, route) || maker == hetzner.CCM: // It makes a node's route again for as long as the node lives.
		case maker != hetzner.Hkctl:
			w.lose(l, "%s removed someone else's route from %s", by, name)
		case w.hasOtherNAT(before, before.Members[route.Gateway]): // The route moves there.
		case w.cameAfter(before.Members[route.Gateway], l.since): // It was made for a server that is gone.
		case before.Members[route.Gateway] != 0: // Otherwise it led nowhere.
			l.goesWith = before.Members[route.Gateway]
			w.lose(l, "%s removed a route from %s", by, name)
		}
	}
}

func (w *Watch) cameAfter(member int64, moment time.Time) bool {
	return member != 0 && w.historyOf(member).made.at.After(moment)
}

// hasOtherNAT reports whether a member of a network is one of a cluster's several NAT servers.
func (w *Watch) hasOtherNAT(network *hetzner.Resource, member int64) bool {
	if member == 0 || w.historyOf(member).labels["hkctl/role"] != "nat" {
		return false
	}
	for _, other := range network.Members {
		labels := w.historyOf(other).labels
		if other != member && labels["hkctl/role"] == "nat" && labels["hkctl/cluster"] == w.historyOf(member).labels["hkctl/cluster"] {
			return true
		}
	}
	return false
}

func (w *Watch) remember(write hetzner.Write) {
	before, after, now := write.Before, write.After, origin{write.By, time.Now()}
	h := w.historyOf(after.ID)
	if before == nil {
		before, h.made = &hetzner.Resource{}, now
	}
	if h.kind = after.Kind; !slices.Contains(h.names, after.Name) {
		h.names = append(h.names, after.Name)
	}
	if after.Address != "" && !slices.Contains(h.names, after.Address) {
		h.names = append(h.names, after.Address)
	}
	// A server's own address goes with it, until hkctl makes it a resource of the cluster's.
	if after.Kind == "primary_ip" && write.By == hetzner.Hkctl && before.Labels["hkctl/cluster"] == "" && after.Labels["hkctl/cluster"] != "" {
		h.made.at = now.at
	}
	for key, value := range after.Labels {
		// hkctl takes over a label to which its file gives another value.
		if old, had := before.Labels[key]; !had || old != value && write.By != hetzner.Someone {
			h.othersLabels[key] = write.By == hetzner.Someone
		}
		h.labels[key] = value
	}
	for _, route := range after.Routes {
		if !slices.Contains(before.Routes, route) {
			h.routes[route] = now
		}
	}
	if after.Protected && !before.Protected {
		h.protectedAt = now.at
	}
	if after.Backups && !before.Backups {
		h.backedUpAt = now.at
	}
	if after.Holder != before.Holder && after.Holder != 0 {
		h.attachedAt = now.at
	}
	h.harmed = h.harmed || write.By == hetzner.Someone && slices.Contains([]string{"poweroff", "shutdown", "detach_from_network", "rebuild"}, write.Action)
}

// isStrangers reports whether someone made a resource for no cluster.
func (h *history) isStrangers() bool {
	return h.made.by == hetzner.Someone && h.labels["hkctl/cluster"] == "" && h.labels["hcloud/node-group"] == ""
}
