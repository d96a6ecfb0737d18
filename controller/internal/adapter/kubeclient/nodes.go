package kubeclient

import (
	"context"
	"fmt"
	"maps"
	"slices"

	corev1 "k8s.io/api/core/v1"
	apierrors "k8s.io/apimachinery/pkg/api/errors"
	metav1 "k8s.io/apimachinery/pkg/apis/meta/v1"
	"k8s.io/apimachinery/pkg/apis/meta/v1/unstructured"
	"k8s.io/apimachinery/pkg/fields"
	"k8s.io/apimachinery/pkg/runtime/schema"
	"k8s.io/apimachinery/pkg/types"
	"k8s.io/client-go/util/retry"

	"github.com/hkctl/hkctl/controller/kube"
)

func (c *cluster) UpdateNode(ctx context.Context, name string, change kube.NodeChange) error {
	nodes := c.typed.CoreV1().Nodes()
	backoff := retry.DefaultRetry
	// A new node is written by its kubelet, k3s, the CCM and the controller manager at once.
	backoff.Steps = 20
	return failed("update node", name, retry.RetryOnConflict(backoff, func() error {
		node, err := nodes.Get(ctx, name, metav1.GetOptions{})
		if err != nil {
			return err
		}
		have := cachedOf(node).Node
		want := change.Apply(have)
		sameTaints := len(have.Taints) == len(want.Taints) &&
			!slices.ContainsFunc(want.Taints, func(t kube.Taint) bool { return !slices.Contains(have.Taints, t) })
		if sameTaints && maps.Equal(have.Labels, want.Labels) && maps.Equal(have.Annotations, want.Annotations) {
			return nil
		}
		node.Labels, node.Annotations, node.Spec.Taints = want.Labels, want.Annotations, withTimes(want.Taints, node.Spec.Taints)
		_, err = nodes.Update(ctx, node, metav1.UpdateOptions{FieldManager: fieldManager})
		return err
	}))
}

// withTimes keeps the time at which each existing taint was added.
func withTimes(want []kube.Taint, have []corev1.Taint) []corev1.Taint {
	taints := make([]corev1.Taint, len(want))
	for i, t := range want {
		taints[i] = corev1.Taint{Key: t.Key, Value: t.Value, Effect: corev1.TaintEffect(t.Effect)}
		if at := slices.IndexFunc(have, func(old corev1.Taint) bool { return taintOf(old) == t }); at >= 0 {
			taints[i] = have[at]
		}
	}
	return taints
}

// DeleteNode does not wait for Kubernetes, where k3s's finalizers hold a dead node for about
// a minute, and its pods outlast it by most of another.
func (c *cluster) DeleteNode(ctx context.Context, name string) error {
	// It may still look Ready, and would be given its own pods' successors.
	err := c.setUnschedulable(ctx, name, true)
	if err == nil {
		err = c.typed.CoreV1().Nodes().Delete(ctx, name, metav1.DeleteOptions{})
	}
	if err = ignoreNotFound(err); err != nil {
		return failed("delete node", name, err)
	}
	pods, err := c.typed.CoreV1().Pods(metav1.NamespaceAll).List(ctx, metav1.ListOptions{FieldSelector: fields.OneTermEqualSelector("spec.nodeName", name).String()})
	if err != nil {
		return failed("list the pods of node", name, err)
	}
	for _, pod := range pods.Items {
		// A StatefulSet's pod may have a successor of the same name by now.
		options := metav1.DeleteOptions{GracePeriodSeconds: new(int64(0)), Preconditions: metav1.NewUIDPreconditions(string(pod.UID))}
		if err := ignoreNotFound(c.typed.CoreV1().Pods(pod.Namespace).Delete(ctx, pod.Name, options)); err != nil && !apierrors.IsConflict(err) {
			return failed("delete pod", pod.Namespace+"/"+pod.Name, err)
		}
	}
	return nil
}

// RequestReport changes a text that the kubelet owns. A kubelet posts its status whenever that differs from the Node's.
func (c *cluster) RequestReport(ctx context.Context, name string) error {
	const patch = `{"status":{"conditions":[{"type":"Ready","message":"hkctl has asked the kubelet for a new report"}]}}`
	_, err := c.typed.CoreV1().Nodes().PatchStatus(ctx, name, []byte(patch))
	return failed("ask for a report from node", name, err)
}

func (c *cluster) Cordon(ctx context.Context, name string) error {
	return failed("cordon node", name, c.setUnschedulable(ctx, name, true))
}

func (c *cluster) Uncordon(ctx context.Context, name string) error {
	return failed("uncordon node", name, c.setUnschedulable(ctx, name, false))
}

func (c *cluster) setUnschedulable(ctx context.Context, name string, unschedulable bool) error {
	patch := fmt.Appendf(nil, `{"spec":{"unschedulable":%t}}`, unschedulable)
	_, err := c.typed.CoreV1().Nodes().Patch(ctx, name, types.MergePatchType, patch, metav1.PatchOptions{FieldManager: fieldManager})
	return err
}

func (c *cluster) LastReplicas(ctx context.Context, node string) ([]string, error) {
	replicas, err := c.untyped.Resource(schema.GroupVersionResource{Group: "longhorn.io", Version: "v1beta2", Resource: "replicas"}).
		List(ctx, metav1.ListOptions{})
	if apierrors.IsNotFound(err) {
		return nil, nil
	} else if err != nil {
		return nil, fmt.Errorf("list Longhorn's replicas: %w", err)
	}
	here, elsewhere := map[string]bool{}, map[string]bool{}
	for _, replica := range replicas.Items {
		field := func(name string) string {
			value, _, _ := unstructured.NestedString(replica.Object, "spec", name)
			return value
		}
		// A replica that is still being rebuilt has no healthyAt.
		if field("healthyAt") == "" || field("failedAt") != "" || replica.GetDeletionTimestamp() != nil {
			continue
		}
		if on := field("nodeID"); on == node {
			here[field("volumeName")] = true
		} else if !c.nodes.down(on) {
			elsewhere[field("volumeName")] = true
		}
	}
	return slices.DeleteFunc(slices.Sorted(maps.Keys(here)), func(volume string) bool { return elsewhere[volume] }), nil
}
