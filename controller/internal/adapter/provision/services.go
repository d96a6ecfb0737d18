package provision

import (
	"cmp"
	"context"
	"maps"
	"slices"
	"strconv"

	"github.com/hetznercloud/hcloud-go/v2/hcloud"

	"github.com/hkctl/hkctl/controller/internal/adapter/hetznerapi"
	"github.com/hkctl/hkctl/controller/internal/model/hetznerdata"
	"github.com/hkctl/hkctl/controller/internal/model/loss"
	"github.com/hkctl/hkctl/controller/internal/model/spec"
	hkctlv1 "github.com/hkctl/hkctl/proto/hkctl/v1"
)

// claimBalancer puts the cluster's ID on a load balancer that the CCM made, so that
// destroy finds it in a dead cluster. The CCM keeps labels that it does not know.
func (p *pass) claimBalancer(ctx context.Context, balancer *hcloud.LoadBalancer) error {
	return p.run("load balancer", balancer.Name, step{balancer.Labels[hetznerdata.LabelCluster] == "", "set its labels", func() error {
		balancer.Labels = p.labels(balancer.Labels)
		_, _, err := p.api.LoadBalancer.Update(ctx, balancer, hcloud.LoadBalancerUpdateOpts{Labels: balancer.Labels})
		return err
	}})
}

// ClaimBalancers labels, with one listing, the load balancers that the CCM has made for Services that have no address yet.
// With no private network, it admits them to the firewall.
func ClaimBalancers(ctx context.Context, client *hetznerapi.Client, cluster *spec.Cluster, record *hkctlv1.Record, serviceUIDs []string) error {
	balancers, err := listBalancers(ctx, client, hetznerdata.LabelServiceUID+",!"+hetznerdata.LabelCluster)
	for _, balancer := range balancers {
		if err == nil && slices.Contains(serviceUIDs, balancer.Labels[hetznerdata.LabelServiceUID]) {
			_, err = newPass(client, cluster, record.GetClusterId()).targets(ctx, balancer, record)
		}
	}
	return err
}

// ServiceBalancers returns what the CCM deletes with a Service: one load balancer, or none.
func ServiceBalancers(ctx context.Context, client *hetznerapi.Client, serviceUID string) (found []hetznerdata.Balancer, err error) {
	balancers, err := listBalancers(ctx, client, hetznerdata.LabelServiceUID+"="+serviceUID)
	for _, balancer := range balancers {
		found = append(found, balancerOf(balancer))
	}
	return found, err
}

// Targets is the health of a load balancer's targets.
type Targets struct {
	// Missing is set if Hetzner has no such load balancer.
	Missing    bool
	BalancerID int64
	// Addresses are the load balancer's public ones, or else its private one.
	Addresses []string
	Healthy   int
	// Unhealthy names those that fail a check or have not passed one yet.
	Unhealthy []string
	// Repairs say what the CCM must do for it to carry its Service's traffic.
	Repairs []string
}

// ServiceTargets reads, with one request, the targets of the load balancer that
// the CCM made for a Service; there are none if it has made none. The first time,
// it also labels the load balancer and, with no private network, admits it to the firewall.
func ServiceTargets(ctx context.Context, client *hetznerapi.Client, cluster *spec.Cluster, record *hkctlv1.Record, serviceUID string) (Targets, error) {
	balancers, err := listBalancers(ctx, client, hetznerdata.LabelServiceUID+"="+serviceUID)
	if err != nil || len(balancers) == 0 {
		return Targets{}, err
	}
	return newPass(client, cluster, record.GetClusterId()).approving(loss.ApprovedIn(record)).targets(ctx, balancers[0], record)
}

// IngressTargets is ServiceTargets for an ingress controller's Service that has an address.
// When the CCM takes over the load balancer of an earlier Service by its name, it leaves that
// Service's UID on it, and would never delete it. So this puts the new UID there.
func IngressTargets(ctx context.Context, client *hetznerapi.Client, cluster *spec.Cluster, record *hkctlv1.Record, addon spec.AddonName, serviceUID string) (Targets, error) {
	p := newPass(client, cluster, record.GetClusterId()).approving(loss.ApprovedIn(record))
	balancers, err := listBalancers(ctx, client, hetznerdata.LabelServiceUID+"="+serviceUID)
	if err != nil {
		return Targets{}, err
	}
	balancer := first(balancers)
	if balancer == nil {
		name := hetznerdata.IngressBalancerName(cluster.Name, addon, p.id)
		if balancer, _, err = p.api.LoadBalancer.GetByName(ctx, name); err != nil || balancer == nil || !hetznerdata.Owned(balancer.Labels, p.id) {
			return Targets{Missing: err == nil}, hetznerapi.Explain(err, "look for load balancer %q", name)
		}
	}
	targets, err := p.targets(ctx, balancer, record)
	if err != nil || !hetznerdata.Owned(balancer.Labels, p.id) {
		return targets, err
	}
	targets.Repairs = p.ingressRepairs(balancer, addon)
	return targets, p.ensureIngressBalancer(ctx, balancer, addon, serviceUID)
}

// ensureIngressBalancer notes whose load balancer it is, since its name may be any, and protects it if the file says so.
func (p *pass) ensureIngressBalancer(ctx context.Context, balancer *hcloud.LoadBalancer, addon spec.AddonName, serviceUID string) error {
	labels := maps.Clone(balancer.Labels)
	if labels[hetznerdata.LabelIngress] = string(addon); serviceUID != "" {
		labels[hetznerdata.LabelServiceUID] = serviceUID
	}
	return p.run("load-balancer", balancer.Name, p.ownershipSteps(ctx, balancer, labels)...)
}

// ensureIngressType undoes a change of type that the CCM would otherwise undo at some later change of the Service, with no plan.
func (p *pass) ensureIngressType(ctx context.Context, b *hcloud.LoadBalancer, addon spec.AddonName) error {
	release, _ := p.ingressRelease(addon)
	if want := release.BalancerAnnotation("type"); want != "" {
		return p.run("load-balancer", b.Name, p.typeStep(ctx, b, want))
	}
	return nil
}

func (p *pass) targets(ctx context.Context, balancer *hcloud.LoadBalancer, record *hkctlv1.Record) (_ Targets, err error) {
	if balancer.Labels[hetznerdata.LabelCluster] == "" {
		if err = p.claimBalancer(ctx, balancer); err == nil && !p.cluster.Network.Private.On() {
			_, err = p.ensure(ctx)
		}
	}
	names, atAddress := map[int64]string{}, map[string]string{}
	for name, node := range record.GetNodes() {
		server := node.GetServer()
		names[server.GetId()], atAddress[server.GetPublicIpv4()], atAddress[server.GetPrivateIp()] = name, name, name
	}
	targets := Targets{BalancerID: balancer.ID, Addresses: []string{balancerOf(balancer).Address}}
	if ipv6 := hetznerapi.Address(balancer.PublicNet.IPv6.IP); balancer.PublicNet.Enabled && ipv6 != "" && p.cluster.Ingress.LoadBalancer.IPv6.On() {
		targets.Addresses = append(targets.Addresses, ipv6)
	}
	for _, target := range balancer.Targets {
		var name string
		switch {
		case target.Server != nil:
			name = cmp.Or(names[target.Server.Server.ID], "server "+strconv.FormatInt(target.Server.Server.ID, 10))
		case target.IP != nil:
			name = cmp.Or(atAddress[target.IP.IP], target.IP.IP)
		default:
			continue
		}
		failing := func(h hcloud.LoadBalancerTargetHealthStatus) bool {
			return h.Status != hcloud.LoadBalancerTargetHealthStatusStatusHealthy
		}
		if len(target.HealthStatus) == 0 || slices.ContainsFunc(target.HealthStatus, failing) {
			targets.Unhealthy = append(targets.Unhealthy, name)
		} else {
			targets.Healthy++
		}
	}
	return targets, err
}
