package kubeloss

import (
	"cmp"
	"context"
	"fmt"
	"slices"
	"strings"

	corev1 "k8s.io/api/core/v1"
	metav1 "k8s.io/apimachinery/pkg/apis/meta/v1"
	"k8s.io/apimachinery/pkg/runtime/schema"
	"k8s.io/client-go/discovery"

	"github.com/hkctl/hkctl/controller/kube"
)

// AppliedAnnotation marks the objects that hkctl applied from a manifest.
const AppliedAnnotation = "hkctl/applied"

const (
	// maxLines keeps a plan readable.
	maxLines = 40
	// pageSize bounds what is read of one kind.
	pageSize = 500
)

// Contents implements kube.Losses.
func (i Inspector) Contents(ctx context.Context, object kube.Object) ([]string, error) {
	switch KindOf(object) {
	case claimKind:
		claim, err := i.Typed.CoreV1().PersistentVolumeClaims(object.Namespace).Get(ctx, object.Name, metav1.GetOptions{})
		if err != nil || claim.Spec.VolumeName == "" {
			return nil, err
		}
		volume, err := i.Typed.CoreV1().PersistentVolumes().Get(ctx, claim.Spec.VolumeName, metav1.GetOptions{})
		if err != nil {
			return nil, err
		}
		return []string{"PersistentVolume " + volume.Name + ": " + describe(volume)}, nil
	case volumeKind:
		volume, err := i.Typed.CoreV1().PersistentVolumes().Get(ctx, object.Name, metav1.GetOptions{})
		if err != nil {
			return nil, err
		}
		lines := []string{describe(volume)}
		if claim := claimOf(volume); claim != "" {
			lines = append(lines, "PersistentVolumeClaim "+claim)
		}
		return lines, nil
	case namespaceKind:
		return i.list(ctx, object.Name, func(r resource) bool { return r.namespaced && !slices.Contains(derived, r.Resource) })
	case definitionKind:
		return i.list(ctx, metav1.NamespaceAll, func(r resource) bool { return r.Resource+"."+r.Group == object.Name })
	}
	return nil, nil
}

func describe(volume *corev1.PersistentVolume) string {
	return fmt.Sprintf("%s, reclaim policy %s", volume.Spec.Capacity.Storage(), volume.Spec.PersistentVolumeReclaimPolicy)
}

// derived are the resources that Kubernetes makes from others.
var derived = []string{"events", "endpoints", "endpointslices", "leases"}

type resource struct {
	schema.GroupVersionResource
	kind       string
	namespaced bool
}

// rank puts first what is missed most.
func (r resource) rank() int {
	return slices.Index([]string{"persistentvolumeclaims", "secrets", r.Resource}, r.Resource)
}

// list names the objects of the chosen resources, in one namespace or in all.
func (i Inspector) list(ctx context.Context, namespace string, chosen func(resource) bool) ([]string, error) {
	// An aggregated API that is down does not hide the rest.
	groups, err := discovery.ServerPreferredResources(i.Typed.Discovery())
	if err != nil && !discovery.IsGroupDiscoveryFailedError(err) {
		return nil, fmt.Errorf("list the kinds: %w", err)
	}
	var resources []resource
	for _, group := range discovery.FilteredBy(discovery.SupportsAllVerbs{Verbs: []string{"list", "delete"}}, groups) {
		for _, r := range group.APIResources {
			version := schema.FromAPIVersionAndKind(group.GroupVersion, r.Kind).GroupVersion()
			if found := (resource{version.WithResource(r.Name), r.Kind, r.Namespaced}); chosen(found) {
				resources = append(resources, found)
			}
		}
	}
	slices.SortFunc(resources, func(a, b resource) int {
		return cmp.Or(a.rank()-b.rank(), cmp.Compare(a.kind, b.kind), cmp.Compare(a.Group, b.Group))
	})
	var lines []string
	more := 0
	for _, r := range resources {
		page, err := i.Metadata.Resource(r.GroupVersionResource).Namespace(namespace).List(ctx, metav1.ListOptions{Limit: pageSize})
		if err != nil {
			return lines, fmt.Errorf("list %s: %w", r.Resource, err)
		}
		if left := page.RemainingItemCount; left != nil {
			more += int(*left)
		}
		for _, item := range page.Items {
			switch {
			case namespace != metav1.NamespaceAll && r.rank() > 1 && comesBack(r.kind, item):
			case len(lines) == maxLines:
				more++
			default:
				lines = append(lines, kube.Object{Kind: r.kind, Namespace: item.Namespace, Name: item.Name}.String())
			}
		}
	}
	if more > 0 {
		lines = append(lines, fmt.Sprintf("and %d more", more))
	}
	return lines, nil
}

// comesBack reports whether hkctl or Kubernetes made an object, and would make it again.
func comesBack(kind string, item metav1.PartialObjectMetadata) bool {
	inEveryNamespace := kind == "ServiceAccount" && item.Name == "default" || kind == "ConfigMap" && strings.HasPrefix(item.Name, "kube-root-ca")
	return inEveryNamespace || item.Annotations[AppliedAnnotation] != "" || len(item.OwnerReferences) > 0
}
