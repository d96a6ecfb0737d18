package kubemodel

import (
	"context"
	"encoding/json"
	"maps"
	"slices"

	corev1 "k8s.io/api/core/v1"
	apierrors "k8s.io/apimachinery/pkg/api/errors"
	metav1 "k8s.io/apimachinery/pkg/apis/meta/v1"
	"k8s.io/apimachinery/pkg/runtime"
	"k8s.io/apimachinery/pkg/util/strategicpatch"
	"k8s.io/apimachinery/pkg/watch"
	"k8s.io/client-go/kubernetes"
	typedcore "k8s.io/client-go/kubernetes/typed/core/v1"
)

// clientset shows the model to Kubernetes' cloud controllers. It has the calls
// that they make; any other panics on a nil interface.
type clientset struct {
	kubernetes.Interface
	core coreAPI
}

type coreAPI struct {
	typedcore.CoreV1Interface
	nodes    *view[*corev1.Node]
	services *view[*corev1.Service]
}

func newClientset(c *Cluster, available func() bool) clientset {
	return clientset{core: coreAPI{
		nodes:    &view[*corev1.Node]{cluster: c, available: available, render: c.nodeObjects},
		services: &view[*corev1.Service]{cluster: c, available: available, render: c.serviceObjects},
	}}
}

func (c clientset) CoreV1() typedcore.CoreV1Interface { return c.core }

// IsWatchListSemanticsUnSupported makes informers list before they watch.
func (clientset) IsWatchListSemanticsUnSupported() bool { return true }

func (c coreAPI) Nodes() typedcore.NodeInterface { return nodeAPI{view: c.nodes} }

func (c coreAPI) Services(namespace string) typedcore.ServiceInterface {
	return serviceAPI{view: c.services, namespace: namespace}
}

func (c coreAPI) Events(string) typedcore.EventInterface { return eventAPI{view: c.services} }

type object interface {
	runtime.Object
	metav1.Object
}

// view is the objects of one kind, as their informer has been told of them.
type view[T object] struct {
	cluster   *Cluster
	available func() bool
	// render returns all objects by key, and keeps those of known that are current. The cluster is locked.
	render func(known map[string]T) map[string]T
	// known is guarded by the cluster's lock, and replaced whole.
	known map[string]T
}

// call runs one request with the cluster locked.
func (v *view[T]) call(request func(*Cluster) error) (err error) {
	if !v.available() {
		return apierrors.NewServiceUnavailable("no API server answers")
	}
	v.cluster.read(func() { err = request(v.cluster) })
	return err
}

func (v *view[T]) list() (all []T, err error) {
	err = v.call(func(*Cluster) error {
		v.known = v.render(v.known)
		all = slices.Collect(maps.Values(v.known))
		return nil
	})
	return all, err
}

// watch goes on from the last list. An outage pauses it.
func (v *view[T]) watch(ctx context.Context) (watch.Interface, error) {
	events := make(chan watch.Event)
	go v.cluster.Every(ctx, v.available, func(ctx context.Context) {
		for _, event := range v.changes() {
			select {
			case events <- event:
			case <-ctx.Done():
				return
			}
		}
	})
	return watch.NewProxyWatcher(events), nil
}

func (v *view[T]) changes() (events []watch.Event) {
	v.cluster.read(func() {
		before := v.known
		v.known = v.render(before)
		for key, old := range before {
			if now, exists := v.known[key]; !exists || now.GetUID() != old.GetUID() {
				events = append(events, watch.Event{Type: watch.Deleted, Object: old})
			}
		}
		for key, now := range v.known {
			switch old, existed := before[key]; {
			case !existed || old.GetUID() != now.GetUID():
				events = append(events, watch.Event{Type: watch.Added, Object: now})
			case old.GetResourceVersion() != now.GetResourceVersion():
				events = append(events, watch.Event{Type: watch.Modified, Object: now})
			}
		}
	})
	return events
}

// patched applies a strategic merge patch to a copy.
func patched[T corev1.Node | corev1.Service](original *T, patch []byte) (*T, error) {
	data, err := json.Marshal(original)
	if err == nil {
		data, err = strategicpatch.StrategicMergePatch(data, patch, original)
	}
	if err != nil {
		return nil, err
	}
	var result T
	return &result, json.Unmarshal(data, &result)
}
