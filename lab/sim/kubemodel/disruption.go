package kubemodel

import (
	"slices"
	"time"

	"github.com/hkctl/hkctl/controller/kube"
)

// How long a controller may go on believing what is no longer so.
const (
	// seenWithin covers a watch that has only just begun.
	seenWithin = 3 * time.Second
	// returnSeenWithin covers a task that found a node down, and acts a few steps later.
	returnSeenWithin = 20 * time.Second
)

// duty is what the model remembers of a node in order to judge a disruption. No controller can read it.
type duty struct {
	// upFrom is when the node, if it is still Ready, can no longer be taken for down.
	upFrom time.Time
	// openFrom is the same for its cordon and taints.
	openFrom time.Time
	// drained and nowhereToGo hold from a cordon until it is lifted.
	drained, nowhereToGo bool
}

// note follows a change of the Node.
func (d *duty) note(before, after kube.Node) {
	switch now := time.Now(); {
	case takesPods(before) || !takesPods(after):
	case d.upFrom.IsZero():
		d.upFrom = now.Add(seenWithin)
	default:
		d.noteReturn(after)
	}
	if !slices.Equal(before.Taints, after.Taints) {
		d.openFrom = time.Now().Add(seenWithin)
	}
	if !after.Unschedulable {
		d.drained, d.nowhereToGo = false, false
	}
}

// noteReturn follows a node that was down. One that is cordoned was taken down on purpose, and is being watched.
func (d *duty) noteReturn(n kube.Node) {
	if !n.Unschedulable {
		d.upFrom = time.Now().Add(returnSeenWithin)
	}
}

func takesPods(n kube.Node) bool { return n.Ready && n.Initialised() }

func (n *node) plainlyUp() bool { return takesPods(n.Node) && time.Now().After(n.duty.upFrom) }

func (c *Cluster) podsFitElsewhere(n *node) bool {
	repels := func(t kube.Taint) bool { return t.Effect != "PreferNoSchedule" && !slices.Contains(n.Node.Taints, t) }
	for _, other := range c.Nodes {
		if other != n && other.plainlyUp() && time.Now().After(other.duty.openFrom) && !other.Node.Unschedulable && !slices.ContainsFunc(other.Node.Taints, repels) {
			return true
		}
	}
	return false
}

// NeedsDrain reports whether a node is up and has not been drained. A node that
// is to come back needs only a cordon if no other could take its pods.
func (c *Cluster) NeedsDrain(name string, comesBack bool) (needs bool) {
	c.read(func() {
		if n := c.Nodes[name]; n != nil && n.plainlyUp() && !n.duty.drained {
			needs = !comesBack || !n.Node.Unschedulable || !n.duty.nowhereToGo && c.podsFitElsewhere(n)
		}
	})
	return needs
}
