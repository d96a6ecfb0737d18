package kubemodel

import (
	"context"
	"maps"
	"slices"

	"github.com/hkctl/hkctl/controller/kube"
)

// stored is an object of which the model keeps little more than that it exists: any but a workload or a Service.
type stored struct {
	Object kube.Object
	UID    string
	ByHand bool
	// Defines is a definition's group and kind, as "GROUP/KIND".
	Defines string
	// Claim and Nodes are those of a PersistentVolume on a node's disk.
	Claim string
	Nodes []string
	// Handle and Secret are those of a driver's PersistentVolume that is mounted with a Secret.
	Handle, Secret string
	Gateway        *gatewaySpec
	// EntryPoints are the only ports that a GatewayClass serves, if it has such a limit.
	EntryPoints []int
}

func (c *Cluster) setObject(next stored) {
	next.UID = newUID()
	if old := c.Objects[next.Object.String()]; old != nil {
		next.UID = old.UID
	}
	c.Objects[next.Object.String()] = &next
	c.reportMade(next)
}

// Create makes objects as a user would with kubectl.
func (c *Cluster) Create(manifest string) error {
	documents, err := parseManifest([]byte(manifest))
	c.write(func() {
		for _, d := range documents {
			c.applyDocument(d, true)
		}
	})
	return err
}

// Delete removes an object, named as for UIDOf, as a user would with kubectl.
func (c *Cluster) Delete(object string) {
	c.write(func() {
		if o := c.Objects[object]; o != nil {
			c.reportDeleted(o.Object, false)
			c.collect(o.Object)
		}
	})
}

// SecretValue returns one key of a Secret, or "".
func (c *Cluster) SecretValue(namespace, name, dataKey string) (value string) {
	c.read(func() { value = string(c.Secrets[key(namespace, name)].Data[dataKey]) })
	return value
}

// UIDOf returns the UID of an object other than a workload, named as in "Namespace shop", or "" if it does not exist.
func (c *Cluster) UIDOf(object string) (uid string) {
	c.read(func() {
		if o := c.Objects[object]; o != nil {
			uid = o.UID
		} else if s := c.Services[object]; s != nil && !s.Deleted {
			uid = s.UID
		}
	})
	return uid
}

// within returns what Kubernetes deletes with a Namespace or a definition.
func (c *Cluster) within(holder kube.Object) (objects []kube.Object) {
	h := c.Objects[holder.String()]
	if h == nil || holder.Kind != "Namespace" && holder.Kind != definitionKind {
		return nil
	}
	for _, o := range c.Objects {
		objects = append(objects, o.Object)
	}
	for _, w := range c.Workloads {
		objects = append(objects, w.Object)
	}
	for _, s := range c.Services {
		objects = append(objects, s.Object)
	}
	for _, s := range c.Secrets {
		objects = append(objects, kube.Object{APIVersion: "v1", Kind: "Secret", Namespace: s.Namespace, Name: s.Name})
	}
	return slices.DeleteFunc(objects, func(o kube.Object) bool {
		if holder.Kind == definitionKind {
			return groupOf(o.APIVersion)+"/"+o.Kind != h.Defines
		}
		return o.Namespace != holder.Name
	})
}

// deleteObject is hkctl's doing.
func (c *Cluster) deleteObject(object kube.Object) {
	c.reportDeleted(object, true)
	c.collect(object)
}

// collect removes an object and all that goes with it.
func (c *Cluster) collect(object kube.Object) {
	for _, inside := range c.within(object) {
		c.reportDeleted(inside, false)
		c.collect(inside)
	}
	if object.IsGateway() {
		c.collect(serviceOfGateway(object))
	}
	delete(c.Objects, object.String())
	delete(c.Workloads, object.String())
	if object.Kind == "Secret" {
		delete(c.Secrets, key(object.Namespace, object.Name))
	}
	if s := c.Services[object.String()]; s != nil && len(s.Finalizers) > 0 {
		s.Deleted = true // Its load balancer goes first.
	} else {
		delete(c.Services, object.String())
	}
}

// lossesOf returns what deleting some objects, and changing the type of some Services, would lose.
func (c *Cluster) lossesOf(deleted, retyped []kube.Object) (losses []kube.Loss) {
	loseService := func(object, cause kube.Object, retyped bool) {
		if s := c.Services[object.String()]; s != nil && s.Balanced && !s.Deleted {
			losses = append(losses, kube.Loss{Object: object, UID: s.UID, Cause: cause, Retyped: retyped})
		}
	}
	for _, object := range deleted {
		if o := c.Objects[object.String()]; o != nil && object.HoldsData() {
			losses = append(losses, kube.Loss{Object: object, UID: o.UID, Cause: object})
		}
		for _, inside := range slices.Concat(c.within(object), c.gatewayServices(object), []kube.Object{object}) {
			loseService(inside, object, false)
		}
	}
	for _, object := range retyped {
		loseService(object, object, true)
	}
	return losses
}

// Contents implements kube.Losses.
func (client *Client) Contents(ctx context.Context, object kube.Object) ([]string, error) {
	return get(ctx, client, func(c *Cluster) (lines []string, _ error) {
		for _, inside := range c.within(object) {
			o := c.Objects[inside.String()]
			if o != nil && o.ByHand || object.Kind == definitionKind || inside.HoldsData() || inside.Kind == "Secret" {
				lines = append(lines, inside.String())
			}
		}
		slices.Sort(lines)
		return lines, nil
	})
}

// LocalVolumes implements kube.Losses.
func (client *Client) LocalVolumes(ctx context.Context) ([]kube.LocalVolume, error) {
	return get(ctx, client, func(c *Cluster) (volumes []kube.LocalVolume, _ error) {
		for _, name := range slices.Sorted(maps.Keys(c.Objects)) {
			if o := c.Objects[name]; len(o.Nodes) > 0 {
				volumes = append(volumes, kube.LocalVolume{Name: o.Object.Name, UID: o.UID, Claim: o.Claim, Nodes: o.Nodes})
			}
		}
		return volumes, nil
	})
}

// VolumesOpenedBy implements kube.Losses.
func (client *Client) VolumesOpenedBy(ctx context.Context, secret string) ([]kube.DriverVolume, error) {
	return get(ctx, client, func(c *Cluster) (volumes []kube.DriverVolume, _ error) {
		for _, name := range slices.Sorted(maps.Keys(c.Objects)) {
			if o := c.Objects[name]; o.Secret == key(kube.SystemNamespace, secret) {
				volumes = append(volumes, kube.DriverVolume{Name: o.Object.Name, Handle: o.Handle, Claim: o.Claim})
			}
		}
		return volumes, nil
	})
}

func without(objects, unwanted []kube.Object) []kube.Object {
	drop := map[string]bool{}
	for _, o := range unwanted {
		drop[o.String()] = true
	}
	return slices.DeleteFunc(slices.Clone(objects), func(o kube.Object) bool { return drop[o.String()] })
}
