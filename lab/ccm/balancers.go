package ccm

import (
	"cmp"
	"context"
	"errors"
	"fmt"
	"maps"
	"slices"
	"strconv"
	"strings"

	"github.com/hetznercloud/hcloud-go/v2/hcloud"

	"github.com/hkctl/hkctl/lab/k3s/kube"
)

const (
	// ServiceLabel is the only mark that the CCM puts on a load balancer.
	ServiceLabel = "hcloud-ccm/service-uid"

	annotationPrefix = "load-balancer.hetzner.cloud/"
	balancerPrefix   = "HCLOUD_LOAD_BALANCERS_"
)

// BalancersEnabled reports whether the CCM serves Services at all.
func (c *Cloud) BalancersEnabled() bool { return c.enabled(balancerPrefix + "ENABLED") }

// option returns a Service's annotation, or else the variable of the same name.
func (c *Cloud) option(service kube.Service, name string) string {
	variable := strings.ToUpper(strings.ReplaceAll(name, "-", "_"))
	if name == "ipv6-disabled" {
		variable = "DISABLE_IPV6"
	}
	return cmp.Or(service.Meta.Annotations[annotationPrefix+name], c.getenv(balancerPrefix+variable))
}

func (c *Cloud) switchedOn(service kube.Service, name string) bool {
	on, _ := strconv.ParseBool(c.option(service, name)) // Unset is off.
	return on
}

// EnsureBalancer makes a Service's load balancer lead to the servers with those
// provider IDs, and returns the addresses to publish.
func (c *Cloud) EnsureBalancer(ctx context.Context, service kube.Service, providerIDs []string) ([]kube.Ingress, error) {
	lb, err := c.ownBalancer(ctx, service)
	if err == nil && lb == nil {
		lb, err = c.adoptOrCreate(ctx, service)
	}
	if err == nil && c.network != nil && len(lb.PrivateNet) == 0 {
		err = c.await(ctx)(c.client.LoadBalancer.AttachToNetwork(ctx, lb, hcloud.LoadBalancerAttachToNetworkOpts{Network: c.network}))
	}
	if err == nil {
		err = c.syncPorts(ctx, lb, service)
	}
	if err == nil {
		err = c.syncTargets(ctx, lb, providerIDs, c.switchedOn(service, "use-private-ip"))
	}
	if err == nil {
		lb, _, err = c.client.LoadBalancer.GetByID(ctx, lb.ID)
	}
	if err != nil || lb == nil {
		return nil, fmt.Errorf("hcloud/loadBalancers.EnsureLoadBalancer: %w", cmp.Or(err, errors.New("not found")))
	}
	return c.ingress(lb, service), nil
}

// DeleteBalancer removes a Service's load balancer, unless it is protected.
func (c *Cloud) DeleteBalancer(ctx context.Context, service kube.Service) error {
	lb, err := c.ownBalancer(ctx, service)
	if lb != nil && !lb.Protection.Delete {
		_, _, err = c.client.LoadBalancer.DeleteWithResult(ctx, lb)
	}
	return err
}

func (c *Cloud) ownBalancer(ctx context.Context, service kube.Service) (*hcloud.LoadBalancer, error) {
	found, _, err := c.client.LoadBalancer.List(ctx, hcloud.LoadBalancerListOpts{
		ListOpts: hcloud.ListOpts{LabelSelector: ServiceLabel + "=" + service.Meta.UID},
	})
	if len(found) == 0 {
		return nil, err
	}
	return found[0], nil
}

// adoptOrCreate takes over any load balancer of the wanted name, as the real CCM does.
func (c *Cloud) adoptOrCreate(ctx context.Context, service kube.Service) (*hcloud.LoadBalancer, error) {
	generated := "a" + strings.ReplaceAll(service.Meta.UID, "-", "")
	name := cmp.Or(c.option(service, "name"), generated[:min(32, len(generated))])
	labels := map[string]string{ServiceLabel: service.Meta.UID}
	lb, _, err := c.client.LoadBalancer.GetByName(ctx, name)
	if err != nil {
		return nil, err
	}
	if lb != nil {
		maps.Copy(labels, lb.Labels) // In the real CCM too, an earlier Service's UID wins.
		lb, _, err = c.client.LoadBalancer.Update(ctx, lb, hcloud.LoadBalancerUpdateOpts{Labels: labels})
		return lb, err
	}
	options := hcloud.LoadBalancerCreateOpts{
		Name: name, Labels: labels,
		LoadBalancerType: &hcloud.LoadBalancerType{Name: cmp.Or(c.option(service, "type"), "lb11")},
		Algorithm:        &hcloud.LoadBalancerAlgorithm{Type: hcloud.LoadBalancerAlgorithmType(cmp.Or(c.option(service, "algorithm-type"), "round_robin"))},
	}
	if c.switchedOn(service, "disable-public-network") {
		options.PublicInterface, options.Network = new(false), c.network
	}
	switch location, zone := c.option(service, "location"), c.option(service, "network-zone"); {
	case location != "":
		options.Location = &hcloud.Location{Name: location}
	case zone != "":
		options.NetworkZone = hcloud.NetworkZone(zone)
	default:
		return nil, fmt.Errorf("hcops/LoadBalancerOps.Create: neither %slocation nor %[1]snetwork-zone set", annotationPrefix)
	}
	created, _, err := c.client.LoadBalancer.Create(ctx, options)
	if err := c.await(ctx)(created.Action, nil, err); err != nil {
		return nil, fmt.Errorf("hcops/LoadBalancerOps.Create: %w", err)
	}
	if lb, _, err = c.client.LoadBalancer.GetByID(ctx, created.LoadBalancer.ID); lb == nil {
		return created.LoadBalancer, err
	}
	return lb, nil
}

func (c *Cloud) syncPorts(ctx context.Context, lb *hcloud.LoadBalancer, service kube.Service) error {
	proxied := c.switchedOn(service, "uses-proxyprotocol")
	missing := slices.DeleteFunc(slices.Clone(service.Spec.Ports), func(p kube.Port) bool { return p.Protocol != "TCP" })
	for _, have := range lb.Services {
		i := slices.Index(missing, kube.Port{Protocol: "TCP", Port: have.ListenPort, NodePort: have.DestinationPort})
		if i >= 0 && have.Proxyprotocol == proxied {
			missing = slices.Delete(missing, i, i+1)
		} else if err := c.await(ctx)(c.client.LoadBalancer.DeleteService(ctx, lb, have.ListenPort)); err != nil {
			return err
		}
	}
	for _, port := range missing {
		if err := c.await(ctx)(c.client.LoadBalancer.AddService(ctx, lb, hcloud.LoadBalancerAddServiceOpts{
			Protocol: hcloud.LoadBalancerServiceProtocolTCP, ListenPort: &port.Port, DestinationPort: &port.NodePort, Proxyprotocol: &proxied,
		})); err != nil {
			return err
		}
	}
	return nil
}

func (c *Cloud) syncTargets(ctx context.Context, lb *hcloud.LoadBalancer, providerIDs []string, private bool) error {
	if private && c.network == nil {
		return errors.New("hcops/LoadBalancerOps.ReconcileHCLBTargets: use private ip: missing network id")
	}
	var missing []int64
	for _, providerID := range providerIDs {
		if id, err := serverID(providerID); err == nil {
			missing = append(missing, id)
		}
	}
	room := lb.LoadBalancerType.MaxTargets
	for _, target := range lb.Targets {
		if target.Type != hcloud.LoadBalancerTargetTypeServer {
			continue
		}
		if i := slices.Index(missing, target.Server.Server.ID); i >= 0 && target.UsePrivateIP == private {
			missing = slices.Delete(missing, i, i+1)
			room--
		} else if err := c.await(ctx)(c.client.LoadBalancer.RemoveServerTarget(ctx, lb, target.Server.Server)); err != nil {
			return err
		}
	}
	// Servers beyond the type's limit are left out, and that is no error.
	for _, id := range missing[:max(0, min(room, len(missing)))] {
		if err := c.await(ctx)(c.client.LoadBalancer.AddServerTarget(ctx, lb, hcloud.LoadBalancerAddServerTargetOpts{
			Server: &hcloud.Server{ID: id}, UsePrivateIP: &private,
		})); err != nil {
			return err
		}
	}
	return nil
}

func (c *Cloud) ingress(lb *hcloud.LoadBalancer, service kube.Service) []kube.Ingress {
	if hostname := c.option(service, "hostname"); hostname != "" {
		return []kube.Ingress{{Hostname: hostname}}
	}
	var addresses []kube.Ingress
	if public := lb.PublicNet; public.Enabled {
		addresses = append(addresses, kube.Ingress{IP: public.IPv4.IP.String()})
		if public.IPv6.IP != nil && !c.switchedOn(service, "ipv6-disabled") {
			addresses = append(addresses, kube.Ingress{IP: public.IPv6.IP.String()})
		}
	}
	for _, private := range lb.PrivateNet {
		if !c.switchedOn(service, "disable-private-ingress") {
			addresses = append(addresses, kube.Ingress{IP: private.IP.String()})
		}
	}
	return addresses
}
