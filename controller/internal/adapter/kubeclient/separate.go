package kubeclient

import (
	"context"
	"fmt"
	"maps"
	"slices"
	"strings"
	"time"

	corev1 "k8s.io/api/core/v1"
	metav1 "k8s.io/apimachinery/pkg/apis/meta/v1"
	"k8s.io/apimachinery/pkg/types"
	"k8s.io/apimachinery/pkg/util/wait"
	"k8s.io/client-go/util/retry"

	"github.com/hkctl/hkctl/controller/kube"
)

const (
	hetznerDriver     = "csi.hetzner.cloud"
	balancerFinalizer = "service.kubernetes.io/load-balancer-cleanup"
)

func (c *cluster) Separate(ctx context.Context, separation kube.Separation) error {
	for _, deployment := range separation.Deployments {
		if err := c.deleteWithPods(ctx, deployment); err != nil {
			return failed("delete Deployment", deployment.Name, err)
		}
	}
	if err := c.separateGateways(ctx); err != nil {
		return err
	}
	if err := c.separateServices(ctx, separation.ClusterID); err != nil {
		return err
	}
	return c.separateVolumes(ctx, separation.ClusterID)
}

// deleteWithPods does not wait for the garbage collector, which may not have started.
func (c *cluster) deleteWithPods(ctx context.Context, object kube.Object) error {
	apps := c.typed.AppsV1()
	deployment, err := apps.Deployments(object.Namespace).Get(ctx, object.Name, metav1.GetOptions{})
	if err != nil {
		return ignoreNotFound(err)
	}
	// Paused, it makes no new ReplicaSet. It goes last, so that a repeat still finds the selector.
	if _, err := apps.Deployments(object.Namespace).Patch(ctx, object.Name, types.MergePatchType, []byte(`{"spec":{"paused":true}}`), metav1.PatchOptions{}); err != nil {
		return err
	}
	own := metav1.ListOptions{LabelSelector: metav1.FormatLabelSelector(deployment.Spec.Selector)}
	if err := apps.ReplicaSets(object.Namespace).DeleteCollection(ctx, metav1.DeleteOptions{}, own); err != nil {
		return err
	}
	if err := c.typed.CoreV1().Pods(object.Namespace).DeleteCollection(ctx, metav1.DeleteOptions{}, own); err != nil {
		return err
	}
	return ignoreNotFound(apps.Deployments(object.Namespace).Delete(ctx, object.Name, metav1.DeleteOptions{}))
}

func (c *cluster) separateServices(ctx context.Context, clusterID string) error {
	services, err := c.typed.CoreV1().Services(metav1.NamespaceAll).List(ctx, metav1.ListOptions{})
	if err != nil {
		return fmt.Errorf("list Services: %w", err)
	}
	for _, old := range services.Items {
		balanced := old.Spec.Type == corev1.ServiceTypeLoadBalancer || slices.Contains(old.Finalizers, balancerFinalizer)
		if !balanced || old.Annotations[kube.SeparatedFor] == clusterID {
			continue
		}
		fresh := &corev1.Service{ObjectMeta: successorOf(old.ObjectMeta, clusterID), Spec: old.Spec}
		delete(fresh.Annotations, kube.BalancerName)
		if err := makeAgain(ctx, c.typed.CoreV1().Services(old.Namespace), &old, fresh); err != nil {
			return failed("make again Service", old.Namespace+"/"+old.Name, err)
		}
	}
	return nil
}

func (c *cluster) separateVolumes(ctx context.Context, clusterID string) error {
	core, storage := c.typed.CoreV1(), c.typed.StorageV1()
	volumes, err := core.PersistentVolumes().List(ctx, metav1.ListOptions{})
	if err != nil {
		return fmt.Errorf("list PersistentVolumes: %w", err)
	}
	stays := map[string]bool{}
	for _, volume := range volumes.Items {
		if volume.Spec.CSI == nil || volume.Spec.CSI.Driver != hetznerDriver {
			stays[volume.Name] = true
		} else if err := drop(ctx, core.PersistentVolumes(), &volume); err != nil {
			return failed("drop PersistentVolume", volume.Name, err)
		}
	}
	attachments, err := storage.VolumeAttachments().List(ctx, metav1.ListOptions{})
	if err != nil {
		return fmt.Errorf("list VolumeAttachments: %w", err)
	}
	for _, attachment := range attachments.Items {
		if attachment.Spec.Attacher != hetznerDriver {
			continue
		}
		if err := drop(ctx, storage.VolumeAttachments(), &attachment); err != nil {
			return failed("drop VolumeAttachment", attachment.Name, err)
		}
	}
	claims, err := core.PersistentVolumeClaims(metav1.NamespaceAll).List(ctx, metav1.ListOptions{})
	if err != nil {
		return fmt.Errorf("list PersistentVolumeClaims: %w", err)
	}
	for _, old := range claims.Items {
		// The driver names a volume after its claim's UID, and takes one of that name that exists.
		if stays[old.Spec.VolumeName] || old.Annotations[kube.SeparatedFor] == clusterID {
			continue
		}
		fresh := &corev1.PersistentVolumeClaim{ObjectMeta: successorOf(old.ObjectMeta, clusterID), Spec: old.Spec}
		fresh.Spec.VolumeName = ""
		maps.DeleteFunc(fresh.Annotations, func(key, _ string) bool {
			return strings.HasPrefix(key, "pv.kubernetes.io/") || key == "volume.kubernetes.io/selected-node"
		})
		if err := makeAgain(ctx, core.PersistentVolumeClaims(old.Namespace), &old, fresh); err != nil {
			return failed("make again PersistentVolumeClaim", old.Namespace+"/"+old.Name, err)
		}
	}
	return nil
}

func successorOf(old metav1.ObjectMeta, clusterID string) metav1.ObjectMeta {
	fresh := metav1.ObjectMeta{
		Namespace: old.Namespace, Name: old.Name, Labels: old.Labels, Annotations: maps.Clone(old.Annotations),
		OwnerReferences: old.OwnerReferences,
	}
	metav1.SetMetaDataAnnotation(&fresh, kube.SeparatedFor, clusterID)
	return fresh
}

type objects[T metav1.Object] interface {
	Create(context.Context, T, metav1.CreateOptions) (T, error)
	Delete(context.Context, string, metav1.DeleteOptions) error
	Patch(context.Context, string, types.PatchType, []byte, metav1.PatchOptions, ...string) (T, error)
}

// drop removes an object from Kubernetes with no controller's clean-up.
func drop[T metav1.Object](ctx context.Context, client objects[T], object T) error {
	// In this order, no controller can put its finalizer back.
	err := client.Delete(ctx, object.GetName(), metav1.DeleteOptions{Preconditions: metav1.NewUIDPreconditions(string(object.GetUID()))})
	if err == nil {
		_, err = client.Patch(ctx, object.GetName(), types.MergePatchType, []byte(`{"metadata":{"finalizers":null}}`), metav1.PatchOptions{})
	}
	return ignoreNotFound(err)
}

func makeAgain[T metav1.Object](ctx context.Context, client objects[T], old, fresh T) error {
	if err := drop(ctx, client, old); err != nil || old.GetDeletionTimestamp() != nil {
		return err
	}
	// Only this call still has the object, and a Service's address is free a moment after its deletion.
	patient := wait.Backoff{Duration: 50 * time.Millisecond, Factor: 2, Steps: 9}
	return retry.OnError(patient, func(error) bool { return ctx.Err() == nil }, func() error {
		_, err := client.Create(ctx, fresh, metav1.CreateOptions{FieldManager: fieldManager})
		return err
	})
}
