package kubemodel

import (
	"slices"
	"time"

	"github.com/hkctl/hkctl/controller/kube"
	"github.com/hkctl/hkctl/lab/watch"
)

// ReportTo tells a watch of the writes from now on that could lose something.
func (c *Cluster) ReportTo(w *watch.Watch) { c.read(func() { c.watch = w }) }

func (c *Cluster) tellWatch(write watch.KubeWrite) {
	if write.At = time.Now(); c.watch != nil {
		c.watch.WroteToKubernetes(write)
	}
}

func (c *Cluster) watched(o stored) watch.KubeObject {
	object := watch.KubeObject{Kind: o.Object.Kind, Namespace: o.Object.Namespace, Name: o.Object.Name, UID: o.UID}
	for name, r := range c.Releases {
		if slices.Contains(r.Objects, o.Object) {
			object.Release = name
		}
	}
	return object
}

func (c *Cluster) reportMade(o stored) {
	for _, node := range o.Nodes {
		volume := c.watched(o)
		volume.Node = node
		c.tellWatch(watch.KubeWrite{Object: volume})
	}
}

func (c *Cluster) reportDeleted(object kube.Object, byHkctl bool) {
	if o := c.Objects[object.String()]; o != nil {
		c.tellWatch(watch.KubeWrite{Object: c.watched(*o), Deleted: true, ByHkctl: byHkctl})
	}
}

func (c *Cluster) reportNodeDeleted(name string) {
	if c.Nodes[name] != nil {
		c.tellWatch(watch.KubeWrite{Object: watch.KubeObject{Kind: "Node", Name: name}, Deleted: true, ByHkctl: true})
	}
}
