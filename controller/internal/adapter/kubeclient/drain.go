package kubeclient

import (
	"context"
	"errors"
	"fmt"
	"io"
	"slices"
	"time"

	corev1 "k8s.io/api/core/v1"
	apierrors "k8s.io/apimachinery/pkg/api/errors"
	metav1 "k8s.io/apimachinery/pkg/apis/meta/v1"
	"k8s.io/apimachinery/pkg/labels"
	"k8s.io/kubectl/pkg/drain"

	"github.com/hkctl/hkctl/controller/internal/adapter/kubeloss"
	"github.com/hkctl/hkctl/controller/kube"
)

func (c *cluster) Drain(ctx context.Context, name string, options kube.DrainOptions) error {
	if err := c.Cordon(ctx, name); err != nil {
		return err
	}
	helper := drain.Helper{
		Ctx: ctx, Client: c.typed, Out: io.Discard, ErrOut: io.Discard, Timeout: options.Timeout,
		Force: true, IgnoreAllDaemonSets: true, DeleteEmptyDirData: true,
		GracePeriodSeconds:   -1, // Each pod's own.
		EvictErrorRetryDelay: time.Second,
	}
	if c.nodes.down(name) {
		// No kubelet will ever confirm that these pods have stopped.
		helper.SkipWaitForDeleteTimeoutSeconds = 1
	}
	pods, err := podsToEvict(&helper, name)
	if err != nil {
		return err
	}
	if !options.NodeStays {
		if err := c.checkLocalVolumes(ctx, name, pods, options.Approval); err != nil {
			return err
		}
	}
	evictErr := helper.DeleteOrEvictPods(pods)
	if evictErr == nil {
		return nil
	}
	left, err := podsToEvict(&helper, name)
	if err != nil {
		return fmt.Errorf("drain %s: %w", name, evictErr)
	}
	if len(left) == 0 {
		return nil
	}
	blocked := &kube.DrainError{Node: name}
	for _, pod := range left {
		blocked.Blockers = append(blocked.Blockers, kube.DrainBlocker{Namespace: pod.Namespace, Pod: pod.Name, Budget: c.budgetOf(ctx, pod)})
	}
	return blocked
}

func podsToEvict(helper *drain.Helper, node string) ([]corev1.Pod, error) {
	list, errs := helper.GetPodsForDeletion(node)
	if len(errs) > 0 {
		return nil, fmt.Errorf("list the pods of %s: %w", node, errors.Join(errs...))
	}
	return list.Pods(), nil
}

// checkLocalVolumes comes before any eviction, since waiting cannot move such a volume.
func (c *cluster) checkLocalVolumes(ctx context.Context, node string, pods []corev1.Pod, approval kube.Approval) error {
	blocked := &kube.DrainError{Node: node}
	for _, pod := range pods {
		for _, volume := range pod.Spec.Volumes {
			if volume.PersistentVolumeClaim == nil {
				continue
			}
			claim := volume.PersistentVolumeClaim.ClaimName
			if local, err := c.isUnapprovedLocal(ctx, pod.Namespace, claim, approval); err != nil && !apierrors.IsNotFound(err) {
				return fmt.Errorf("read the volume of %s/%s: %w", pod.Namespace, claim, err)
			} else if local {
				blocked.Blockers = append(blocked.Blockers, kube.DrainBlocker{Namespace: pod.Namespace, Pod: pod.Name, LocalVolume: claim})
			}
		}
	}
	if len(blocked.Blockers) == 0 {
		return nil
	}
	return blocked
}

func (c *cluster) isUnapprovedLocal(ctx context.Context, namespace, claimName string, approval kube.Approval) (bool, error) {
	claim, err := c.typed.CoreV1().PersistentVolumeClaims(namespace).Get(ctx, claimName, metav1.GetOptions{})
	if err != nil || claim.Spec.VolumeName == "" {
		return false, err
	}
	volume, err := c.typed.CoreV1().PersistentVolumes().Get(ctx, claim.Spec.VolumeName, metav1.GetOptions{})
	return err == nil && kubeloss.OnDisk(volume) && !slices.Contains(approval, string(volume.UID)), err
}

// budgetOf names the budget that holds a pod. One that is already terminating is past its budget.
func (c *cluster) budgetOf(ctx context.Context, pod corev1.Pod) string {
	budgets, err := c.typed.PolicyV1().PodDisruptionBudgets(pod.Namespace).List(ctx, metav1.ListOptions{})
	if err != nil || pod.DeletionTimestamp != nil {
		return ""
	}
	for _, budget := range budgets.Items {
		if selector, err := metav1.LabelSelectorAsSelector(budget.Spec.Selector); err == nil && selector.Matches(labels.Set(pod.Labels)) {
			return budget.Name
		}
	}
	return ""
}
