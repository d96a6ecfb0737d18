// Package plan works out what an apply would do: each change with its
// disruption, what is refused, and the monthly cost. It is pure.
package plan

import (
	"fmt"
	"net/netip"
	"slices"

	"github.com/hkctl/hkctl/controller/internal/model/finding"
	"github.com/hkctl/hkctl/controller/internal/model/firewall"
	"github.com/hkctl/hkctl/controller/internal/model/hetznerdata"
	"github.com/hkctl/hkctl/controller/internal/model/node"
	"github.com/hkctl/hkctl/controller/internal/model/record"
	"github.com/hkctl/hkctl/controller/internal/model/spec"
	hkctlv1 "github.com/hkctl/hkctl/proto/hkctl/v1"
)

// KindServer is the kind of a change to a node, which is named after the node.
const KindServer = "server"

const (
	create  = hkctlv1.Disruption_DISRUPTION_CREATE
	live    = hkctlv1.Disruption_DISRUPTION_LIVE
	restart = hkctlv1.Disruption_DISRUPTION_RESTART
	reboot  = hkctlv1.Disruption_DISRUPTION_REBOOT
	replace = hkctlv1.Disruption_DISRUPTION_REPLACE
	remove  = hkctlv1.Disruption_DISRUPTION_DELETE
)

// Input is all that a plan is made from. Only Wanted is required.
type Input struct {
	// Record is nil before the first apply. A server counts as gone only if it says so.
	Record *hkctlv1.Record
	Wanted *hkctlv1.Revision
	// Prices is nil for a plan with no cost.
	Prices   *hetznerdata.Prices
	Servers  []*hetznerdata.Server
	Holdings hetznerdata.Holdings
	// Types are Hetzner's server types, if NeedsTypes asks for them.
	Types map[string]hetznerdata.ServerType
	// Folders are the agents' answers about MountPoints.
	Folders map[MountPoint]Folder
	// VolumeFiles are their answers about ShrinkingMounts.
	VolumeFiles map[MountPoint]Folder
	// Chosen are the nodes, by name, that `hkctl node remove` takes out of their pools.
	Chosen map[string]bool
	// Kubernetes is what is at stake inside the cluster.
	Kubernetes Kubernetes
	// Drift is what provision.Drift found.
	Drift []*hkctlv1.Change
	// Unhealthy nodes, by name, are the first to go when a pool shrinks.
	Unhealthy map[string]bool
	// Operator is the caller's address as the controller sees it, if known.
	Operator netip.Addr
	// Viewer makes a plan that compares no secret, and shows no running text.
	Viewer bool
	// Inherited is set if another version of hkctl planned the current revision.
	Inherited *Inherited
	// Restarts reports whether going from one revision to the other restarts k3s on a node.
	Restarts func(from, to *hkctlv1.Revision, fromSpec, toSpec *spec.Cluster, node *hkctlv1.NodeRecord) bool
}

// Make returns the plan. What it refuses is among the plan's findings; an error means a spec that cannot be read.
func Make(in Input) (*hkctlv1.Plan, error) {
	p, err := newPlanner(in)
	if err != nil {
		return nil, err
	}
	if p.view != nil {
		p.fates = Fates(p.view, in.Wanted, p.wanted, p.preferences())
		for i, fate := range p.fates {
			p.fates[i] = p.resizeOrReplace(fate)
			p.fateByNode[fate.Node.GetName()] = p.fates[i]
		}
	}
	p.seat()
	p.hideFromViewer()
	p.refuse()
	p.found = append(p.found, firewall.Lockout(p.wanted, in.Operator)...)
	p.resources()
	p.changes = append(p.changes, in.Drift...)
	p.settings()
	p.osUpdates()
	p.k3s()
	p.servers()
	if p.old == nil {
		NoteWave(p.changes, "servers")
	}
	p.externalPools()
	p.relieveNAT()
	p.resumedTasks()
	p.mounts()
	p.slots()
	p.addons()
	p.gatewayAPI()
	p.encryption()
	p.kubernetes()
	p.refuseOversize()
	return &hkctlv1.Plan{Changes: p.changes, Cost: p.cost(), Findings: p.found}, nil
}

// Removal returns the plan of `hkctl node replace`. The input's wanted revision is the current one.
func Removal(in Input, names []string) (*hkctlv1.Plan, error) {
	p, err := newPlanner(in)
	if err != nil {
		return nil, err
	}
	p.seat()
	for _, n := range p.nodes {
		if slices.Contains(names, n.GetName()) {
			p.loseWithNode(n, replace, "as asked")
		}
	}
	p.relieveNAT()
	p.warnIfUnread()
	return &hkctlv1.Plan{Changes: p.changes, Findings: p.found}, nil
}

func newPlanner(in Input) (p *planner, err error) {
	p = &planner{Input: in, fateByNode: map[string]Fate{}, listed: map[int64]*hetznerdata.Server{}, exhausted: map[string]string{}}
	for _, server := range in.Servers {
		p.listed[server.GetId()] = server
	}
	if p.wanted, err = spec.Unmarshal(in.Wanted.GetSpec()); err != nil || in.Record == nil {
		return p, err
	}
	if p.view, err = record.NewView(in.Record, nil); err == nil {
		p.old, p.nodes = p.view.Spec, p.view.SortedNodes()
		p.wanted.KeepPlainValues(p.old)
	}
	return p, err
}

// Deletable returns the nodes whose machines a plan gives up.
func Deletable(plan *hkctlv1.Plan) []string {
	var names []string
	for _, change := range plan.GetChanges() {
		if change.GetKind() == KindNode || change.GetKind() == KindServer && (change.GetDisruption() == replace || change.GetDisruption() == remove) {
			names = append(names, change.GetName())
		}
	}
	return names
}

type planner struct {
	Input
	// view, old and nodes are nil before the first apply.
	view        *record.View
	old, wanted *spec.Cluster
	nodes       []*hkctlv1.NodeRecord
	fates       []Fate
	fateByNode  map[string]Fate
	listed      map[int64]*hetznerdata.Server
	changes     []*hkctlv1.Change
	found       finding.List
	// shownOld is old as the plan's reader may see it.
	shownOld *spec.Cluster
	// exhausted caches room.Exhausted, by pool.
	exhausted map[string]string
	// seated is the record with every node in its slot, and seating says which slots are filled afterwards.
	seated  *hkctlv1.Record
	seating node.Seating
	// secrets are the values that no change may show.
	secrets   []string
	diffLines int
}

func (p *planner) add(disruption hkctlv1.Disruption, kind, name, format string, args ...any) *hkctlv1.Change {
	change := &hkctlv1.Change{Disruption: disruption, Kind: kind, Name: name, Detail: fmt.Sprintf(format, args...)}
	p.changes = append(p.changes, change)
	return change
}

// lose adds a change that needs the operator's approval.
func (p *planner) lose(lost *hkctlv1.Loss, disruption hkctlv1.Disruption, kind, name, format string, args ...any) *hkctlv1.Change {
	change := p.add(disruption, kind, name, format, args...)
	change.Destructive, change.Loss = true, lost
	return change
}

// resources plans what the cluster has at Hetzner besides servers.
func (p *planner) resources() {
	name, rules := p.wanted.Name, firewall.Rules(p.wanted, nil)
	if p.old == nil {
		if hetznerdata.OwnsNetwork(p.wanted) {
			p.add(create, "network", name, "%s, with servers in %s", p.wanted.Network.CIDR, p.wanted.Network.CloudSubnet())
		}
		p.add(create, "firewall", name, "%d rules", len(rules))
		p.add(create, "ssh-key", name, "one that nobody holds, so that Hetzner sets no root password")
	} else if diff := firewall.Diff(firewall.Rules(p.old, nil), rules); diff != "" {
		p.add(live, "firewall", name, "%s", diff)
	}
	p.vSwitch()
	p.balancers()
	p.protections()
}
