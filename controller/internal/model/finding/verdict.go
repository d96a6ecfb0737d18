package finding

import (
	"strings"

	hkctlv1 "github.com/hkctl/hkctl/proto/hkctl/v1"
)

// What the verdict finds, beyond the faults of one node or add-on.
var (
	NodeDown = define(Kind{Code: "node-down", Area: AreaNode,
		Cause: "A node that had joined has not done its job for a minute, no rollout explains that, and no rule knows why.",
		Fix:   "Read `hkctl logs NODE -u UNIT`. If it hangs, run `hkctl node reset NODE`, or else `hkctl node replace NODE`."})
	LoadBalancerGone = define(Kind{Code: "load-balancer-gone", Area: AreaHetzner,
		Cause: "The load balancer of the API or of an ingress controller was deleted outside hkctl.",
		Fix:   "Run `hkctl apply`, which makes a new one, and point DNS at the address that it prints."})
	LoadBalancerChanged = define(Kind{Code: "load-balancer-changed", Area: AreaHetzner,
		Cause: "The ports, network or public addresses of the API's or an ingress controller's load balancer were changed outside hkctl.",
		Fix:   "Run `hkctl apply`, which puts them back."})
	FirewallMissing = define(Kind{Code: "firewall-missing", Area: AreaHetzner,
		Cause: "The cluster's firewall was taken off a server, or deleted, outside hkctl.",
		Fix:   "Run `hkctl apply`, which puts it back."})
	Stalled = define(Kind{Code: "stalled", Area: AreaController,
		Cause: "The controller has waited for the same things for half an hour, and no rule knows why.",
		Fix:   "Run `hkctl apply`, which tries again. If this stays, report it with `hkctl support-bundle`."})
	RolloutCancelled = define(Kind{Code: "rollout-cancelled", Area: AreaController, Blocking: true,
		Cause: "`hkctl rollout cancel` stopped a change of the cluster file before it reached every node.",
		Fix:   "Run `hkctl apply`: with this file to go on, or with the earlier one to take the change back."})
	ResetRefused = define(Kind{Code: "node-reset-refused", Area: AreaController, Blocking: true,
		Cause: "The control plane works, and etcd would lose its quorum without it; or the node has no server at Hetzner Cloud or in Robot.",
		Fix:   "Reset the control planes that are down instead."})
)

// BalancerGone is the finding for the deleted load balancer of "the API", or of an add-on.
func BalancerGone(of string) *hkctlv1.Finding {
	return LoadBalancerGone.Newf("the load balancer of %s no longer exists", of)
}

// BalancerChanged is the finding for the load balancer of "the API", or of an add-on, that needs repairs such as "forward port 443".
func BalancerChanged(of string, repairs []string) *hkctlv1.Finding {
	f := LoadBalancerChanged.Newf("the load balancer of %s differs from the cluster file", of)
	f.Fix = "Run `hkctl apply`, which will " + strings.Join(repairs, ", and ") + "."
	return f
}
