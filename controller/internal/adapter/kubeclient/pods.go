package kubeclient

import (
	"cmp"
	"context"
	"maps"
	"slices"
	"strings"
	"sync"
	"time"

	corev1 "k8s.io/api/core/v1"
	metav1 "k8s.io/apimachinery/pkg/apis/meta/v1"
	"k8s.io/apimachinery/pkg/types"

	"github.com/hkctl/hkctl/controller/kube"
)

const (
	// maxPods is how many of a workload's pods are explained.
	maxPods     = 5
	podsPerPage = 250
	// Pods are listed again after a second, and less often the more there are: every 11 s for 1,000.
	troubleLifetime = time.Second
	lifetimePerPod  = 10 * time.Millisecond
	// The pods of a workload that is ready are only counted, and rarely.
	readyLifetime = time.Minute
	logLines      = 10
	logBytes      = 16 << 10
	// logTimeout is short, since the kubelet that has the log may be the trouble.
	logTimeout = 2 * time.Second
	// recentExit is for how long a container that runs again, but is not ready, still counts as crashing.
	recentExit = time.Minute
)

// trouble is why a workload is short of ready pods.
type trouble struct {
	// ready counts the pods that are ready on a node that exists.
	ready       int
	pods        []kube.Pod
	onDownNodes int
	failure     string
	expires     time.Time
}

type troubleKey struct {
	uid        types.UID
	generation int64
	// The count of ready pods holds only for the same status and the same nodes.
	available, nodesEpoch int
}

// podCache spares the API server a list of pods for each look at a workload.
type podCache struct {
	mu      sync.Mutex
	entries map[troubleKey]trouble
}

func (p *podCache) get(key troubleKey) (trouble, bool) {
	p.mu.Lock()
	defer p.mu.Unlock()
	maps.DeleteFunc(p.entries, func(_ troubleKey, t trouble) bool { return time.Now().After(t.expires) })
	found, ok := p.entries[key]
	return found, ok
}

func (p *podCache) put(key troubleKey, found trouble) {
	p.mu.Lock()
	defer p.mu.Unlock()
	if p.entries == nil {
		p.entries = map[troubleKey]trouble{}
	}
	p.entries[key] = found
}

// unreadyPod is a pod that is not ready, with what is needed to read up on it.
type unreadyPod struct {
	kube.Pod
	uid types.UID
	// restarted says that the container that exited is not the current one.
	restarted bool
	// revision is the hash of the spec that it was made from.
	revision string
}

func (c *cluster) troubleOf(ctx context.Context, w observed) (trouble, error) {
	key := troubleKey{uid: w.uid, generation: w.generation, available: w.Ready, nodesEpoch: c.nodes.epoch()}
	if found, ok := c.pods.get(key); ok {
		return found, nil
	}
	selector, err := metav1.LabelSelectorAsSelector(w.selector)
	if err != nil {
		return trouble{}, err
	}
	var found trouble
	var suspects []unreadyPod
	total, stopping := 0, false
	for options := (metav1.ListOptions{LabelSelector: selector.String(), Limit: podsPerPage}); ; {
		page, err := c.typed.CoreV1().Pods(w.Namespace).List(ctx, options)
		if err != nil {
			return trouble{}, err
		}
		total += len(page.Items)
		for i := range page.Items {
			switch pod := &page.Items[i]; {
			case c.nodes.deleted(pod.Spec.NodeName): // Nothing corrects what such a pod last said of itself.
				if !isReady(pod) {
					found.onDownNodes++
				}
			case pod.DeletionTimestamp != nil && !c.nodes.down(pod.Spec.NodeName):
				stopping = true
			case isReady(pod):
				found.ready++
			case pod.Status.Phase == corev1.PodSucceeded:
			case c.nodes.down(pod.Spec.NodeName):
				found.onDownNodes++
			// A Deployment leaves evicted pods behind, and they say nothing about the present ones.
			case pod.Status.Phase != corev1.PodFailed || w.Kind == "Job":
				suspects = append(suspects, diagnose(pod, time.Now()))
			}
		}
		if options.Continue = page.Continue; page.Continue == "" {
			break
		}
	}
	for i := range suspects {
		// The pod that it replaces may hold the ports or the memory that it needs.
		if stopping && suspects[i].Reason == kube.PodUnschedulable {
			suspects[i].Reason = kube.PodStarting
		}
	}
	if err := c.ignoreOutdatedPods(ctx, w, selector.String(), suspects); err != nil {
		return trouble{}, err
	}
	found.pods = c.explain(ctx, suspects)
	if total < w.Desired && w.Kind != "Deployment" {
		found.failure = lastWarning(c.eventsOf(ctx, w.Namespace, w.uid), "FailedCreate")
	}
	lifetime := troubleLifetime + time.Duration(total)*lifetimePerPod
	if min(found.ready, w.Ready) >= w.Desired && w.outdated <= 0 {
		lifetime = max(lifetime, readyLifetime)
	}
	found.expires = time.Now().Add(lifetime)
	c.pods.put(key, found)
	return found, nil
}

// stuckAfter is how long a pod may be starting before its events are read.
const stuckAfter = 30 * time.Second

// explain adds logs and events to the worst few.
func (c *cluster) explain(ctx context.Context, suspects []unreadyPod) []kube.Pod {
	mild := func(s unreadyPod) int {
		if s.Reason == kube.PodStarting {
			return 1
		}
		return 0
	}
	slices.SortFunc(suspects, func(a, b unreadyPod) int { return cmp.Or(mild(a)-mild(b), cmp.Compare(a.Name, b.Name)) })
	pods := make([]kube.Pod, min(len(suspects), maxPods))
	var readers sync.WaitGroup
	for i := range pods {
		s := suspects[i]
		readers.Go(func() {
			switch {
			case s.Reason == kube.PodCrashing:
				s.Log = c.logOf(ctx, s)
			// A volume that cannot be mounted, or a network that cannot be set up, shows only in events.
			case s.Reason == kube.PodStarting && time.Since(s.Created) > stuckAfter:
				s.Message = cmp.Or(lastWarning(c.eventsOf(ctx, s.Namespace, s.uid), ""), s.Message)
			}
			pods[i] = s.Pod
		})
	}
	readers.Wait()
	return pods
}

// lastWarning takes an empty reason to mean any.
func lastWarning(events []kube.Event, reason string) string {
	for _, event := range slices.Backward(events) {
		if event.Warning && (reason == "" || event.Reason == reason) {
			return event.Message
		}
	}
	return ""
}

func (c *cluster) logOf(ctx context.Context, s unreadyPod) []string {
	ctx, cancel := context.WithTimeout(ctx, logTimeout)
	defer cancel()
	options := &corev1.PodLogOptions{Container: s.Container, Previous: s.restarted, TailLines: new(int64(logLines)), LimitBytes: new(int64(logBytes))}
	data, err := c.typed.CoreV1().Pods(s.Namespace).GetLogs(s.Name, options).DoRaw(ctx)
	if err != nil {
		return []string{"(its log cannot be read: " + err.Error() + ")"}
	}
	return strings.FieldsFunc(string(data), func(r rune) bool { return r == '\n' })
}

func isReady(pod *corev1.Pod) bool {
	return slices.ContainsFunc(pod.Status.Conditions, func(c corev1.PodCondition) bool {
		return c.Type == corev1.PodReady && c.Status == corev1.ConditionTrue
	})
}
