package kubeclient

import (
	"cmp"
	"context"
	"encoding/json"
	"fmt"
	"slices"

	appsv1 "k8s.io/api/apps/v1"
	batchv1 "k8s.io/api/batch/v1"
	corev1 "k8s.io/api/core/v1"
	apierrors "k8s.io/apimachinery/pkg/api/errors"
	metav1 "k8s.io/apimachinery/pkg/apis/meta/v1"
	"k8s.io/apimachinery/pkg/fields"
	"k8s.io/apimachinery/pkg/types"
	"k8s.io/utils/ptr"

	"github.com/hkctl/hkctl/controller/kube"
)

// maxEvents is how many of an object's events are passed on.
const maxEvents = 5

// Health reads from the API server and not from a cache, so that a workload
// never looks ready on the strength of the spec that was just replaced.
func (c *cluster) Health(ctx context.Context, objects []kube.Object) (kube.Health, error) {
	var health kube.Health
	for _, object := range objects {
		var err error
		switch {
		case object.APIVersion == "v1" && object.Kind == "Service":
			err = c.addService(ctx, &health, object)
		case object.IsGateway():
			err = c.addGateway(ctx, &health, object)
		default:
			err = c.addWorkload(ctx, &health, object)
		}
		switch {
		case apierrors.IsNotFound(err) && object.Kind == "Job": // Jobs are cleaned up once they are done.
		case apierrors.IsNotFound(err):
			health.Missing = append(health.Missing, object)
		case err != nil:
			return kube.Health{}, fmt.Errorf("read %s: %w", object, err)
		}
	}
	return health, nil
}

// observed is a workload as its controller reports it.
type observed struct {
	kube.Workload
	uid        types.UID
	generation int64
	selector   *metav1.LabelSelector
	// outdated counts the pods of an older spec that are yet to be replaced, and behind says that the status is of an older spec.
	outdated int
	behind   bool
	// replacesPods is set if its controller replaces a failing pod of an older spec by itself.
	replacesPods bool
}

func (c *cluster) addWorkload(ctx context.Context, health *kube.Health, object kube.Object) error {
	var w observed
	var err error
	apps, get := c.typed.AppsV1(), metav1.GetOptions{}
	switch object.APIVersion + " " + object.Kind {
	case "apps/v1 Deployment":
		w, err = converted(deploymentOf)(apps.Deployments(object.Namespace).Get(ctx, object.Name, get))
	case "apps/v1 DaemonSet":
		w, err = converted(daemonSetOf)(apps.DaemonSets(object.Namespace).Get(ctx, object.Name, get))
	case "apps/v1 StatefulSet":
		w, err = converted(statefulSetOf)(apps.StatefulSets(object.Namespace).Get(ctx, object.Name, get))
	case "batch/v1 Job":
		w, err = converted(jobOf)(c.typed.BatchV1().Jobs(object.Namespace).Get(ctx, object.Name, get))
	default:
		return nil
	}
	if err != nil {
		return err
	}
	w.Object = object
	// A status is as old as the backup until the controller manager runs again, and it counts pods on deleted
	// nodes for a minute more. A DaemonSet's pod has nowhere else to go, so there it makes no difference.
	movable := object.Kind == "Deployment" || object.Kind == "StatefulSet"
	if w.behind {
		// What went wrong with the previous spec says nothing about this one.
		w.Failure = ""
	} else if w.Ready < w.Desired || w.outdated > 0 || movable {
		found, err := c.troubleOf(ctx, w)
		if err != nil {
			return err
		}
		w.Pods, w.OnDownNodes, w.Failure = found.pods, found.onDownNodes, cmp.Or(w.Failure, found.failure)
		if movable {
			w.Ready = min(w.Ready, found.ready)
		}
	}
	if object.Kind == "DaemonSet" {
		// A pod on a node that is down cannot be replaced until the node is back.
		w.outdated -= w.OnDownNodes
	}
	w.RollingOut = w.behind || w.outdated > 0
	health.Workloads = append(health.Workloads, w.Workload)
	return nil
}

func converted[T metav1.Object](convert func(T) observed) func(T, error) (observed, error) {
	return func(object T, err error) (observed, error) {
		if err != nil {
			return observed{}, err
		}
		w := convert(object)
		w.uid, w.generation = object.GetUID(), object.GetGeneration()
		return w, nil
	}
}

func deploymentOf(d *appsv1.Deployment) observed {
	w := observed{selector: d.Spec.Selector, behind: d.Status.ObservedGeneration < d.Generation}
	w.Desired, w.Ready = int(ptr.Deref(d.Spec.Replicas, 1)), int(d.Status.AvailableReplicas)
	if w.replacesPods = !d.Spec.Paused; w.replacesPods {
		w.outdated = int(d.Status.Replicas - d.Status.UpdatedReplicas)
	}
	for _, condition := range d.Status.Conditions {
		if condition.Type == appsv1.DeploymentReplicaFailure && condition.Status == corev1.ConditionTrue {
			w.Failure = condition.Message
		}
	}
	return w
}

func daemonSetOf(d *appsv1.DaemonSet) observed {
	w := observed{selector: d.Spec.Selector, behind: d.Status.ObservedGeneration < d.Generation}
	w.Desired, w.Ready = int(d.Status.DesiredNumberScheduled), int(d.Status.NumberAvailable)
	if w.replacesPods = d.Spec.UpdateStrategy.Type != appsv1.OnDeleteDaemonSetStrategyType; w.replacesPods {
		w.outdated = int(d.Status.CurrentNumberScheduled - d.Status.UpdatedNumberScheduled)
	}
	return w
}

func statefulSetOf(s *appsv1.StatefulSet) observed {
	w := observed{selector: s.Spec.Selector, behind: s.Status.ObservedGeneration < s.Generation}
	w.Desired, w.Ready = int(ptr.Deref(s.Spec.Replicas, 1)), int(s.Status.AvailableReplicas)
	if strategy := s.Spec.UpdateStrategy; strategy.Type != appsv1.OnDeleteStatefulSetStrategyType {
		held := ptr.Deref(ptr.Deref(strategy.RollingUpdate, appsv1.RollingUpdateStatefulSetStrategy{}).Partition, 0)
		w.outdated = int(s.Status.Replicas - s.Status.UpdatedReplicas - held)
	}
	return w
}

// jobOf takes a Job that runs for as good as one that is done, since it may be meant to run for hours.
func jobOf(j *batchv1.Job) observed {
	w := observed{selector: j.Spec.Selector}
	w.Desired = 1
	if j.Status.Succeeded > 0 || ptr.Deref(j.Spec.Suspend, false) || ptr.Deref(j.Status.Ready, 0) > 0 && j.Status.Failed == 0 {
		w.Ready = 1
	}
	return w
}

func (c *cluster) addService(ctx context.Context, health *kube.Health, object kube.Object) error {
	s, err := c.typed.CoreV1().Services(object.Namespace).Get(ctx, object.Name, metav1.GetOptions{})
	if err != nil || s.Spec.Type != corev1.ServiceTypeLoadBalancer {
		return err
	}
	health.LoadBalancers = append(health.LoadBalancers, c.serviceOf(ctx, s))
	return nil
}

func (c *cluster) LoadBalancers(ctx context.Context) ([]kube.Service, error) {
	list, err := c.typed.CoreV1().Services(metav1.NamespaceAll).List(ctx, metav1.ListOptions{ResourceVersion: "0", FieldSelector: "spec.type=LoadBalancer"})
	if err != nil {
		return nil, fmt.Errorf("list Services: %w", err)
	}
	var services []kube.Service
	for _, s := range list.Items {
		if s.Spec.LoadBalancerClass == nil {
			services = append(services, c.serviceOf(ctx, &s))
		}
	}
	return services, nil
}

func (c *cluster) AnnotateService(ctx context.Context, namespace, name, key, value string) error {
	patch, err := json.Marshal(metav1.PartialObjectMetadata{ObjectMeta: metav1.ObjectMeta{Annotations: map[string]string{key: value}}})
	if err == nil {
		_, err = c.typed.CoreV1().Services(namespace).Patch(ctx, name, types.MergePatchType, patch, metav1.PatchOptions{FieldManager: fieldManager})
	}
	return failed("annotate Service", namespace+"/"+name, err)
}

func (c *cluster) serviceOf(ctx context.Context, s *corev1.Service) kube.Service {
	service := kube.Service{Namespace: s.Namespace, Name: s.Name, UID: string(s.UID)}
	for _, ingress := range s.Status.LoadBalancer.Ingress {
		service.Addresses = append(service.Addresses, cmp.Or(ingress.IP, ingress.Hostname))
	}
	if len(service.Addresses) == 0 {
		service.Events = c.eventsOf(ctx, s.Namespace, s.UID)
	}
	return service
}

// eventsOf returns none if they cannot be read, since they only add evidence.
func (c *cluster) eventsOf(ctx context.Context, namespace string, uid types.UID) []kube.Event {
	selector := fields.OneTermEqualSelector("involvedObject.uid", string(uid)).String()
	list, err := c.typed.CoreV1().Events(namespace).List(ctx, metav1.ListOptions{FieldSelector: selector})
	if err != nil {
		return nil
	}
	slices.SortStableFunc(list.Items, func(a, b corev1.Event) int { return a.LastTimestamp.Compare(b.LastTimestamp.Time) })
	var events []kube.Event
	for _, e := range list.Items[max(len(list.Items)-maxEvents, 0):] {
		events = append(events, kube.Event{Warning: e.Type == corev1.EventTypeWarning, Reason: e.Reason, Message: e.Message, Count: int(e.Count)})
	}
	return events
}
