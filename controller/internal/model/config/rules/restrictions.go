package rules

import (
	"slices"

	"github.com/hkctl/hkctl/controller/internal/model/finding"
	"github.com/hkctl/hkctl/controller/internal/model/firewall"
	"github.com/hkctl/hkctl/controller/internal/model/spec"
	"github.com/hkctl/hkctl/proto/layout"
)

// restrictionsHold refuses a restriction that traffic would have a way around.
func (c *checker) restrictionsHold() {
	const public, noFirewall = "api.load_balancer.public", "%s cannot be enforced: the API's load balancer has no firewall, and would forward port %d from everyone"
	if at := "firewall.api_sources"; firewall.BalancerExposes(c.Cluster, layout.APIPort) && !firewall.AdmitsAll(c.Firewall.APISources) {
		c.report(finding.FileFirewall, at, noFirewall, at, layout.APIPort).
			fix("Write `api_sources: []` and use `hkctl proxy`, set `", public, ": false`, or remove `api_sources` to admit everyone.").uses(public)
	}
	sources := c.Firewall.ControllerSources
	if at := "firewall.controller_sources"; firewall.BalancerExposes(c.Cluster, layout.ControllerPort) && len(sources) > 0 && !firewall.AdmitsAll(sources) {
		c.report(finding.FileFirewall, at, noFirewall, at, layout.ControllerPort).
			fix("Remove `controller_sources`, since mutual TLS protects the port; or set `", public, ": false` and run hkctl inside the network; or give the control planes public addresses.").uses(public)
	}
	if c.API.LoadBalancer.Enabled && len(firewall.BalancerPorts(c.Cluster)) == 0 {
		c.report(finding.FileRisk, "api.load_balancer", "with `api_sources: []`, the API's public load balancer forwards nothing, and still bills").
			fix("Remove it, or set `", public, ": false` to use it inside the network.")
	}
	if pool, found := UnfilteredPool(c.Cluster); found && firewall.RestrictsOutbound(c.Cluster) {
		c.report(finding.FileFirewall, "firewall.restrict_outbound", "outbound traffic cannot be restricted: that of pool %s leaves by the existing network's own gateway, past the cluster's firewall", quote(pool.Name)).
			fix("Add `network.nat`, or filter at that gateway and remove `restrict_outbound` and the outbound rules.").uses("network.nat")
	}
}

// UnfilteredPool returns a pool whose way out is through none of the cluster's servers.
func UnfilteredPool(c *spec.Cluster) (spec.Pool, bool) {
	pools := c.Pools()
	i := slices.IndexFunc(pools, func(p spec.Pool) bool { return p.PublicIPv4 == spec.Off })
	if i < 0 || c.Network.NAT != nil || c.Network.Existing == "" {
		return spec.Pool{}, false
	}
	return pools[i], true
}
