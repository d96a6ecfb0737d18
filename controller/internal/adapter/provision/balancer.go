package provision

import (
	"context"
	"fmt"
	"maps"
	"net"
	"slices"
	"strconv"
	"strings"
	"time"

	"github.com/hetznercloud/hcloud-go/v2/hcloud"

	"github.com/hkctl/hkctl/controller/internal/adapter/hetznerapi"
	"github.com/hkctl/hkctl/controller/internal/model/firewall"
	"github.com/hkctl/hkctl/controller/internal/model/hetznerdata"
	"github.com/hkctl/hkctl/controller/internal/model/loss"
	"github.com/hkctl/hkctl/controller/internal/model/spec"
	hkctlv1 "github.com/hkctl/hkctl/proto/hkctl/v1"
)

// Health checks that take a dead control plane out within about ten seconds.
const (
	checkInterval = 3 * time.Second
	checkTimeout  = 2 * time.Second
	checkRetries  = 2
)

func isAPIBalancer(b *hcloud.LoadBalancer) bool {
	return b.Labels[hetznerdata.LabelRole] == hetznerdata.RoleAPI
}

func listBalancers(ctx context.Context, client *hetznerapi.Client, selector string) ([]*hcloud.LoadBalancer, error) {
	balancers, err := client.API.LoadBalancer.AllWithOpts(ctx, hcloud.LoadBalancerListOpts{ListOpts: hetznerapi.Labelled(selector)})
	return balancers, hetznerapi.Explain(err, "list load balancers")
}

func (p *pass) ensureBalancer(ctx context.Context, listed []*hcloud.LoadBalancer, network *hcloud.Network) (*hkctlv1.LoadBalancer, error) {
	if !p.cluster.API.LoadBalancer.Enabled {
		return nil, nil
	}
	var balancer *hcloud.LoadBalancer
	if i := slices.IndexFunc(listed, isAPIBalancer); i >= 0 {
		balancer = listed[i]
	}
	name := hetznerdata.APIBalancerName(p.cluster.Name)
	err := p.run("load-balancer", name, step{balancer == nil, "create it", func() (err error) {
		balancer, err = p.createBalancer(ctx, name)
		return err
	}})
	if err != nil || balancer == nil || p.bareBalancer {
		return nil, err
	}
	steps := p.balancerSteps(ctx, balancer, network)
	if err := p.run("load-balancer", name, steps...); err != nil || p.dry {
		return nil, err
	}
	if slices.ContainsFunc(steps, func(s step) bool { return s.needed }) {
		if balancer, _, err = p.api.LoadBalancer.GetByID(ctx, balancer.ID); err != nil || balancer == nil {
			return nil, hetznerapi.Explain(orMissing(err), "read load balancer %q", name)
		}
	}
	result := &hkctlv1.LoadBalancer{Id: balancer.ID}
	if balancer.PublicNet.Enabled {
		result.PublicIpv4, result.PublicIpv6 = hetznerapi.Address(balancer.PublicNet.IPv4.IP), hetznerapi.Address(balancer.PublicNet.IPv6.IP)
	}
	if i := attachment(balancer, network); i >= 0 {
		result.PrivateIp = hetznerapi.Address(balancer.PrivateNet[i].IP)
	}
	return result, nil
}

// MendAPIBalancer makes the API's load balancer, for hkctl when no controller can be reached without it.
func MendAPIBalancer(ctx context.Context, client *hetznerapi.Client, cluster *spec.Cluster, clusterID string) error {
	p := newPass(client, cluster, clusterID)
	network, err := p.findNetwork(ctx)
	if err == nil {
		_, err = p.ensureBalancer(ctx, nil, network) // A create adopts one that exists after all.
	}
	return err
}

// MendAPIForwarding makes the API's load balancer lead to the control planes again, for hkctl when no controller
// can be reached without it. It changes nothing unless confirm, which is told the changes, returns nil.
func MendAPIForwarding(ctx context.Context, client *hetznerapi.Client, cluster *spec.Cluster, clusterID string, confirm func(changes string) error) (mended bool, err error) {
	p := newPass(client, cluster, clusterID)
	network, err := p.findNetwork(ctx)
	if err != nil {
		return false, err
	}
	listed, err := listBalancers(ctx, client, hetznerdata.Selector(clusterID))
	i := slices.IndexFunc(listed, isAPIBalancer)
	if err != nil || i < 0 {
		return false, err
	}
	steps := p.trafficSteps(ctx, listed[i], network)
	changes := neededOf(steps)
	if len(changes) == 0 {
		return false, nil
	}
	if err := confirm(strings.Join(changes, "; ")); err != nil {
		return false, err
	}
	return true, p.run("load-balancer", listed[i].Name, steps...)
}

// orMissing makes an error of the nil that the SDK returns for a missing resource.
func orMissing(err error) error {
	if err != nil {
		return err
	}
	return hcloud.Error{Code: hcloud.ErrorCodeNotFound, Message: "not found"}
}

func attachment(balancer *hcloud.LoadBalancer, network *hcloud.Network) int {
	return slices.IndexFunc(balancer.PrivateNet, func(n hcloud.LoadBalancerPrivateNet) bool { return network != nil && n.Network.ID == network.ID })
}

// createBalancer makes a bare one. The steps that mend an old one then set it up, so there is one way to do so.
func (p *pass) createBalancer(ctx context.Context, name string) (*hcloud.LoadBalancer, error) {
	want := p.cluster.API.LoadBalancer
	var action *hcloud.Action
	balancer, err := creation[hcloud.LoadBalancer]{
		kind: "load balancer", name: name, byName: p.api.LoadBalancer.GetByName,
		labels: func(b *hcloud.LoadBalancer) map[string]string { return b.Labels },
		create: func() (*hcloud.LoadBalancer, error) {
			result, _, err := p.api.LoadBalancer.Create(ctx, hcloud.LoadBalancerCreateOpts{
				Name: name, LoadBalancerType: &hcloud.LoadBalancerType{Name: want.Type}, Location: &hcloud.Location{Name: want.Location},
				Labels: p.labels(map[string]string{hetznerdata.LabelRole: hetznerdata.RoleAPI}),
			})
			action = result.Action
			return result.LoadBalancer, err
		},
	}.run(ctx, p.id)
	if err != nil {
		return nil, err
	}
	return balancer, p.client.Wait(ctx, action)
}

func (p *pass) balancerSteps(ctx context.Context, b *hcloud.LoadBalancer, network *hcloud.Network) []step {
	return slices.Concat([]step{p.typeStep(ctx, b, p.cluster.API.LoadBalancer.Type)}, p.trafficSteps(ctx, b, network), p.ownershipSteps(ctx, b, maps.Clone(b.Labels)))
}

// trafficSteps decide what the API's load balancer carries, from where and to where.
func (p *pass) trafficSteps(ctx context.Context, b *hcloud.LoadBalancer, network *hcloud.Network) []step {
	want, api, finish := p.cluster.API.LoadBalancer, &p.api.LoadBalancer, p.client.Finish(ctx)
	selector := hetznerdata.Selector(p.id) + "," + hetznerdata.LabelRole + "=" + hetznerdata.RoleControlPlane
	targeted := slices.ContainsFunc(b.Targets, func(t hcloud.LoadBalancerTarget) bool {
		return t.LabelSelector != nil && t.LabelSelector.Selector == selector
	})
	// Services change between the two switches, so that a port that is to be private is never public.
	return slices.Concat([]step{
		{network != nil && attachment(b, network) < 0, "attach it to the network", func() error {
			return inChosenSubnet(p.cluster, network, func(subnet *net.IPNet) error {
				return finish(api.AttachToNetwork(ctx, b, hcloud.LoadBalancerAttachToNetworkOpts{Network: network, IPRange: subnet}))
			})
		}},
		{!want.Public.On() && b.PublicNet.Enabled, "switch its public addresses off", func() error { return finish(api.DisablePublicInterface(ctx, b)) }},
	}, p.serviceSteps(ctx, b), []step{
		{want.Public.On() && !b.PublicNet.Enabled, "switch its public addresses on", func() error { return finish(api.EnablePublicInterface(ctx, b)) }},
		{!targeted, "target the control planes", func() error {
			return finish(api.AddLabelSelectorTarget(ctx, b, hcloud.LoadBalancerAddLabelSelectorTargetOpts{Selector: selector, UsePrivateIP: new(network != nil)}))
		}},
	})
}

// ownershipSteps give a load balancer its labels and its protection.
func (p *pass) ownershipSteps(ctx context.Context, b *hcloud.LoadBalancer, labels map[string]string) []step {
	// One that is about to go gets no protection.
	wanted := p.cluster.DeleteProtection.LoadBalancers && (b.Protection.Delete || !p.approval.Allows(loss.LoadBalancer(b.ID)))
	return p.protectionSteps(protectable{
		Resource: balancerOf(b).Resource, of: loss.OfLoadBalancer,
		protect: func(on bool) error {
			return p.client.Finish(ctx)(p.api.LoadBalancer.ChangeProtection(ctx, b, hcloud.LoadBalancerChangeProtectionOpts{Delete: &on}))
		},
		setLabels: func(labels map[string]string) error {
			_, _, err := p.api.LoadBalancer.Update(ctx, b, hcloud.LoadBalancerUpdateOpts{Labels: labels})
			return err
		},
	}, wanted, labels)
}

func (p *pass) serviceSteps(ctx context.Context, b *hcloud.LoadBalancer) []step {
	ports := firewall.BalancerPorts(p.cluster)
	const tcp = hcloud.LoadBalancerServiceProtocolTCP
	var steps []step
	var working []int
	for _, service := range b.Services {
		port := service.ListenPort
		right := slices.Contains(ports, port) && service.DestinationPort == port && service.Protocol == tcp && !service.Proxyprotocol
		if right {
			working = append(working, port)
		}
		steps = append(steps, step{!right, fmt.Sprintf("remove its service from port %d to %d", port, service.DestinationPort), func() error {
			return p.client.Finish(ctx)(p.api.LoadBalancer.DeleteService(ctx, b, port))
		}})
	}
	for _, port := range ports {
		steps = append(steps, step{!slices.Contains(working, port), "forward port " + strconv.Itoa(port), func() error {
			return p.client.Finish(ctx)(p.api.LoadBalancer.AddService(ctx, b, hcloud.LoadBalancerAddServiceOpts{
				Protocol: tcp, ListenPort: &port, DestinationPort: &port, Proxyprotocol: new(false),
				HealthCheck: &hcloud.LoadBalancerAddServiceOptsHealthCheck{
					Protocol: tcp, Port: &port, Interval: new(checkInterval), Timeout: new(checkTimeout), Retries: new(checkRetries),
				},
			}))
		}})
	}
	return steps
}

func (p *pass) typeStep(ctx context.Context, b *hcloud.LoadBalancer, want string) step {
	return step{b.LoadBalancerType.Name != want, "change its type to " + want, func() error {
		options := hcloud.LoadBalancerChangeTypeOpts{LoadBalancerType: &hcloud.LoadBalancerType{Name: want}}
		return p.client.Finish(ctx)(p.api.LoadBalancer.ChangeType(ctx, b, options))
	}}
}
