// Package kubeloss asks the API server what deleting objects would take with it.
// Plans and the methods that delete both ask here, so they cannot disagree.
package kubeloss

import (
	"context"
	"fmt"
	"slices"
	"strings"

	corev1 "k8s.io/api/core/v1"
	apierrors "k8s.io/apimachinery/pkg/api/errors"
	metav1 "k8s.io/apimachinery/pkg/apis/meta/v1"
	"k8s.io/apimachinery/pkg/runtime/schema"
	"k8s.io/client-go/kubernetes"
	"k8s.io/client-go/metadata"

	"github.com/hkctl/hkctl/controller/kube"
)

var (
	namespaceKind  = schema.GroupKind{Kind: "Namespace"}
	claimKind      = schema.GroupKind{Kind: "PersistentVolumeClaim"}
	volumeKind     = schema.GroupKind{Kind: "PersistentVolume"}
	serviceKind    = schema.GroupKind{Kind: "Service"}
	definitionKind = schema.GroupKind{Group: "apiextensions.k8s.io", Kind: "CustomResourceDefinition"}
)

// holders are the kinds whose objects hold data.
var holders = map[schema.GroupKind]schema.GroupVersionResource{
	namespaceKind:  {Version: "v1", Resource: "namespaces"},
	claimKind:      {Version: "v1", Resource: "persistentvolumeclaims"},
	volumeKind:     {Version: "v1", Resource: "persistentvolumes"},
	definitionKind: {Group: definitionKind.Group, Version: "v1", Resource: "customresourcedefinitions"},
}

// Inspector only reads.
type Inspector struct {
	Typed    kubernetes.Interface
	Metadata metadata.Interface
}

// Change is what is about to happen to some objects.
type Change struct {
	Deleted []kube.Object
	// Retyped are Services that get a type other than LoadBalancer.
	Retyped []kube.Object
	// Classes are those that Gateways are about to have.
	Classes map[kube.Object]string
	// Spares reports whether the deleter leaves an object alone once it has seen it. It may be nil.
	Spares func(live metav1.Object) bool
}

// KindOf returns an object's kind, whatever its API version.
func KindOf(o kube.Object) schema.GroupKind {
	return schema.FromAPIVersionAndKind(o.APIVersion, o.Kind).GroupKind()
}

// Identity is the same for an object under each version of its API.
func Identity(o kube.Object) kube.Object {
	kind := KindOf(o)
	if kind == namespaceKind || kind == volumeKind || kind == definitionKind {
		o.Namespace = ""
	}
	o.APIVersion = kind.Group
	return o
}

// Without ignores API versions, so that moving an object to a newer one does not delete it.
func Without(objects, unwanted []kube.Object) []kube.Object {
	drop := make(map[kube.Object]bool, len(unwanted))
	for _, o := range unwanted {
		drop[Identity(o)] = true
	}
	return slices.DeleteFunc(slices.Clone(objects), func(o kube.Object) bool { return drop[Identity(o)] })
}

// IsService reports whether an object is one of Kubernetes' own Services.
func IsService(o kube.Object) bool { return KindOf(o) == serviceKind }

// Losses returns what a change loses. What is already being deleted is no loss.
func (i Inspector) Losses(ctx context.Context, change Change) ([]kube.Loss, error) {
	if len(change.Deleted)+len(change.Retyped)+len(change.Classes) == 0 {
		return nil, nil
	}
	spared := func(live metav1.Object) bool {
		return live.GetDeletionTimestamp() != nil || change.Spares != nil && change.Spares(live)
	}
	var losses []kube.Loss
	var deleted []kube.Object
	for _, object := range change.Deleted {
		if resource, holdsData := holders[KindOf(object)]; holdsData {
			live, err := i.Metadata.Resource(resource).Namespace(Identity(object).Namespace).Get(ctx, object.Name, metav1.GetOptions{})
			if err != nil && !apierrors.IsNotFound(err) {
				return nil, fmt.Errorf("read %s: %w", object, err)
			}
			if err != nil || spared(live) {
				continue
			}
			found := object
			found.Namespace = live.Namespace
			losses = append(losses, kube.Loss{Object: found, UID: string(live.UID), Cause: object})
		}
		deleted = append(deleted, object)
	}

	claims, err := i.Metadata.Resource(holders[claimKind]).List(ctx, metav1.ListOptions{})
	if err != nil {
		return nil, fmt.Errorf("list claims: %w", err)
	}
	for _, claim := range claims.Items {
		if owner, owned := ownerAmong(deleted, &claim); owned && claim.DeletionTimestamp == nil {
			losses = append(losses, kube.Loss{Object: coreObject(claimKind, &claim), UID: string(claim.UID), Cause: owner})
		}
	}

	services, err := i.Typed.CoreV1().Services(metav1.NamespaceAll).List(ctx, metav1.ListOptions{FieldSelector: "spec.type=LoadBalancer"})
	if err != nil {
		return nil, fmt.Errorf("list Services: %w", err)
	}
	for _, service := range services.Items {
		if service.Spec.Type != corev1.ServiceTypeLoadBalancer || service.DeletionTimestamp != nil {
			continue
		}
		self := coreObject(serviceKind, &service)
		lose := func(cause kube.Object, retyped bool) {
			losses = append(losses, kube.Loss{Object: self, UID: string(service.UID), Cause: cause, Retyped: retyped})
		}
		if slices.Contains(deleted, self) && !spared(&service) {
			lose(self, false)
		}
		if slices.Contains(change.Retyped, self) {
			lose(self, true)
		}
		if at := slices.IndexFunc(deleted, func(o kube.Object) bool { return KindOf(o) == namespaceKind && o.Name == self.Namespace }); at >= 0 {
			lose(deleted[at], false)
		}
		if owner, owned := ownerAmong(deleted, &service); owned {
			lose(owner, false)
		}
		if class, goes, err := i.classAmong(ctx, deleted, &service); err != nil {
			return nil, err
		} else if goes {
			lose(class, false)
		}
		if gateway, leaves, err := i.leavesCilium(ctx, change.Classes, &service); err != nil {
			return nil, err
		} else if leaves {
			lose(gateway, true)
		}
	}
	return losses, nil
}

func coreObject(kind schema.GroupKind, live metav1.Object) kube.Object {
	return kube.Object{APIVersion: "v1", Kind: kind.Kind, Namespace: live.GetNamespace(), Name: live.GetName()}
}

// ownerAmong finds the object with which Kubernetes' garbage collector deletes a dependent, such as
// the StatefulSet that does not retain its claims. A definition takes all the owners of its group along.
func ownerAmong(deleted []kube.Object, dependent metav1.Object) (kube.Object, bool) {
	for _, reference := range dependent.GetOwnerReferences() {
		kind := schema.FromAPIVersionAndKind(reference.APIVersion, reference.Kind).GroupKind()
		for _, o := range deleted {
			_, group, _ := strings.Cut(o.Name, ".")
			isOwner := KindOf(o) == kind && o.Name == reference.Name && (o.Namespace == "" || o.Namespace == dependent.GetNamespace())
			if isOwner || KindOf(o) == definitionKind && group == kind.Group {
				return o, true
			}
		}
	}
	return kube.Object{}, false
}
