package virtual

import (
	"strings"
	"testing"

	"github.com/hetznercloud/hcloud-go/v2/hcloud"
)

func TestApplyMendsAnEditOfItsOnlyWayIn(t *testing.T) {
	for name, edit := range map[string]func(world, *hcloud.LoadBalancerClient, *hcloud.LoadBalancer){
		"no service": func(w world, api *hcloud.LoadBalancerClient, b *hcloud.LoadBalancer) {
			w.inConsole(api.DeleteService(w.t.Context(), b, 7443))
		},
		"another port": func(w world, api *hcloud.LoadBalancerClient, b *hcloud.LoadBalancer) {
			w.inConsole(api.UpdateService(w.t.Context(), b, 7443, hcloud.LoadBalancerUpdateServiceOpts{DestinationPort: new(7000)}))
		},
		"no target": func(w world, api *hcloud.LoadBalancerClient, b *hcloud.LoadBalancer) {
			w.inConsole(api.RemoveLabelSelectorTarget(w.t.Context(), b, b.Targets[0].LabelSelector.Selector))
		},
		"not public": func(w world, api *hcloud.LoadBalancerClient, b *hcloud.LoadBalancer) {
			w.inConsole(api.DisablePublicInterface(w.t.Context(), b))
		},
	} {
		t.Run(name, func(t *testing.T) {
			inWorld(t, func(w world) {
				w.Apply(behindNAT(1, "{type: cx23}", "firewall: {api_sources: []}"))
				balancer, _ := w.balancers()
				edit(w, &w.API.Client().LoadBalancer, balancer)
				if f := w.fails(1, "controller-unreachable", "doctor"); !strings.Contains(f.Fix, "mends the API's load balancer") {
					w.t.Errorf("got %+v", f)
				}
				w.refusesWithNoWrite("not-confirmed", "apply")
				w.Must("apply", "--yes")
				w.expectVerdict("ready")
				w.expectNoChanges()
				if after, _ := w.balancers(); after.ID != balancer.ID || len(after.Services) != 1 {
					w.t.Errorf("the load balancer is %+v", after)
				}
			})
		})
	}
}
