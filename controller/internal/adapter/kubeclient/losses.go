package kubeclient

import (
	"context"
	"fmt"
	"slices"
	"strings"

	corev1 "k8s.io/api/core/v1"
	"k8s.io/apimachinery/pkg/api/meta"
	metav1 "k8s.io/apimachinery/pkg/apis/meta/v1"
	"k8s.io/apimachinery/pkg/apis/meta/v1/unstructured"
	applycorev1 "k8s.io/client-go/applyconfigurations/core/v1"

	"github.com/hkctl/hkctl/controller/internal/adapter/kubeloss"
	"github.com/hkctl/hkctl/controller/kube"
)

func (c *cluster) Contents(ctx context.Context, object kube.Object) ([]string, error) {
	return c.inspector.Contents(ctx, object)
}

func (c *cluster) LocalVolumes(ctx context.Context) ([]kube.LocalVolume, error) {
	return c.inspector.LocalVolumes(ctx)
}

func (c *cluster) VolumesOpenedBy(ctx context.Context, secret string) ([]kube.DriverVolume, error) {
	return c.inspector.VolumesOpenedBy(ctx, secret)
}

func (c *cluster) ManifestLosses(ctx context.Context, wanted []kube.ManifestRequest) ([]kube.Loss, error) {
	applied, err := c.ListManifests(ctx)
	if err != nil {
		return nil, err
	}
	var had, staying, retyped []kube.Object
	source, classes := map[kube.Object]string{}, map[kube.Object]string{}
	for _, m := range applied {
		for _, object := range slices.Concat(m.Objects, m.Kept) {
			if _, seen := source[object]; !seen {
				had, source[object] = append(had, object), m.Name
			}
		}
	}
	mapper := c.newMapper()
	for _, request := range wanted {
		if at := slices.IndexFunc(applied, func(m kube.Manifest) bool {
			return m.Name == request.Name && m.Fingerprint == request.Fingerprint && len(m.Kept) == 0
		}); at >= 0 {
			staying = append(staying, applied[at].Objects...)
			continue
		}
		objects, err := parse(request.YAML)
		if err != nil {
			return nil, fmt.Errorf("read the manifest %s: %w", request.Name, err)
		}
		for _, object := range objects {
			// An object of a kind that is yet to be installed does not exist.
			if _, namespace, err := c.clientFor(mapper, identify(object)); err == nil {
				object.SetNamespace(namespace)
			} else if !meta.IsNoMatchError(err) {
				return nil, fmt.Errorf("find the kind of %s: %w", identify(object), err)
			}
			staying = append(staying, identify(object))
		}
		services, err := c.retyped(ctx, objects)
		if err != nil {
			return nil, err
		}
		for _, service := range services {
			retyped, source[service] = append(retyped, service), request.Name
		}
		for gateway, class := range classesOf(objects) {
			classes[gateway], source[gateway] = class, request.Name
		}
	}
	losses, err := c.lossesOf(ctx, kubeloss.Change{Deleted: kubeloss.Without(had, staying), Retyped: retyped, Classes: classes})
	for i := range losses {
		losses[i].Manifest = source[losses[i].Cause]
	}
	return losses, err
}

// lossesOf returns what a change of manifests would lose.
func (c *cluster) lossesOf(ctx context.Context, change kubeloss.Change) ([]kube.Loss, error) {
	change.Deleted, change.Spares = slices.DeleteFunc(slices.Clone(change.Deleted), isSystemNamespace), appliedByAnother
	return c.inspector.Losses(ctx, change)
}

func (c *cluster) checkLosses(ctx context.Context, approval kube.Approval, change kubeloss.Change) error {
	losses, err := c.lossesOf(ctx, change)
	if err != nil {
		return err
	}
	return approval.Check(losses)
}

func isSystemNamespace(o kube.Object) bool {
	return o.Kind == "Namespace" && (o.Name == metav1.NamespaceDefault || strings.HasPrefix(o.Name, "kube-"))
}

func appliedByAnother(live metav1.Object) bool {
	return live.GetAnnotations()[kubeloss.AppliedAnnotation] == ""
}

// retyped returns the Services among the objects that are of type LoadBalancer now, and would not be once applied.
func (c *cluster) retyped(ctx context.Context, objects []*unstructured.Unstructured) (services []kube.Object, err error) {
	for _, object := range objects {
		stated, _, _ := unstructured.NestedString(object.Object, "spec", "type")
		if !kubeloss.IsService(identify(object)) || stated == string(corev1.ServiceTypeLoadBalancer) {
			continue
		}
		live, err := c.typed.CoreV1().Services(object.GetNamespace()).Get(ctx, object.GetName(), metav1.GetOptions{})
		if ignoreNotFound(err) != nil {
			return nil, failed("read", identify(object).String(), err)
		}
		if err != nil || live.Spec.Type != corev1.ServiceTypeLoadBalancer {
			continue
		}
		// Leaving the type out resets it only if hkctl set it.
		own, err := applycorev1.ExtractService(live, fieldManager)
		if stated != "" || err != nil || own.Spec != nil && own.Spec.Type != nil {
			services = append(services, identify(object))
		}
	}
	return services, nil
}
