package ccm

import (
	"cmp"
	"context"
	"errors"
	"fmt"
	"maps"
	"net"
	"slices"
	"strconv"
	"strings"

	"github.com/hetznercloud/hcloud-go/v2/hcloud"
	corev1 "k8s.io/api/core/v1"
	cloudprovider "k8s.io/cloud-provider"
)

const (
	// ServiceLabel is the only mark that the CCM puts on a load balancer.
	ServiceLabel = "hcloud-ccm/service-uid"

	annotationPrefix = "load-balancer.hetzner.cloud/"
	balancerPrefix   = "HCLOUD_LOAD_BALANCERS_"
)

// balancers answers the service controller.
type balancers struct{ *Cloud }

// option returns a Service's annotation, or else the variable of the same name.
func (c balancers) option(service *corev1.Service, name string) string {
	variable := strings.ToUpper(strings.ReplaceAll(name, "-", "_"))
	if name == "ipv6-disabled" {
		variable = "DISABLE_IPV6"
	}
	return cmp.Or(service.Annotations[annotationPrefix+name], c.getenv(balancerPrefix+variable))
}

func (c balancers) switchedOn(service *corev1.Service, name string) bool {
	on, _ := strconv.ParseBool(c.option(service, name)) // Unset is off.
	return on
}

func (c balancers) GetLoadBalancerName(_ context.Context, _ string, service *corev1.Service) string {
	return cmp.Or(service.Annotations[annotationPrefix+"name"], cloudprovider.DefaultLoadBalancerName(service))
}

func (c balancers) GetLoadBalancer(_ context.Context, _ string, service *corev1.Service) (*corev1.LoadBalancerStatus, bool, error) {
	lb, err := c.ownBalancer(c.life, service)
	if lb == nil {
		return nil, false, err
	}
	return c.status(lb, service), true, nil
}

func (c balancers) EnsureLoadBalancer(ctx context.Context, _ string, service *corev1.Service, nodes []*corev1.Node) (*corev1.LoadBalancerStatus, error) {
	lb, err := c.ownOrNamesake(ctx, service)
	if err == nil && lb == nil {
		lb, err = c.create(ctx, service)
	}
	if err == nil {
		lb, err = c.sync(ctx, lb, service, nodes)
	}
	if err == nil {
		lb, err = c.reload(ctx, lb)
	}
	if err != nil {
		return nil, fmt.Errorf("hcloud/loadBalancers.EnsureLoadBalancer: %w", err)
	}
	return c.status(lb, service), nil
}

func (c balancers) UpdateLoadBalancer(_ context.Context, _ string, service *corev1.Service, nodes []*corev1.Node) error {
	lb, err := c.ownOrNamesake(c.life, service)
	if lb != nil {
		_, err = c.sync(c.life, lb, service, nodes)
	}
	return err
}

func (c balancers) EnsureLoadBalancerDeleted(ctx context.Context, _ string, service *corev1.Service) error {
	lb, err := c.ownBalancer(ctx, service)
	if lb != nil && !lb.Protection.Delete {
		_, _, err = c.client.LoadBalancer.DeleteWithResult(ctx, lb)
	}
	return err
}

func (c balancers) ownBalancer(ctx context.Context, service *corev1.Service) (*hcloud.LoadBalancer, error) {
	found, _, err := c.client.LoadBalancer.List(ctx, hcloud.LoadBalancerListOpts{
		ListOpts: hcloud.ListOpts{LabelSelector: ServiceLabel + "=" + string(service.UID)},
	})
	if len(found) == 0 {
		return nil, err
	}
	return found[0], nil
}

// ownOrNamesake takes over any load balancer of the wanted name, as the real CCM does.
func (c balancers) ownOrNamesake(ctx context.Context, service *corev1.Service) (*hcloud.LoadBalancer, error) {
	lb, err := c.ownBalancer(ctx, service)
	if err == nil && lb == nil {
		lb, _, err = c.client.LoadBalancer.GetByName(ctx, c.GetLoadBalancerName(ctx, "", service))
	}
	return lb, err
}

func (c balancers) reload(ctx context.Context, lb *hcloud.LoadBalancer) (*hcloud.LoadBalancer, error) {
	lb, _, err := c.client.LoadBalancer.GetByID(ctx, lb.ID)
	if lb == nil {
		return nil, cmp.Or(err, errors.New("not found"))
	}
	return lb, nil
}

func (c balancers) create(ctx context.Context, service *corev1.Service) (*hcloud.LoadBalancer, error) {
	options := hcloud.LoadBalancerCreateOpts{
		Name: c.GetLoadBalancerName(ctx, "", service), Labels: map[string]string{ServiceLabel: string(service.UID)},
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
	return c.reload(ctx, created.LoadBalancer)
}

func (c balancers) sync(ctx context.Context, lb *hcloud.LoadBalancer, service *corev1.Service, nodes []*corev1.Node) (*hcloud.LoadBalancer, error) {
	lb, err := c.syncSettings(ctx, lb, service)
	if err == nil {
		err = c.syncPorts(ctx, lb, service)
	}
	if err == nil {
		err = c.syncTargets(ctx, lb, nodes, c.switchedOn(service, "use-private-ip"))
	}
	return lb, err
}

// syncSettings returns the load balancer as it is afterwards.
func (c balancers) syncSettings(ctx context.Context, lb *hcloud.LoadBalancer, service *corev1.Service) (_ *hcloud.LoadBalancer, err error) {
	api, changed := &c.client.LoadBalancer, false
	name := cmp.Or(service.Annotations[annotationPrefix+"name"], lb.Name)
	var labels map[string]string // A new name alone sends none.
	if lb.Labels[ServiceLabel] != string(service.UID) {
		labels = map[string]string{ServiceLabel: string(service.UID)}
		maps.Copy(labels, lb.Labels) // In the real CCM too, up to 1.35, an earlier Service's UID wins.
	}
	if labels != nil || lb.Name != name {
		_, _, err = api.Update(ctx, lb, hcloud.LoadBalancerUpdateOpts{Name: name, Labels: labels})
		changed = true
	}
	if kind := c.option(service, "type"); err == nil && kind != "" && kind != lb.LoadBalancerType.Name {
		err = c.await(ctx)(api.ChangeType(ctx, lb, hcloud.LoadBalancerChangeTypeOpts{LoadBalancerType: &hcloud.LoadBalancerType{Name: kind}}))
		changed = true
	}
	if err == nil && c.network != nil && len(lb.PrivateNet) == 0 {
		if _, err = c.currentNetwork(ctx); err == nil {
			err = c.await(ctx)(api.AttachToNetwork(ctx, lb, hcloud.LoadBalancerAttachToNetworkOpts{Network: c.network}))
		}
		changed = true
	}
	if c.option(service, "disable-public-network") != "" && err == nil && c.switchedOn(service, "disable-public-network") == lb.PublicNet.Enabled {
		toggle := api.EnablePublicInterface
		if lb.PublicNet.Enabled {
			toggle = api.DisablePublicInterface
		}
		err, changed = c.await(ctx)(toggle(ctx, lb)), true
	}
	if err != nil || !changed {
		return lb, err
	}
	return c.reload(ctx, lb)
}

// syncPorts writes every port every time, as the real CCM does.
func (c balancers) syncPorts(ctx context.Context, lb *hcloud.LoadBalancer, service *corev1.Service) (err error) {
	api, proxied := &c.client.LoadBalancer, c.switchedOn(service, "uses-proxyprotocol")
	stale := map[int]bool{}
	for _, have := range lb.Services {
		stale[have.ListenPort] = true
	}
	for _, port := range service.Spec.Ports {
		listen, destination := int(port.Port), int(port.NodePort)
		switch {
		case port.Protocol != corev1.ProtocolTCP:
			continue
		case stale[listen]:
			err = c.await(ctx)(api.UpdateService(ctx, lb, listen, hcloud.LoadBalancerUpdateServiceOpts{
				Protocol: hcloud.LoadBalancerServiceProtocolTCP, DestinationPort: &destination, Proxyprotocol: &proxied,
				HealthCheck: &hcloud.LoadBalancerUpdateServiceOptsHealthCheck{Protocol: hcloud.LoadBalancerServiceProtocolTCP, Port: &destination},
			}))
		default:
			err = c.await(ctx)(api.AddService(ctx, lb, hcloud.LoadBalancerAddServiceOpts{
				Protocol: hcloud.LoadBalancerServiceProtocolTCP, ListenPort: &listen, DestinationPort: &destination, Proxyprotocol: &proxied,
			}))
		}
		if err != nil {
			return err
		}
		delete(stale, listen)
	}
	for listen := range stale {
		if err := c.await(ctx)(api.DeleteService(ctx, lb, listen)); err != nil {
			return err
		}
	}
	return nil
}

func (c balancers) syncTargets(ctx context.Context, lb *hcloud.LoadBalancer, nodes []*corev1.Node, private bool) error {
	if private && c.network == nil {
		return errors.New("hcops/LoadBalancerOps.ReconcileHCLBTargets: use private ip: missing network id")
	}
	var missing []int64
	for _, node := range nodes {
		if id, err := serverID(node.Spec.ProviderID); err == nil {
			missing = append(missing, id)
		}
	}
	dedicated, err := c.robotTargets(nodes, private)
	if err != nil {
		return err
	}
	missingIPs, err := c.dropIPTargets(ctx, lb, dedicated)
	if err != nil {
		return err
	}
	room := lb.LoadBalancerType.MaxTargets - len(dedicated) + len(missingIPs)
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
	for _, ip := range missingIPs[:max(0, min(room-len(missing), len(missingIPs)))] {
		if err := c.await(ctx)(c.client.LoadBalancer.AddIPTarget(ctx, lb, hcloud.LoadBalancerAddIPTargetOpts{IP: net.ParseIP(ip)})); err != nil {
			return err
		}
	}
	return nil
}

func (c balancers) status(lb *hcloud.LoadBalancer, service *corev1.Service) *corev1.LoadBalancerStatus {
	if hostname := c.option(service, "hostname"); hostname != "" {
		return &corev1.LoadBalancerStatus{Ingress: []corev1.LoadBalancerIngress{{Hostname: hostname}}}
	}
	mode := corev1.LoadBalancerIPModeVIP
	if c.switchedOn(service, "uses-proxyprotocol") {
		mode = corev1.LoadBalancerIPModeProxy
	}
	var status corev1.LoadBalancerStatus
	publish := func(ip net.IP) {
		status.Ingress = append(status.Ingress, corev1.LoadBalancerIngress{IP: ip.String(), IPMode: &mode})
	}
	if public := lb.PublicNet; public.Enabled {
		publish(public.IPv4.IP)
		if public.IPv6.IP != nil && !c.switchedOn(service, "ipv6-disabled") {
			publish(public.IPv6.IP)
		}
	}
	for _, private := range lb.PrivateNet {
		if !c.switchedOn(service, "disable-private-ingress") {
			publish(private.IP)
		}
	}
	return &status
}
