package kubeclient

import (
	"cmp"
	"context"
	"errors"
	"fmt"
	"io"
	"slices"
	"strings"

	"k8s.io/apimachinery/pkg/api/meta"
	metav1 "k8s.io/apimachinery/pkg/apis/meta/v1"
	"k8s.io/apimachinery/pkg/apis/meta/v1/unstructured"
	"k8s.io/apimachinery/pkg/runtime"
	"k8s.io/apimachinery/pkg/util/yaml"
	"k8s.io/client-go/discovery/cached/memory"
	"k8s.io/client-go/dynamic"
	"k8s.io/client-go/restmapper"

	"github.com/hkctl/hkctl/controller/internal/adapter/helm"
	"github.com/hkctl/hkctl/controller/internal/adapter/kubeloss"
	"github.com/hkctl/hkctl/controller/internal/base/plaintext"
	"github.com/hkctl/hkctl/controller/kube"
)

func (c *cluster) ApplyManifest(ctx context.Context, request kube.ManifestRequest) (kube.Manifest, error) {
	objects, err := parse(request.YAML)
	if err != nil {
		return kube.Manifest{}, fmt.Errorf("%w: %w", kube.ErrRejected, err)
	}
	c.manifests.Lock()
	defer c.manifests.Unlock()
	previous, others, err := c.inventories(ctx, request.Name)
	if err != nil {
		return kube.Manifest{}, err
	}

	// An object of an unknown kind does not hold up the rest, which may be what defines it.
	mapper := c.newMapper()
	var failures []error
	var clients []dynamic.ResourceInterface
	manifest := kube.Manifest{Name: request.Name}
	objects = slices.DeleteFunc(objects, func(object *unstructured.Unstructured) bool {
		client, namespace, err := c.clientFor(mapper, identify(object), object.GroupVersionKind().Version)
		if err != nil {
			failures = append(failures, fmt.Errorf("apply %s: %w", identify(object), err))
			return true
		}
		object.SetNamespace(namespace)
		clients, manifest.Objects = append(clients, client), append(manifest.Objects, identify(object))
		return false
	})

	// A crash after this write leaves nothing that a later apply would not prune.
	left := kubeloss.Without(previous, manifest.Objects)
	if err := c.record(ctx, kube.Manifest{Name: request.Name, Objects: slices.Concat(manifest.Objects, left)}); err != nil {
		return kube.Manifest{}, err
	}
	retyped, err := c.retyped(ctx, objects)
	if err == nil {
		err = c.checkLosses(ctx, request.Approval, kubeloss.Change{Retyped: retyped, Classes: classesOf(objects)})
	}
	if err != nil {
		return kube.Manifest{}, err
	}
	for i, object := range objects {
		if _, err := clients[i].Apply(ctx, object.GetName(), object, metav1.ApplyOptions{FieldManager: fieldManager, Force: true}); err != nil {
			failures = append(failures, fmt.Errorf("apply %s: %w", identify(object), err))
		}
	}
	if len(failures) > 0 {
		return kube.Manifest{}, worst(failures)
	}

	left = kubeloss.Without(left, others)
	err = c.checkLosses(ctx, request.Approval, kubeloss.Change{Deleted: left})
	refused, ok := errors.AsType[*kube.UnapprovedError](err)
	if ok {
		manifest.Kept = refused.Kept()
	} else if err != nil {
		return kube.Manifest{}, err
	}
	if err := c.prune(ctx, mapper, kubeloss.Without(left, manifest.Kept)); err != nil {
		return kube.Manifest{}, err
	}
	manifest.Fingerprint = request.Fingerprint
	return manifest, cmp.Or(c.record(ctx, manifest), err)
}

// worst prefers a failure that waiting cannot cure.
func worst(failures []error) error {
	for _, err := range failures {
		if err = helm.Classify(err); errors.Is(err, kube.ErrRejected) {
			return err
		}
	}
	return helm.Classify(failures[0])
}

func (c *cluster) DeleteManifest(ctx context.Context, name string, approval kube.Approval) error {
	c.manifests.Lock()
	defer c.manifests.Unlock()
	own, others, err := c.inventories(ctx, name)
	if err != nil {
		return err
	}
	own = kubeloss.Without(own, others)
	if err := c.checkLosses(ctx, approval, kubeloss.Change{Deleted: own}); err != nil {
		return err
	}
	if err := c.prune(ctx, c.newMapper(), own); err != nil {
		return err
	}
	return c.ForgetManifest(ctx, name)
}

// prune deletes last what was applied first.
func (c *cluster) prune(ctx context.Context, mapper meta.RESTMapper, objects []kube.Object) error {
	for _, object := range slices.Backward(objects) {
		if err := c.deleteApplied(ctx, mapper, object); err != nil {
			return err
		}
	}
	return nil
}

// deleteApplied deletes an object, unless hkctl never applied the one that now has its name.
func (c *cluster) deleteApplied(ctx context.Context, mapper meta.RESTMapper, object kube.Object) error {
	client, _, err := c.clientFor(mapper, object)
	if meta.IsNoMatchError(err) {
		return nil // It went with its kind.
	} else if err != nil {
		return fmt.Errorf("delete %s: %w", object, err)
	}
	live, err := client.Get(ctx, object.Name, metav1.GetOptions{})
	if err != nil {
		return failed("read", object.String(), ignoreNotFound(err))
	}
	if isSystemNamespace(object) || appliedByAnother(live) {
		return nil
	}
	options := metav1.DeleteOptions{Preconditions: metav1.NewUIDPreconditions(string(live.GetUID())), PropagationPolicy: new(metav1.DeletePropagationBackground)}
	return failed("delete", object.String(), ignoreNotFound(client.Delete(ctx, object.Name, options)))
}

// newMapper knows the kinds as they are now.
func (c *cluster) newMapper() meta.RESTMapper {
	return restmapper.NewDeferredDiscoveryRESTMapper(memory.NewMemCacheClient(c.typed.Discovery()))
}

// clientFor also returns the namespace that the object belongs in, if its kind has one.
func (c *cluster) clientFor(mapper meta.RESTMapper, object kube.Object, versions ...string) (dynamic.ResourceInterface, string, error) {
	mapping, err := mapper.RESTMapping(kubeloss.KindOf(object), versions...)
	if err != nil {
		return nil, "", err
	}
	if mapping.Scope.Name() == meta.RESTScopeNameRoot {
		return c.untyped.Resource(mapping.Resource), "", nil
	}
	namespace := cmp.Or(object.Namespace, metav1.NamespaceDefault)
	return c.untyped.Resource(mapping.Resource).Namespace(namespace), namespace, nil
}

func identify(o *unstructured.Unstructured) kube.Object {
	return kube.Object{APIVersion: o.GetAPIVersion(), Kind: o.GetKind(), Namespace: o.GetNamespace(), Name: o.GetName()}
}

// parse returns the objects of a stream, with those that others need first.
func parse(stream []byte) ([]*unstructured.Unstructured, error) {
	var objects []*unstructured.Unstructured
	add := func(item runtime.Object) error {
		object, ok := item.(*unstructured.Unstructured)
		if !ok || object.GetAPIVersion() == "" || object.GetKind() == "" || object.GetName() == "" {
			return errors.New("an object needs apiVersion, kind and metadata.name")
		}
		objects = append(objects, object)
		if annotations, _, _ := unstructured.NestedFieldNoCopy(object.Object, "metadata", "annotations"); annotations == nil {
			object.SetAnnotations(map[string]string{})
		}
		return unstructured.SetNestedField(object.Object, "true", "metadata", "annotations", kubeloss.AppliedAnnotation)
	}
	decoder := yaml.NewYAMLToJSONDecoder(strings.NewReader(plaintext.Decode(stream)))
	for number := 1; ; number++ {
		var raw runtime.RawExtension
		err := decoder.Decode(&raw)
		if errors.Is(err, io.EOF) {
			break
		}
		if err == nil && len(raw.Raw) > 0 {
			var object runtime.Object
			// The decoder's own error would repeat the document, which may be a Secret.
			if object, err = runtime.Decode(unstructured.UnstructuredJSONScheme, raw.Raw); err != nil {
				err = errors.New("it is not an object with an apiVersion and a kind")
			} else if list, ok := object.(*unstructured.UnstructuredList); ok {
				err = list.EachListItem(add)
			} else {
				err = add(object)
			}
		}
		if err != nil {
			return nil, fmt.Errorf("document %d: %w", number, err)
		}
	}
	early := []string{"Namespace", "CustomResourceDefinition", "ServiceAccount", "Secret", "ConfigMap"}
	rank := func(o *unstructured.Unstructured) int { return slices.Index(append(early, o.GetKind()), o.GetKind()) }
	slices.SortStableFunc(objects, func(a, b *unstructured.Unstructured) int { return rank(a) - rank(b) })
	return objects, nil
}
