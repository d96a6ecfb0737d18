package kubemodel

import (
	"cmp"
	"context"
	"fmt"
	"net/netip"

	corev1 "k8s.io/api/core/v1"
	apierrors "k8s.io/apimachinery/pkg/api/errors"
	metav1 "k8s.io/apimachinery/pkg/apis/meta/v1"
	"k8s.io/apimachinery/pkg/types"
	"k8s.io/apimachinery/pkg/watch"
	typedcore "k8s.io/client-go/kubernetes/typed/core/v1"

	"github.com/hkctl/hkctl/controller/kube"
)

func serviceObject(namespace, name string) kube.Object {
	return kube.Object{APIVersion: "v1", Kind: "Service", Namespace: namespace, Name: name}
}

func (c *Cluster) serviceObjects(map[string]*corev1.Service) map[string]*corev1.Service {
	all := make(map[string]*corev1.Service, len(c.Services))
	for key, s := range c.Services {
		all[key] = s.object()
	}
	return all
}

func (s *service) object() *corev1.Service {
	object := &corev1.Service{
		ObjectMeta: metav1.ObjectMeta{
			Namespace: s.Object.Namespace, Name: s.Object.Name, UID: types.UID(s.UID), Annotations: s.Annotations, Finalizers: s.Finalizers,
			// A version is opaque. It only has to differ when the object does.
			ResourceVersion: fmt.Sprint(s.Balanced, s.Annotations, s.Ports, s.FirstNodePort, s.Addresses, s.Finalizers, s.Deleted),
		},
		Spec: corev1.ServiceSpec{Type: corev1.ServiceTypeClusterIP},
	}
	if s.Balanced {
		object.Spec.Type = corev1.ServiceTypeLoadBalancer
	}
	if s.Deleted {
		object.DeletionTimestamp = new(metav1.Unix(0, 0))
	}
	for i, port := range s.Ports {
		object.Spec.Ports = append(object.Spec.Ports, corev1.ServicePort{Protocol: corev1.ProtocolTCP, Port: int32(port), NodePort: int32(s.FirstNodePort + i)})
	}
	for _, address := range s.Addresses {
		ingress := corev1.LoadBalancerIngress{IP: address}
		if _, err := netip.ParseAddr(address); err != nil {
			ingress = corev1.LoadBalancerIngress{Hostname: address}
		}
		object.Status.LoadBalancer.Ingress = append(object.Status.LoadBalancer.Ingress, ingress)
	}
	return object
}

type serviceAPI struct {
	typedcore.ServiceInterface
	view      *view[*corev1.Service]
	namespace string
}

func (api serviceAPI) List(context.Context, metav1.ListOptions) (*corev1.ServiceList, error) {
	all, err := api.view.list()
	var list corev1.ServiceList
	for _, object := range all {
		list.Items = append(list.Items, *object)
	}
	return &list, err
}

func (api serviceAPI) Watch(ctx context.Context, _ metav1.ListOptions) (watch.Interface, error) {
	return api.view.watch(ctx)
}

func (api serviceAPI) Patch(_ context.Context, name string, _ types.PatchType, patch []byte, _ metav1.PatchOptions, _ ...string) (after *corev1.Service, err error) {
	err = api.view.call(func(c *Cluster) (err error) {
		s := c.Services[serviceObject(api.namespace, name).String()]
		if s == nil {
			return apierrors.NewNotFound(corev1.Resource("services"), name)
		}
		if after, err = patched(s.object(), patch); err != nil {
			return err
		}
		s.Finalizers, s.Addresses = after.Finalizers, nil
		for _, ingress := range after.Status.LoadBalancer.Ingress {
			s.Addresses = append(s.Addresses, cmp.Or(ingress.IP, ingress.Hostname))
		}
		if s.Deleted {
			c.deleteObject(s.Object)
		}
		c.changed.Notify()
		return nil
	})
	return after, err
}

// eventAPI keeps only whether a Service's load balancer last failed.
type eventAPI struct {
	typedcore.EventInterface
	view *view[*corev1.Service]
}

func (api eventAPI) CreateWithEventNamespace(event *corev1.Event) (*corev1.Event, error) {
	return event, api.view.call(func(c *Cluster) error {
		switch s := c.Services[serviceObject(event.InvolvedObject.Namespace, event.InvolvedObject.Name).String()]; {
		case s == nil:
		case event.Reason == syncFailed:
			s.Failure = event.Message
		case event.Reason == "EnsuredLoadBalancer":
			s.Failure = ""
		}
		return nil
	})
}

func (api eventAPI) PatchWithEventNamespace(event *corev1.Event, _ []byte) (*corev1.Event, error) {
	return api.CreateWithEventNamespace(event)
}
