package kubeclient

import (
	"cmp"
	"context"
	"maps"
	"reflect"
	"slices"
	"sync"
	"time"

	corev1 "k8s.io/api/core/v1"
	metav1 "k8s.io/apimachinery/pkg/apis/meta/v1"
	"k8s.io/apimachinery/pkg/watch"
	typedcorev1 "k8s.io/client-go/kubernetes/typed/core/v1"

	"github.com/hkctl/hkctl/controller/internal/base/notify"
	"github.com/hkctl/hkctl/controller/internal/base/sleep"
	"github.com/hkctl/hkctl/controller/kube"
)

const (
	// burst is how long changes gather between two calls back.
	burst = 50 * time.Millisecond
	// relistPause is short and fixed. An informer backs off to half a minute, and
	// would leave a rollout blind for that long after each restart of k3s.
	relistPause = 500 * time.Millisecond
	// watchLifetime also bounds the life of a connection that died silently.
	watchLifetime = 10 * time.Minute
	listTimeout   = 30 * time.Second
	nodesPerPage  = 250
)

// nodeCache shares one watch among all who want nodes, from when the first of them asks.
type nodeCache struct {
	start   func()
	changed notify.Signal

	mu sync.Mutex
	// byName is nil until the first list is complete.
	byName map[string]cachedNode
	// departures changes whenever a node may have been deleted.
	departures int
}

type cachedNode struct {
	kube.Node
	// silent is set when its kubelet has stopped reporting.
	silent bool
	// deleted is set while finalizers keep it.
	deleted bool
}

func newNodeCache(ctx context.Context, client typedcorev1.NodeInterface) *nodeCache {
	cache := &nodeCache{}
	cache.start = sync.OnceFunc(func() {
		go func() {
			for ok := true; ok; ok = sleep.For(ctx, relistPause) {
				cache.follow(ctx, client)
			}
		}()
	})
	return cache
}

// follow lists and then watches until anything goes wrong. Identity is what reports an API server that is down.
func (n *nodeCache) follow(ctx context.Context, client typedcorev1.NodeInterface) {
	ctx, cancel := context.WithTimeout(ctx, watchLifetime)
	defer cancel()
	version, err := n.list(ctx, client)
	if err != nil {
		return
	}
	watcher, err := client.Watch(ctx, metav1.ListOptions{ResourceVersion: version})
	if err != nil {
		return
	}
	defer watcher.Stop()
	defer context.AfterFunc(ctx, watcher.Stop)()
	for event := range watcher.ResultChan() {
		node, ok := event.Object.(*corev1.Node)
		if !ok {
			return
		}
		next := cachedOf(node)
		n.mu.Lock()
		if event.Type == watch.Deleted || next.deleted {
			n.departures++
		}
		changed := event.Type == watch.Deleted || !reflect.DeepEqual(n.byName[node.Name], next)
		if n.byName[node.Name] = next; event.Type == watch.Deleted {
			delete(n.byName, node.Name)
		}
		n.mu.Unlock()
		if changed {
			n.changed.Notify()
		}
	}
}

func (n *nodeCache) list(ctx context.Context, client typedcorev1.NodeInterface) (version string, err error) {
	ctx, cancel := context.WithTimeout(ctx, listTimeout)
	defer cancel()
	all := map[string]cachedNode{}
	for options := (metav1.ListOptions{Limit: nodesPerPage}); ; {
		page, err := client.List(ctx, options)
		if err != nil {
			return "", err
		}
		for i := range page.Items {
			all[page.Items[i].Name] = cachedOf(&page.Items[i])
		}
		if version, options.Continue = page.ResourceVersion, page.Continue; page.Continue == "" {
			break
		}
	}
	n.mu.Lock()
	n.byName, n.departures = all, n.departures+1
	n.mu.Unlock()
	n.changed.Notify()
	return version, nil
}

func (n *nodeCache) all() (nodes []kube.Node, known bool) {
	n.mu.Lock()
	defer n.mu.Unlock()
	nodes = make([]kube.Node, 0, len(n.byName))
	for node := range maps.Values(n.byName) {
		nodes = append(nodes, node.Node)
	}
	slices.SortFunc(nodes, func(a, b kube.Node) int { return cmp.Compare(a.Name, b.Name) })
	return nodes, n.byName != nil
}

// down is not true of a node that says it is not Ready, since the pod in question may be why.
func (n *nodeCache) down(name string) bool {
	n.start()
	n.mu.Lock()
	defer n.mu.Unlock()
	return n.byName[name].silent || n.isDeleted(name)
}

// deleted reports whether a node no longer exists, or soon will not.
func (n *nodeCache) deleted(name string) bool {
	n.mu.Lock()
	defer n.mu.Unlock()
	return n.isDeleted(name)
}

func (n *nodeCache) isDeleted(name string) bool {
	node, exists := n.byName[name]
	return node.deleted || !exists && name != "" && n.byName != nil
}

// epoch returns a number that stays the same for as long as no node is deleted.
func (n *nodeCache) epoch() int {
	n.start()
	n.mu.Lock()
	defer n.mu.Unlock()
	return n.departures
}

func (c *cluster) WatchNodes(ctx context.Context, changed func([]kube.Node)) error {
	c.nodes.start()
	for ok := true; ok; ok = sleep.For(ctx, burst) {
		next := c.nodes.changed.Next()
		if nodes, known := c.nodes.all(); known {
			changed(nodes)
		}
		select {
		case <-next:
		case <-ctx.Done():
		}
	}
	return ctx.Err()
}

func cachedOf(n *corev1.Node) cachedNode {
	node := cachedNode{deleted: n.DeletionTimestamp != nil, Node: kube.Node{
		Name: n.Name, ProviderID: n.Spec.ProviderID, Unschedulable: n.Spec.Unschedulable, Created: n.CreationTimestamp.Time,
		KubeletVersion: n.Status.NodeInfo.KubeletVersion, BootID: n.Status.NodeInfo.BootID,
		Labels: n.Labels, Annotations: n.Annotations,
	}}
	for _, taint := range n.Spec.Taints {
		node.Taints = append(node.Taints, taintOf(taint))
	}
	for _, c := range n.Status.Conditions {
		holds := c.Status == corev1.ConditionTrue
		if c.Type == corev1.NodeReady {
			node.Ready, node.ReadyReason, node.ReadyMessage = holds, c.Reason, c.Message
			node.silent, node.ReportedAt = c.Status == corev1.ConditionUnknown, c.LastHeartbeatTime.Time
		} else {
			node.Conditions = append(node.Conditions, kube.Condition{Type: string(c.Type), True: holds, Reason: c.Reason, Message: c.Message})
		}
	}
	return node
}

func taintOf(t corev1.Taint) kube.Taint {
	return kube.Taint{Key: t.Key, Value: t.Value, Effect: string(t.Effect)}
}
