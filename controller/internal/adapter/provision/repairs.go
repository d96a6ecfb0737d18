package provision

import (
	"context"
	"slices"
	"strconv"

	"github.com/hetznercloud/hcloud-go/v2/hcloud"

	"github.com/hkctl/hkctl/controller/internal/adapter/hetznerapi"
	"github.com/hkctl/hkctl/controller/internal/model/catalogue"
	"github.com/hkctl/hkctl/controller/internal/model/spec"
	hkctlv1 "github.com/hkctl/hkctl/proto/hkctl/v1"
)

// BalancerRepairs says what must be done for the API's or an ingress's load balancer to carry the traffic that the spec gives it. It makes no request.
func BalancerRepairs(ctx context.Context, client *hetznerapi.Client, cluster *spec.Cluster, record *hkctlv1.Record, b *hcloud.LoadBalancer) []string {
	p := newPass(client, cluster, record.GetClusterId())
	// Until the next apply, a restored spec may be older than what Hetzner has.
	if record.GetRestored() {
		return nil
	}
	if addon, isIngress := balancerOf(b).IngressOf(cluster.Name, p.id); isIngress {
		return p.ingressRepairs(b, addon)
	}
	if !isAPIBalancer(b) || !cluster.API.LoadBalancer.Enabled {
		return nil
	}
	var network *hcloud.Network
	if id := record.GetInfrastructure().GetNetworkId(); id != 0 {
		network = &hcloud.Network{ID: id}
	}
	return neededOf(p.trafficSteps(ctx, b, network))
}

func neededOf(steps []step) (details []string) {
	for _, s := range steps {
		if s.needed {
			details = append(details, s.detail)
		}
	}
	return details
}

// ingressRepairs are the CCM's to make. It looks at a load balancer only when its Service changes, which the add-on's workflow sees to.
func (p *pass) ingressRepairs(b *hcloud.LoadBalancer, addon spec.AddonName) []string {
	release, managed := p.ingressRelease(addon)
	if !managed || p.cluster.ServiceLB() {
		return nil
	}
	says := func(key string, value bool) bool { return release.BalancerAnnotation(key) == strconv.FormatBool(value) }
	withProxyProtocol := func(on bool) bool {
		return slices.ContainsFunc(b.Services, func(s hcloud.LoadBalancerService) bool { return s.Proxyprotocol == on })
	}
	steps := []step{
		{needed: says("use-private-ip", true) && len(b.PrivateNet) == 0, detail: "attach it to the network"},
		{needed: says("disable-public-network", true) && b.PublicNet.Enabled, detail: "switch its public addresses off"},
		{needed: says("disable-public-network", false) && !b.PublicNet.Enabled, detail: "switch its public addresses on"},
		{needed: says("uses-proxyprotocol", true) && withProxyProtocol(false), detail: "switch the PROXY protocol on"},
		{needed: says("uses-proxyprotocol", false) && withProxyProtocol(true), detail: "switch the PROXY protocol off"},
	}
	ports := catalogue.CertainPorts(p.cluster.Addons[addon])
	if release.Gateway != nil {
		ports = []int{80} // Any other comes with a listener of the user's.
	}
	for _, port := range ports {
		forwarded := slices.ContainsFunc(b.Services, func(s hcloud.LoadBalancerService) bool { return s.ListenPort == port })
		steps = append(steps, step{needed: !forwarded, detail: "forward port " + strconv.Itoa(port)})
	}
	return neededOf(steps)
}

// ingressRelease returns an ingress controller's release, if hkctl manages it.
func (p *pass) ingressRelease(addon spec.AddonName) (catalogue.Release, bool) {
	for _, release := range catalogue.Releases(p.cluster, catalogue.Facts{ClusterID: p.id}) {
		if release.Addon && release.Name == string(addon) && release.Managed && release.Balanced() {
			return release, true
		}
	}
	return catalogue.Release{}, false
}

// planIngressRepairs shows them in a plan. A pass that writes leaves them to the CCM.
func (p *pass) planIngressRepairs(b *hcloud.LoadBalancer, addon spec.AddonName) error {
	var steps []step
	for _, detail := range p.ingressRepairs(b, addon) {
		steps = append(steps, step{needed: p.dry, detail: detail})
	}
	return p.run("load-balancer", b.Name, steps...)
}
