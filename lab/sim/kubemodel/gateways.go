package kubemodel

import (
	"cmp"
	"context"
	"encoding/json"
	"fmt"
	"maps"
	"slices"

	"github.com/hkctl/hkctl/controller/kube"
	"github.com/hkctl/hkctl/controller/pins"
)

// gatewaySpec is what the model reads of a Gateway's.
type gatewaySpec struct {
	GatewayClassName string
	Infrastructure   struct{ Annotations map[string]string }
	Listeners        []listener
}

type listener struct {
	Name string
	Port int
}

// gatewayValues are those of Traefik's and Cilium's charts that bear on Gateways.
type gatewayValues struct {
	GatewayAPI struct{ Enabled bool }
	Providers  struct{ KubernetesGateway struct{ Enabled bool } }
	Gateway    struct{ Listeners map[string]listener }
	Ports      map[string]listener
}

func gatewayClass(name string) kube.Object {
	return kube.Object{APIVersion: kube.GatewayAPIVersion, Kind: "GatewayClass", Name: name}
}

// addGateways adds the class that a chart brings, and Traefik's own Gateway.
func (r *rendered) addGateways(request kube.ReleaseRequest) error {
	var v gatewayValues
	if err := json.Unmarshal(request.Values, &v); err != nil {
		return fmt.Errorf("values of chart %s: %w", request.Chart.Name, err)
	}
	switch {
	case request.Chart.Name == "cilium" && v.GatewayAPI.Enabled:
		r.others = []stored{{Object: gatewayClass("cilium")}}
	case request.Chart.Name == "traefik" && v.Providers.KubernetesGateway.Enabled:
		class := stored{Object: gatewayClass("traefik")}
		ports := map[string]int{"web": 8000, "websecure": 8443}
		for name, entryPoint := range v.Ports {
			ports[name] = cmp.Or(entryPoint.Port, ports[name])
		}
		class.EntryPoints = slices.Sorted(maps.Values(ports))
		own := &gatewaySpec{GatewayClassName: "traefik", Listeners: []listener{{"web", cmp.Or(v.Gateway.Listeners["web"].Port, 8000)}}}
		if !slices.Contains(class.EntryPoints, own.Listeners[0].Port) {
			return fmt.Errorf("ERROR: port %d is not declared in ports", own.Listeners[0].Port)
		}
		r.others = []stored{class, {Object: kube.Object{APIVersion: kube.GatewayAPIVersion, Kind: "Gateway", Namespace: request.Namespace, Name: "traefik-gateway"}, Gateway: own}}
	}
	return nil
}

// fetchGatewayKinds reads them from a mirror of the lab's. Any other source is taken to have them.
func (client *Client) fetchGatewayKinds(ctx context.Context, want kube.GatewayKinds, foreign bool) error {
	if want.Oldest == "" || foreign {
		return nil
	}
	if _, err := client.fetch(ctx, want.Mirror+"/"+pins.GatewayKindsFolder+"/"+pins.GatewayKinds()[0].File()); err != nil {
		return fmt.Errorf("%w: %w", kube.ErrChartUnreachable, err)
	}
	return nil
}

func serviceOfGateway(gateway kube.Object) kube.Object {
	return serviceObject(gateway.Namespace, "cilium-gateway-"+gateway.Name)
}

// runGateways is Cilium's operator, which makes a Service for each Gateway of its class, and deletes those of
// the rest. It ends with its class, as the real one may before it has seen the class go.
func (c *Cluster) runGateways() {
	if c.Objects[gatewayClass("cilium").String()] == nil {
		return
	}
	for _, l := range c.abandonedServices() {
		c.collect(l.Object)
		c.changed.Notify()
	}
	for _, o := range c.Objects {
		if o.Gateway == nil || o.Gateway.GatewayClassName != "cilium" {
			continue
		}
		want := service{Object: serviceOfGateway(o.Object), Balanced: true, Annotations: map[string]string{}}
		have := c.Services[want.Object.String()]
		if have != nil {
			maps.Copy(want.Annotations, have.Annotations)
		}
		maps.Copy(want.Annotations, o.Gateway.Infrastructure.Annotations)
		for _, l := range o.Gateway.Listeners {
			want.Ports = append(want.Ports, l.Port)
		}
		slices.Sort(want.Ports)
		want.Ports = slices.Compact(want.Ports)
		if have == nil || !have.Deleted && (!maps.Equal(have.Annotations, want.Annotations) || !slices.Equal(have.Ports, want.Ports)) {
			c.setService(want)
			c.changed.Notify()
		}
	}
}

// gatewayServices returns the Services that go with one of Cilium's Gateways, or with its class.
func (c *Cluster) gatewayServices(deleted kube.Object) (services []kube.Object) {
	for _, o := range c.Objects {
		if o.Gateway != nil && (o.Object == deleted || o.Gateway.GatewayClassName == "cilium" && deleted == gatewayClass("cilium")) {
			services = append(services, serviceOfGateway(o.Object))
		}
	}
	return services
}

func (c *Cluster) healthOfGateway(o *stored) kube.Gateway {
	gateway := kube.Gateway{Object: o.Object, Class: o.Gateway.GatewayClassName}
	class := c.Objects[gatewayClass(gateway.Class).String()]
	gateway.Seen = class != nil
	for _, l := range o.Gateway.Listeners {
		if gateway.Seen && class.EntryPoints != nil && !slices.Contains(class.EntryPoints, l.Port) {
			gateway.Faults = append(gateway.Faults, fmt.Sprintf("listener %s: PortUnavailable: no matching entryPoint for port %d", l.Name, l.Port))
		}
	}
	return gateway
}

func (c *Cluster) servedByCilium(o *stored) bool {
	return o != nil && o.Gateway != nil && o.Gateway.GatewayClassName == "cilium" && c.Objects[gatewayClass("cilium").String()] != nil
}

// reclassLosses returns what is lost as the documents take Gateways from Cilium.
func (c *Cluster) reclassLosses(documents []document) (losses []kube.Loss) {
	for _, d := range documents {
		if c.servedByCilium(c.Objects[d.object().String()]) && d.spec.GatewayClassName != "cilium" {
			for _, l := range c.lossesOf(nil, []kube.Object{serviceOfGateway(d.object())}) {
				l.Cause = d.object()
				losses = append(losses, l)
			}
		}
	}
	return losses
}

func (c *Cluster) abandonedServices() []kube.Loss {
	var services []kube.Object
	for _, o := range c.Objects {
		if o.Gateway != nil && !c.servedByCilium(o) {
			services = append(services, serviceOfGateway(o.Object))
		}
	}
	slices.SortFunc(services, func(a, b kube.Object) int { return cmp.Compare(a.String(), b.String()) })
	return c.lossesOf(services, nil)
}

// AbandonedServices implements kube.Losses.
func (client *Client) AbandonedServices(ctx context.Context) ([]kube.Loss, error) {
	return get(ctx, client, func(c *Cluster) ([]kube.Loss, error) { return c.abandonedServices(), nil })
}

// DeleteAbandonedServices implements kube.Manifests.
func (client *Client) DeleteAbandonedServices(ctx context.Context, approval kube.Approval) error {
	return client.do(ctx, func(c *Cluster) error {
		losses := c.abandonedServices()
		if err := approval.Check(losses); err != nil {
			return err
		}
		for _, l := range losses {
			c.deleteObject(l.Object)
		}
		return nil
	})
}
