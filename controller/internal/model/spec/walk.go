package spec

import (
	"fmt"
	"iter"
)

// PoolsByPath yields each pool in place, with its path in the cluster file, such as workers[0].
func (c *Cluster) PoolsByPath() iter.Seq2[string, *Pool] {
	return func(yield func(string, *Pool) bool) {
		for i := range c.ControlPlanes {
			if !yield(fmt.Sprintf("control_planes[%d]", i), &c.ControlPlanes[i]) {
				return
			}
		}
		for i := range c.Workers {
			if !yield(fmt.Sprintf("workers[%d]", i), &c.Workers[i]) {
				return
			}
		}
	}
}

// Nodes yields the cluster's node settings and then each pool's, in place, with their paths.
func (c *Cluster) Nodes() iter.Seq2[string, *Node] {
	return func(yield func(string, *Node) bool) {
		if !yield("node", &c.Node) {
			return
		}
		for path, pool := range c.PoolsByPath() {
			if !yield(path+".node", &pool.Node) {
				return
			}
		}
	}
}
