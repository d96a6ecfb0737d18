package draft

import (
	"net/netip"
	"slices"

	"github.com/hkctl/hkctl/controller/internal/model/config/rules"
	"github.com/hkctl/hkctl/controller/internal/model/finding"
	"github.com/hkctl/hkctl/controller/internal/model/firewall"
	"github.com/hkctl/hkctl/controller/internal/model/spec"
)

// fitRestrictions deals with those that the other tool stated and did not enforce, which a cluster file may not do.
func (d *Draft) fitRestrictions() {
	f, balancer := &d.Firewall, d.API.LoadBalancer
	if balancer.Enabled && balancer.Public != spec.Off && len(f.APISources) > 0 && !firewall.AdmitsAll(f.APISources) {
		d.In.Note(finding.ImportChoose, "a public load balancer cannot keep the API to %v, so firewall.api_sources closes it to all", f.APISources).
			Fix = "Use `hkctl proxy` for kubectl. To admit those ranges directly, put them back and remove `api.load_balancer`."
		f.APISources = []netip.Prefix{}
	}
	if pool, found := rules.UnfilteredPool(d.Cluster); found && firewall.RestrictsOutbound(d.Cluster) {
		d.In.Note(finding.ImportChoose, "the pool %s leaves by the existing network's own gateway, where no firewall of the cluster's applies, so outbound traffic is not restricted", pool.Name).
			Fix = "Filter at that gateway, or add `network.nat` and `firewall.restrict_outbound: true`."
		f.RestrictOutbound, f.Rules = false, slices.DeleteFunc(f.Rules, func(r spec.FirewallRule) bool { return r.Direction == spec.Out })
	}
}
