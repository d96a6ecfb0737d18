package k3smodel

import (
	"context"
	"errors"
	"net/netip"
	"slices"

	"github.com/hkctl/hkctl/controller/kube"
	"github.com/hkctl/hkctl/lab/k3s/signature"
	"github.com/hkctl/hkctl/lab/sim/kubemodel"
	"github.com/hkctl/hkctl/proto/layout"
)

const (
	etcdPeerPort = 2380
	walFile      = layout.K3sEtcdData + "/0.wal"
	nameFile     = layout.K3sDatabaseDir + "/etcd/name"
	tombstone    = layout.K3sDatabaseDir + "/etcd/tombstone"
	resetFlag    = layout.K3sDatabaseDir + "/reset-flag"
	sqliteFile   = layout.K3sDatabaseDir + "/state.db"

	removeAnnotation  = "etcd.k3s.cattle.io/remove"
	removedAnnotation = "etcd.k3s.cattle.io/removed-node-name"
	memberAnnotation  = "etcd.k3s.cattle.io/node-name"
)

// Origin says how a datastore came to be.
type Origin string

// The origins.
const (
	Founded Origin = "founded" // By cluster-init on an empty disk.
	SQLite  Origin = "sqlite"  // By a server with neither cluster-init nor a server to join.
	Reset   Origin = "reset"   // By --cluster-reset, with or without a snapshot.
)

// cluster is one datastore and what it holds.
type cluster struct {
	origin      Origin
	kube        *kubemodel.Cluster
	credentials credentials

	password string
	members  []*member
}

type member struct {
	cluster *cluster
	name    string
	node    string
	address netip.Addr
	// runner is set while its etcd runs.
	runner *Node
	// registered is set once its Node exists.
	registered, removed bool
}

// Datastore describes one etcd cluster, living or dead.
type Datastore struct {
	Origin Origin
	// Members are the names of their nodes.
	Members []string
	// Quorum is whether a majority of them run and reach each other.
	Quorum bool
	// Kubernetes is what it holds. A reset keeps the identity of its source.
	Kubernetes *kubemodel.Cluster
}

// Datastores returns every datastore that was ever made, oldest first.
func (w *World) Datastores() []Datastore {
	w.mu.Lock()
	defer w.mu.Unlock()
	var all []Datastore
	for _, c := range w.clusters {
		d := Datastore{Origin: c.origin, Quorum: slices.ContainsFunc(c.members, (*member).hasQuorum), Kubernetes: c.kube}
		for _, m := range c.members {
			d.Members = append(d.Members, m.node)
		}
		all = append(all, d)
	}
	return all
}

func (w *World) locked(f func()) {
	w.mu.Lock()
	defer w.mu.Unlock()
	f()
}

func (m *member) reaches(other *member) bool {
	return m.runner != nil && other.runner != nil && m.runner.machine.Net.Linked(other.runner.machine.Net, other.address.IsPrivate())
}

// reachable counts the members, itself included, that m can talk to.
func (m *member) reachable() (count int) {
	for _, other := range m.cluster.members {
		if m.reaches(other) {
			count++
		}
	}
	return count
}

func (m *member) hasQuorum() bool { return !m.removed && m.reachable() > len(m.cluster.members)/2 }

func (w *World) hasQuorum(m *member) (has bool) {
	w.locked(func() { has = m.hasQuorum() })
	return has
}

// launch starts a new datastore, with this node as its only member.
func (n *Node) launch(c *cluster, name string, address netip.Addr) (first *member) {
	w := n.world
	w.locked(func() {
		w.clusters = append(w.clusters, c)
		first = n.enlist(c, name, address)
	})
	available := func() (yes bool) {
		w.locked(func() { yes = slices.ContainsFunc(c.members, (*member).hasQuorum) })
		return yes
	}
	c.kube.ReportTo(w.watch)
	w.loops.Go(func() { c.kube.Run(w.ctx, kubemodel.Control{Available: available, NodeGrace: w.timing.NodeGrace}) })
	w.loops.Go(func() { c.kube.Every(w.ctx, available, func(context.Context) { w.locked(c.tendMembers) }) })
	return first
}

// enlist adds a member, and gives the node its data. The caller holds the world's lock.
func (n *Node) enlist(c *cluster, name string, address netip.Addr) *member {
	m := &member{cluster: c, name: name + "-" + randomHex(8), node: name, address: address}
	c.members, n.world.members[m.name] = append(c.members, m), m
	if c.origin == SQLite {
		n.writeText(sqliteFile, m.name)
	} else {
		n.writeText(walFile, m.name)
		n.writeText(nameFile, m.name)
	}
	return m
}

// resume returns the member whose data is on the node's disk.
func (n *Node) resume(file string) (m *member) {
	name := n.readText(file)
	n.world.locked(func() { m = n.world.members[name] })
	return m
}

var (
	errDuplicateMember = errors.New(signature.DuplicateMember)
	errPeerExists      = errors.New("etcdserver: Peer URLs already exists")
	errUnhealthy       = errors.New("etcdserver: unhealthy cluster")
)

// join adds the node to the cluster of a member, with etcd's refusals.
func (n *Node) join(through *member, name string, address netip.Addr) (joined *member, err error) {
	n.world.locked(func() {
		c := through.cluster
		switch {
		case slices.ContainsFunc(c.members, func(m *member) bool { return m.node == name }):
			err = errDuplicateMember
		case slices.ContainsFunc(c.members, func(m *member) bool { return m.address == address }):
			err = errPeerExists
		case through.reachable() < len(c.members):
			err = errUnhealthy
		default:
			joined = n.enlist(c, name, address)
			joined.runner = n
		}
	})
	return joined, err
}

// tendMembers is k3s's etcd controller: it reports on members, and removes
// those whose Node was deleted or asks for it.
func (c *cluster) tendMembers() {
	i := slices.IndexFunc(c.members, (*member).hasQuorum)
	if i < 0 || c.origin == SQLite {
		return
	}
	leader := c.members[i]
	for _, m := range slices.Clone(c.members) {
		node, exists := c.kube.Node(m.node)
		voter := kube.Condition{Type: kube.ConditionEtcdIsVoter, True: true, Reason: "MemberNotLearner", Message: "Node is a voting member of the etcd cluster"}
		switch {
		case !m.registered:
		case (!exists || node.Annotations[removeAnnotation] == "true") && c.remove(leader, m):
			gone := kube.NodeChange{SetAnnotations: map[string]string{removedAnnotation: m.name}, RemoveAnnotations: []string{removeAnnotation, memberAnnotation}}
			c.kube.Amend(m.node, gone, kube.Condition{Type: voter.Type, Reason: "NotAMember", Message: "Node is not a member of the etcd cluster"})
			return // The leader may be the one that went.
		case leader.reaches(m):
			c.kube.Amend(m.node, kube.NodeChange{}, voter)
		default:
			c.kube.Amend(m.node, kube.NodeChange{}, kube.Condition{Type: voter.Type, Reason: "Unhealthy", Message: "Node is unhealthy: context deadline exceeded"})
		}
	}
}

// remove takes a member out, unless that would leave no quorum.
func (c *cluster) remove(leader, m *member) bool {
	left := leader.reachable()
	if leader.reaches(m) {
		left--
	}
	if left <= (len(c.members)-1)/2 {
		return false
	}
	m.removed = true
	c.members = slices.DeleteFunc(c.members, func(other *member) bool { return other == m })
	return true
}
