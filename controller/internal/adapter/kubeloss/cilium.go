package kubeloss

import (
	"context"
	"encoding/json"
	"fmt"
	"strings"

	apierrors "k8s.io/apimachinery/pkg/api/errors"
	metav1 "k8s.io/apimachinery/pkg/apis/meta/v1"
	"k8s.io/client-go/rest"

	"github.com/hkctl/hkctl/controller/kube"
)

// Cilium deletes a Gateway's Service once the Gateway's class is missing, or names another controller.
const (
	ciliumController    = "io.cilium/gateway-controller"
	ciliumServicePrefix = "cilium-gateway-"
)

// AbandonedServices implements kube.Losses.
func (i Inspector) AbandonedServices(ctx context.Context) (losses []kube.Loss, err error) {
	services, err := i.Typed.CoreV1().Services(metav1.NamespaceAll).List(ctx, metav1.ListOptions{FieldSelector: "spec.type=LoadBalancer"})
	if err != nil {
		return nil, fmt.Errorf("list Services: %w", err)
	}
	for _, service := range services.Items {
		gateway, made := ciliumGatewayOf(&service)
		if !made || service.DeletionTimestamp != nil {
			continue
		}
		served, err := i.servedByCilium(ctx, gateway)
		if apierrors.IsNotFound(err) {
			continue // Kubernetes deletes it with its Gateway.
		} else if err != nil {
			return nil, err
		}
		if self := coreObject(serviceKind, &service); !served {
			losses = append(losses, kube.Loss{Object: self, UID: string(service.UID), Cause: self})
		}
	}
	return losses, nil
}

// leavesCilium finds the Gateway whose new class makes Cilium delete a Service.
func (i Inspector) leavesCilium(ctx context.Context, classes map[kube.Object]string, service metav1.Object) (gateway kube.Object, leaves bool, err error) {
	owner, made := ciliumGatewayOf(service)
	for gateway, class := range classes {
		if !made || Identity(gateway) != Identity(owner) {
			continue
		}
		if served, err := i.servedByCilium(ctx, owner); apierrors.IsNotFound(err) {
			break
		} else if !served {
			return gateway, false, err
		}
		stays, err := i.isCiliums(ctx, class)
		return gateway, !stays, err
	}
	return gateway, false, nil
}

func ciliumGatewayOf(service metav1.Object) (gateway kube.Object, made bool) {
	if owner := metav1.GetControllerOf(service); owner != nil {
		gateway = kube.Object{APIVersion: owner.APIVersion, Kind: owner.Kind, Namespace: service.GetNamespace(), Name: owner.Name}
	}
	return gateway, gateway.IsGateway() && strings.HasPrefix(service.GetName(), ciliumServicePrefix)
}

func (i Inspector) servedByCilium(ctx context.Context, gateway kube.Object) (bool, error) {
	live, err := i.Gateway(ctx, gateway.Namespace, gateway.Name)
	if err != nil {
		return false, fmt.Errorf("read %s: %w", gateway, err)
	}
	return i.isCiliums(ctx, live.Spec.GatewayClassName)
}

func (i Inspector) isCiliums(ctx context.Context, class string) (bool, error) {
	// The client refuses to ask for a name that no object can have.
	if len(rest.IsValidPathSegmentName(class)) > 0 || class == "" {
		return false, nil
	}
	var live struct {
		Spec struct{ ControllerName string }
	}
	data, err := i.Typed.Discovery().RESTClient().Get().AbsPath("/apis", kube.GatewayAPIVersion).
		Resource("gatewayclasses").Name(class).SetHeader("Accept", "application/json").DoRaw(ctx)
	if err == nil {
		err = json.Unmarshal(data, &live)
	}
	if err != nil && !apierrors.IsNotFound(err) {
		return false, fmt.Errorf("read the GatewayClass %s: %w", class, err)
	}
	return live.Spec.ControllerName == ciliumController, nil
}
