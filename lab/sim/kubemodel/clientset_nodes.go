package kubemodel

import (
	"cmp"
	"context"
	"errors"
	"maps"
	"slices"
	"strconv"

	corev1 "k8s.io/api/core/v1"
	apierrors "k8s.io/apimachinery/pkg/api/errors"
	metav1 "k8s.io/apimachinery/pkg/apis/meta/v1"
	"k8s.io/apimachinery/pkg/types"
	"k8s.io/apimachinery/pkg/watch"
	typedcore "k8s.io/client-go/kubernetes/typed/core/v1"
	cloudapi "k8s.io/cloud-provider/api"

	"github.com/hkctl/hkctl/controller/kube"
)

var nodesResource = corev1.Resource("nodes")

func (c *Cluster) nodeObjects(known map[string]*corev1.Node) map[string]*corev1.Node {
	all := make(map[string]*corev1.Node, len(c.Nodes))
	for name, n := range c.Nodes {
		if all[name] = known[name]; all[name] == nil || all[name].Generation != n.revision {
			all[name] = n.object()
		}
	}
	return all
}

// object has no pod range, so the model's nodes get no routes.
func (n *node) object() *corev1.Node {
	ready := corev1.NodeCondition{Type: corev1.NodeReady, Status: corev1.ConditionFalse}
	if n.Node.Ready {
		ready.Status = corev1.ConditionTrue
	}
	object := &corev1.Node{
		ObjectMeta: metav1.ObjectMeta{
			Name: n.Node.Name, UID: types.UID(n.Node.Name + "-" + strconv.FormatInt(n.Node.Created.UnixNano(), 36)),
			Generation: n.revision, ResourceVersion: strconv.FormatInt(n.revision, 10),
			CreationTimestamp: metav1.NewTime(n.Node.Created), Labels: maps.Clone(n.Node.Labels),
		},
		Spec:   corev1.NodeSpec{ProviderID: n.Node.ProviderID},
		Status: corev1.NodeStatus{Conditions: []corev1.NodeCondition{ready}},
	}
	if n.IP != "" {
		object.Annotations = map[string]string{cloudapi.AnnotationAlphaProvidedIPAddr: n.IP}
		object.Status.Addresses = []corev1.NodeAddress{{Type: corev1.NodeInternalIP, Address: n.IP}}
	}
	for _, t := range n.Node.Taints {
		object.Spec.Taints = append(object.Spec.Taints, corev1.Taint{Key: t.Key, Value: t.Value, Effect: corev1.TaintEffect(t.Effect)})
	}
	return object
}

// adopt makes the changes that lead from one object to another, and leaves the rest of the node alone.
func (c *Cluster) adopt(n *node, before, after *corev1.Node) {
	change := kube.NodeChange{SetLabels: maps.Clone(after.Labels), SetTaints: taintsOnlyIn(after, before), RemoveTaints: taintsOnlyIn(before, after)}
	maps.DeleteFunc(change.SetLabels, func(name, value string) bool { old, had := before.Labels[name]; return had && old == value })
	next := change.Apply(n.Node)
	next.ProviderID = cmp.Or(next.ProviderID, after.Spec.ProviderID)
	c.replace(n, next)
}

func taintsOnlyIn(node, other *corev1.Node) (taints []kube.Taint) {
	for _, t := range node.Spec.Taints {
		if !slices.Contains(other.Spec.Taints, t) {
			taints = append(taints, kube.Taint{Key: t.Key, Value: t.Value, Effect: string(t.Effect)})
		}
	}
	return taints
}

type nodeAPI struct {
	typedcore.NodeInterface
	view *view[*corev1.Node]
}

func (api nodeAPI) List(context.Context, metav1.ListOptions) (*corev1.NodeList, error) {
	all, err := api.view.list()
	var list corev1.NodeList
	for _, object := range all {
		list.Items = append(list.Items, *object)
	}
	return &list, err
}

func (api nodeAPI) Watch(ctx context.Context, _ metav1.ListOptions) (watch.Interface, error) {
	return api.view.watch(ctx)
}

// with runs a request on a node, and returns the node as it is afterwards.
func (api nodeAPI) with(name string, request func(*Cluster, *node) error) (object *corev1.Node, err error) {
	err = api.view.call(func(c *Cluster) error {
		n := c.Nodes[name]
		if n == nil {
			return apierrors.NewNotFound(nodesResource, name)
		}
		err := request(c, n)
		object = n.object()
		return err
	})
	return object, err
}

func (api nodeAPI) Get(_ context.Context, name string, _ metav1.GetOptions) (*corev1.Node, error) {
	return api.with(name, func(*Cluster, *node) error { return nil })
}

// Update conflicts only with what the informer has been sent. The watch lags
// more than a real one, and the retries would make large clusters slow.
func (api nodeAPI) Update(ctx context.Context, after *corev1.Node, _ metav1.UpdateOptions) (*corev1.Node, error) {
	if err := ctx.Err(); err != nil {
		return nil, err
	}
	return api.with(after.Name, func(c *Cluster, n *node) error {
		before := api.view.known[after.Name]
		if before == nil || before.ResourceVersion != after.ResourceVersion || !before.CreationTimestamp.Time.Equal(n.Node.Created) {
			return apierrors.NewConflict(nodesResource, after.Name, errors.New("the object has been modified"))
		}
		c.adopt(n, before, after)
		return nil
	})
}

func (api nodeAPI) Patch(ctx context.Context, name string, _ types.PatchType, patch []byte, _ metav1.PatchOptions, subresource ...string) (*corev1.Node, error) {
	if len(subresource) > 0 {
		return api.PatchStatus(ctx, name, patch)
	}
	return api.with(name, func(c *Cluster, n *node) error {
		before := n.object()
		after, err := patched(before, patch)
		if err == nil {
			c.adopt(n, before, after)
		}
		return err
	})
}

// PatchStatus changes nothing: the model keeps neither addresses nor the state of routes.
func (api nodeAPI) PatchStatus(ctx context.Context, name string, _ []byte) (*corev1.Node, error) {
	return api.Get(ctx, name, metav1.GetOptions{})
}

func (api nodeAPI) Delete(ctx context.Context, name string, _ metav1.DeleteOptions) error {
	_, err := api.Get(ctx, name, metav1.GetOptions{})
	if err == nil {
		api.view.cluster.RemoveNode(name)
	}
	return err
}
