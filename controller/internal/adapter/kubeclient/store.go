package kubeclient

import (
	"context"
	"fmt"
	"time"

	coordinationv1 "k8s.io/api/coordination/v1"
	corev1 "k8s.io/api/core/v1"
	apierrors "k8s.io/apimachinery/pkg/api/errors"
	metav1 "k8s.io/apimachinery/pkg/apis/meta/v1"
	"k8s.io/utils/ptr"

	"github.com/hkctl/hkctl/controller/kube"
)

func (c *cluster) GetSecret(ctx context.Context, namespace, name string) (kube.Secret, error) {
	secret, err := c.typed.CoreV1().Secrets(namespace).Get(ctx, name, metav1.GetOptions{})
	if err != nil {
		return kube.Secret{}, failed("read Secret", name, err)
	}
	return secretOf(secret), nil
}

func (c *cluster) PutSecret(ctx context.Context, secret kube.Secret) (kube.Secret, error) {
	stored, err := put(ctx, c.typed.CoreV1().Secrets(secret.Namespace), &corev1.Secret{
		ObjectMeta: metav1.ObjectMeta{
			Namespace: secret.Namespace, Name: secret.Name, ResourceVersion: secret.Version,
			Labels: secret.Labels, Annotations: secret.Annotations,
		},
		Data: secret.Data,
	})
	if err != nil {
		return kube.Secret{}, fmt.Errorf("write Secret %s: %w", secret.Name, err)
	}
	return secretOf(stored), nil
}

func (c *cluster) SecretNames(ctx context.Context, namespace, label string) ([]string, error) {
	list, err := c.inspector.Metadata.Resource(corev1.SchemeGroupVersion.WithResource("secrets")).Namespace(namespace).List(ctx, metav1.ListOptions{LabelSelector: label})
	if err != nil {
		return nil, fmt.Errorf("list the Secrets labelled %s: %w", label, err)
	}
	var names []string
	for _, secret := range list.Items {
		names = append(names, secret.Name)
	}
	return names, nil
}

func (c *cluster) DeleteSecret(ctx context.Context, namespace, name string) error {
	return failed("delete Secret", name, ignoreNotFound(c.typed.CoreV1().Secrets(namespace).Delete(ctx, name, metav1.DeleteOptions{})))
}

func secretOf(s *corev1.Secret) kube.Secret {
	return kube.Secret{Namespace: s.Namespace, Name: s.Name, Version: s.ResourceVersion, Labels: s.Labels, Annotations: s.Annotations, Data: s.Data}
}

func (c *cluster) GetLease(ctx context.Context, namespace, name string) (kube.Lease, error) {
	lease, err := c.typed.CoordinationV1().Leases(namespace).Get(ctx, name, metav1.GetOptions{})
	if err != nil {
		return kube.Lease{}, failed("read Lease", name, err)
	}
	return leaseOf(lease), nil
}

func (c *cluster) PutLease(ctx context.Context, lease kube.Lease) (kube.Lease, error) {
	leases := c.typed.CoordinationV1().Leases(lease.Namespace)
	object := &coordinationv1.Lease{
		ObjectMeta: metav1.ObjectMeta{Namespace: lease.Namespace, Name: lease.Name, ResourceVersion: lease.Version},
		Spec: coordinationv1.LeaseSpec{
			HolderIdentity: &lease.Holder, LeaseTransitions: &lease.Transitions,
			AcquireTime: microTime(lease.Acquired), RenewTime: microTime(lease.Renewed),
		},
	}
	if seconds := int32(lease.Duration / time.Second); seconds > 0 {
		object.Spec.LeaseDurationSeconds = &seconds
	}
	if lease.Version != "" {
		// Unlike a Secret, a Lease that is gone is created by an update, unless that names its UID.
		current, err := leases.Get(ctx, lease.Name, metav1.GetOptions{})
		if err != nil {
			return kube.Lease{}, fmt.Errorf("write Lease %s: %w", lease.Name, lostRace(err))
		}
		object.UID = current.UID
	}
	stored, err := put(ctx, leases, object)
	if err != nil {
		return kube.Lease{}, fmt.Errorf("write Lease %s: %w", lease.Name, err)
	}
	return leaseOf(stored), nil
}

func microTime(t time.Time) *metav1.MicroTime {
	if t.IsZero() {
		return nil
	}
	return &metav1.MicroTime{Time: t}
}

func leaseOf(l *coordinationv1.Lease) kube.Lease {
	return kube.Lease{
		Namespace: l.Namespace, Name: l.Name, Version: l.ResourceVersion,
		Holder:      ptr.Deref(l.Spec.HolderIdentity, ""),
		Duration:    time.Duration(ptr.Deref(l.Spec.LeaseDurationSeconds, 0)) * time.Second,
		Acquired:    ptr.Deref(l.Spec.AcquireTime, metav1.MicroTime{}).Time,
		Renewed:     ptr.Deref(l.Spec.RenewTime, metav1.MicroTime{}).Time,
		Transitions: ptr.Deref(l.Spec.LeaseTransitions, 0),
	}
}

type writer[T metav1.Object] interface {
	Create(context.Context, T, metav1.CreateOptions) (T, error)
	Update(context.Context, T, metav1.UpdateOptions) (T, error)
}

// put is a compare and swap on the object's resourceVersion.
func put[T metav1.Object](ctx context.Context, client writer[T], object T) (T, error) {
	if object.GetResourceVersion() != "" {
		stored, err := client.Update(ctx, object, metav1.UpdateOptions{FieldManager: fieldManager})
		return stored, lostRace(err)
	}
	stored, err := client.Create(ctx, object, metav1.CreateOptions{FieldManager: fieldManager})
	if apierrors.IsAlreadyExists(err) {
		err = kube.ErrConflict
	}
	return stored, err
}

func lostRace(err error) error {
	if apierrors.IsConflict(err) || apierrors.IsNotFound(err) {
		return kube.ErrConflict
	}
	return err
}
