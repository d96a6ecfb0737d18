package kubeclient

import (
	"cmp"
	"context"
	"fmt"
	"slices"

	metav1 "k8s.io/apimachinery/pkg/apis/meta/v1"
	"k8s.io/apimachinery/pkg/apis/meta/v1/unstructured"
	"k8s.io/apimachinery/pkg/runtime/schema"
	"k8s.io/client-go/util/retry"

	"github.com/hkctl/hkctl/controller/kube"
	"github.com/hkctl/hkctl/controller/pins"
)

func (c *cluster) addGateway(ctx context.Context, health *kube.Health, object kube.Object) error {
	live, err := c.inspector.Gateway(ctx, object.Namespace, object.Name)
	if err != nil {
		return err
	}
	gateway := kube.Gateway{Object: object, Class: live.Spec.GatewayClassName}
	note := func(subject string, conditions []metav1.Condition) {
		for _, condition := range conditions {
			// The kind's default status is Unknown. A controller need not say which generation it saw.
			if condition.Status == metav1.ConditionUnknown || cmp.Or(condition.ObservedGeneration, live.Metadata.Generation) < live.Metadata.Generation {
				continue
			}
			gateway.Seen = true
			fault := subject + condition.Reason + ": " + condition.Message
			if condition.Status == metav1.ConditionFalse && slices.Contains([]string{"Accepted", "Programmed", "ResolvedRefs"}, condition.Type) && !slices.Contains(gateway.Faults, fault) {
				gateway.Faults = append(gateway.Faults, fault)
			}
		}
	}
	// A listener's own words say more than the Gateway's.
	for _, listener := range live.Status.Listeners {
		note("listener "+listener.Name+": ", listener.Conditions)
	}
	note("", live.Status.Conditions)
	health.Gateways = append(health.Gateways, gateway)
	return nil
}

// separateGateways drops the first cluster's load balancer from each Gateway, whose controller would put its name back on the Service.
func (c *cluster) separateGateways(ctx context.Context) error {
	gateways := c.untyped.Resource(schema.GroupVersionResource{Group: pins.GatewayGroup, Version: "v1", Resource: "gateways"})
	path := []string{"spec", "infrastructure", "annotations", kube.BalancerName}
	err := retry.RetryOnConflict(retry.DefaultBackoff, func() error {
		all, err := gateways.List(ctx, metav1.ListOptions{})
		if err != nil {
			return ignoreNotFound(err)
		}
		for _, gateway := range all.Items {
			if _, named, _ := unstructured.NestedString(gateway.Object, path...); !named {
				continue
			}
			unstructured.RemoveNestedField(gateway.Object, path...)
			if _, err := gateways.Namespace(gateway.GetNamespace()).Update(ctx, &gateway, metav1.UpdateOptions{}); ignoreNotFound(err) != nil {
				return err
			}
		}
		return nil
	})
	if err != nil {
		return fmt.Errorf("take the load balancers' names off the Gateways: %w", err)
	}
	return nil
}

// classesOf returns the class of each Gateway that states one.
func classesOf(objects []*unstructured.Unstructured) map[kube.Object]string {
	classes := map[kube.Object]string{}
	for _, object := range objects {
		if class, _, _ := unstructured.NestedString(object.Object, "spec", "gatewayClassName"); class != "" && identify(object).IsGateway() {
			classes[identify(object)] = class
		}
	}
	return classes
}

func (c *cluster) AbandonedServices(ctx context.Context) ([]kube.Loss, error) {
	return c.inspector.AbandonedServices(ctx)
}

func (c *cluster) DeleteAbandonedServices(ctx context.Context, approval kube.Approval) error {
	losses, err := c.AbandonedServices(ctx)
	if err := cmp.Or(err, approval.Check(losses)); err != nil {
		return err
	}
	for _, l := range losses {
		options := metav1.DeleteOptions{Preconditions: metav1.NewUIDPreconditions(l.UID)}
		if err := ignoreNotFound(c.typed.CoreV1().Services(l.Namespace).Delete(ctx, l.Name, options)); err != nil {
			return failed("delete", l.String(), err)
		}
	}
	return nil
}
