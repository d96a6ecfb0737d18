package virtual

import (
	"testing"
	"time"

	"github.com/hetznercloud/hcloud-go/v2/hcloud"
)

func TestChangedLoadBalancersAreNamedAndApplyPutsThemBack(t *testing.T) {
	for repair, change := range map[string]func(w world, b *hcloud.LoadBalancer, port int){
		"forward port": func(w world, b *hcloud.LoadBalancer, port int) {
			w.inConsole(w.API.Client().LoadBalancer.DeleteService(w.t.Context(), b, port))
		},
		"switch its public addresses on": func(w world, b *hcloud.LoadBalancer, _ int) {
			w.inConsole(w.API.Client().LoadBalancer.DisablePublicInterface(w.t.Context(), b))
		},
		"attach it to the network": func(w world, b *hcloud.LoadBalancer, _ int) {
			w.inConsole(w.API.Client().LoadBalancer.DetachFromNetwork(w.t.Context(), b, hcloud.LoadBalancerDetachFromNetworkOpts{Network: b.PrivateNet[0].Network}))
		},
		"switch the PROXY protocol on": func(w world, b *hcloud.LoadBalancer, port int) {
			w.inConsole(w.API.Client().LoadBalancer.UpdateService(w.t.Context(), b, port, hcloud.LoadBalancerUpdateServiceOpts{Proxyprotocol: new(!b.Services[0].Proxyprotocol)}))
		},
	} {
		t.Run(repair, func(t *testing.T) {
			inWorld(t, func(w world) {
				w.Apply(cluster(1, 1, "api: {load_balancer: {enabled: true}}"))
				time.Sleep(time.Minute) // The CCM goes over a new load balancer once more by itself.
				for _, pause := range []time.Duration{4 * time.Second, 10 * time.Minute} {
					api, ingress := w.balancers()
					change(w, api, 6443)
					change(w, ingress, 443)
					time.Sleep(pause)
					w.expect("errors", codesAndNodes(w.expectVerdict("faulty").Report), "load-balancer-changed", "load-balancer-changed")
					w.expectText(w.Must("plan"), []string{api.Name, ingress.Name, repair}, nil)
					w.Must("apply", "--yes")
					w.expectNoChanges()
					time.Sleep(5 * time.Second)
					w.expectVerdict("ready")
					if _, now := w.balancers(); now.ID != ingress.ID || len(now.Services) != 2 || len(now.PrivateNet) != 1 || !now.PublicNet.Enabled {
						t.Fatalf("the ingress's load balancer is %+v", now)
					}
				}
			})
		})
	}
}
