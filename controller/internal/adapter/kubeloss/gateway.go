package kubeloss

import (
	"context"
	"encoding/json"
	"fmt"
	"slices"

	apierrors "k8s.io/apimachinery/pkg/api/errors"
	metav1 "k8s.io/apimachinery/pkg/apis/meta/v1"
	"k8s.io/apimachinery/pkg/runtime/schema"

	"github.com/hkctl/hkctl/controller/kube"
	"github.com/hkctl/hkctl/controller/pins"
)

var gatewayClassKind = schema.GroupKind{Group: pins.GatewayGroup, Kind: "GatewayClass"}

// Gateway is what hkctl reads of one.
type Gateway struct {
	Metadata metav1.ObjectMeta
	Spec     struct{ GatewayClassName string }
	Status   struct {
		Conditions []metav1.Condition
		Listeners  []struct {
			Name       string
			Conditions []metav1.Condition
		}
	}
}

// Gateway reads one. Its error is the API server's, and also says NotFound if the kind is not installed.
func (i Inspector) Gateway(ctx context.Context, namespace, name string) (gateway Gateway, err error) {
	data, err := i.Typed.Discovery().RESTClient().Get().AbsPath("/apis", kube.GatewayAPIVersion).
		Namespace(namespace).Resource("gateways").Name(name).SetHeader("Accept", "application/json").DoRaw(ctx)
	if err == nil {
		err = json.Unmarshal(data, &gateway)
	}
	return gateway, err
}

// classAmong finds the GatewayClass with which a Service goes: Cilium deletes those of the Gateways whose class is gone.
func (i Inspector) classAmong(ctx context.Context, deleted []kube.Object, service metav1.Object) (class kube.Object, found bool, err error) {
	classes := slices.DeleteFunc(slices.Clone(deleted), func(o kube.Object) bool { return KindOf(o) != gatewayClassKind })
	owner := metav1.GetControllerOf(service)
	if len(classes) == 0 || owner == nil || !(kube.Object{APIVersion: owner.APIVersion, Kind: owner.Kind}).IsGateway() {
		return class, false, nil
	}
	gateway, err := i.Gateway(ctx, service.GetNamespace(), owner.Name)
	if err != nil && !apierrors.IsNotFound(err) {
		return class, false, fmt.Errorf("read the Gateway %s/%s: %w", service.GetNamespace(), owner.Name, err)
	}
	if at := slices.IndexFunc(classes, func(o kube.Object) bool { return o.Name == gateway.Spec.GatewayClassName }); at >= 0 {
		return classes[at], true, nil
	}
	return class, false, nil
}
