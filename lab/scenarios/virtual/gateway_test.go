package virtual

import (
	"fmt"
	"slices"
	"strings"
	"testing"
	"time"

	"github.com/hetznercloud/hcloud-go/v2/hcloud"
)

const (
	gatewayAPI   = "ingress: {gateway_api: true}"
	onlyCilium   = "network: {cni: cilium, kube_proxy: false}"
	ciliumsClass = "GatewayClass cilium"
	someRoute    = "{apiVersion: gateway.networking.k8s.io/v1, kind: HTTPRoute, metadata: {name: shop}}"
)

func gatewayOf(class string, port int) string {
	return fmt.Sprintf("{apiVersion: gateway.networking.k8s.io/v1, kind: Gateway, metadata: {name: own}, spec: {gatewayClassName: %s, listeners: [{name: web, port: %d}]}}", class, port)
}

func TestGatewayAPIOnTraefikComesAndGoesWithNoLoss(t *testing.T) {
	inWorld(t, func(w world) {
		w.Apply(cluster(1, 1))
		balancer := w.awaitBalancer()
		w.kubeLosses(cluster(1, 1, gatewayAPI, "addons: {cert-manager: {}}", manifestsOf(manifestOf("app", gatewayOf("traefik", 443), someRoute))))
		w.expectSaid(w.Must("plan"), "traefik/traefik-gateway", "kinds of Gateway API")
		w.Must("apply", "--yes")
		w.Must("plan", "--exit-code")
		time.Sleep(2 * time.Minute)
		if _, faulty := w.status().Find("gateway-faulty"); faulty || w.awaitBalancer().ID != balancer.ID || w.kubeUID("GatewayClass traefik") == "" {
			w.t.Errorf("a listener on 443 is not served behind the same load balancer: %+v", w.status())
		}

		for code, gateway := range map[string]string{"gateway-faulty": gatewayOf("traefik", 8443), "gateway-unserved": gatewayOf("nginx", 443)} {
			w.Apply(cluster(1, 1, gatewayAPI, manifestsOf(manifestOf("app", gateway, someRoute))))
			time.Sleep(2 * time.Minute)
			w.expectText(w.Must("doctor"), []string{code, "Gateway default/own"}, nil)
		}

		w.kubeLosses(cluster(1, 1, manifestsOf(manifestOf("app", someRoute))))
		w.expectSaid(w.Must("plan"), "kinds stay")
		w.Must("apply", "--yes")
		if w.kubeUID("GatewayClass traefik") != "" || w.kubeUID("HTTPRoute default/shop") == "" {
			w.t.Error("the class must go, and the route stay")
		}
	})
}

func TestCiliumsGatewayHasTheIngressLoadBalancer(t *testing.T) {
	inWorld(t, func(w world) {
		file := func(balancer string) string {
			return cluster(1, 1, onlyCilium, withoutIngress, "ingress: {gateway_api: true, load_balancer: {"+balancer+"}}")
		}
		w.Apply(file("type: lb21"))
		w.Must("plan", "--exit-code")
		balancer := w.awaitBalancer()
		if !strings.HasPrefix(balancer.Name, "prod-cilium-") || balancer.LoadBalancerType.Name != "lb21" || balancer.Services[0].Proxyprotocol {
			w.t.Errorf("the load balancer is %+v", balancer)
		}
		if got := w.status().Endpoints.Ingress; !slices.Contains(got, balancer.PublicNet.IPv4.IP.String()) {
			w.t.Errorf("the ingress's endpoints are %v", got)
		}
		w.WriteFile("cluster.yaml", file("type: lb21, location: nbg1"))
		w.fails(2, "setting-fixed", "apply", "--yes")

		if _, _, err := w.API.Client().LoadBalancer.DeleteWithResult(w.t.Context(), balancer); err != nil {
			w.t.Fatal(err)
		}
		w.Eventually("doctor names its loss", func() bool { return w.Hkctl(w.t.Context(), "doctor").Status != 0 })
		w.Apply(file("type: lb21"))
		if w.awaitBalancer().ID == balancer.ID {
			w.t.Error("the apply made no new load balancer")
		}
	})
}

func TestLeavingCiliumsGatewaysShowsEachLoadBalancer(t *testing.T) {
	for name, after := range map[string]string{"switched off": withoutIngress, "moved to Traefik": gatewayAPI} {
		t.Run(name, func(t *testing.T) {
			inWorld(t, func(w world) {
				w.Apply(cluster(1, 1, onlyCilium, withoutIngress))
				w.Apply(cluster(1, 1, onlyCilium, withoutIngress, gatewayAPI))
				w.kubectlCreate(gatewayOf("cilium", 80))
				var all []*hcloud.LoadBalancer
				w.Eventually("each Gateway has a load balancer", func() bool {
					all, _ = w.API.Client().LoadBalancer.All(w.t.Context())
					return len(all) == 2
				})
				w.kubeLosses(cluster(1, 1, onlyCilium, after), all[0].Name, all[1].Name)
				w.fails(2, "delete-not-allowed", "apply", "--yes")
				w.Must("apply", "--yes", "--allow-delete")
				w.Eventually("both are deleted", func() bool { return !w.balancerExists(all[0].ID) && !w.balancerExists(all[1].ID) })
				w.Must("plan", "--exit-code")
				if w.kubeUID(ciliumsClass)+w.kubeUID("Gateway kube-system/hkctl") != "" || w.kubeUID("Gateway default/own") == "" {
					w.t.Error("hkctl's class and Gateway must go, and the user's stay")
				}
			})
		})
	}
}

func TestCiliumsGatewayOnASingleNodeUsesItsAddress(t *testing.T) {
	inWorld(t, func(w world) {
		w.Apply(cluster(1, 0, onlyCilium, withoutIngress, gatewayAPI))
		w.expect("the ingress's endpoints", w.status().Endpoints.Ingress, w.status().Node("prod-cp-1").PublicIP)
	})
}

// withOwnCiliumGateway applies a manifest's Gateway, and returns its load balancer and hkctl's.
func (w world) withOwnCiliumGateway() (own, hkctls *hcloud.LoadBalancer) {
	w.Apply(cluster(1, 1, onlyCilium, withoutIngress, gatewayAPI))
	hkctls = w.awaitBalancer()
	w.Apply(cluster(1, 1, onlyCilium, withoutIngress, gatewayAPI, manifestsOf(manifestOf("app", gatewayOf("cilium", 80)))))
	w.Eventually("the Gateway has a load balancer", func() bool {
		all, _ := w.API.Client().LoadBalancer.All(w.t.Context())
		for _, balancer := range all {
			if balancer.ID != hkctls.ID {
				own = balancer
			}
		}
		return own != nil
	})
	return own, hkctls
}

func TestAnotherClassLosesTheGatewaysLoadBalancer(t *testing.T) {
	inWorld(t, func(w world) {
		own, hkctls := w.withOwnCiliumGateway()
		file := func(gateway string) string {
			return cluster(1, 1, onlyCilium, withoutIngress, gatewayAPI, manifestsOf(manifestOf("app", gateway)))
		}
		w.kubeLosses(file(gatewayOf("cilium", 8080)))
		w.kubeLosses(file(gatewayOf("cillium", 80)), own.Name)
		w.expectSaid(w.Must("plan"), "Gateway default/own gets another class")
		w.fails(2, "delete-not-allowed", "apply", "--yes")
		w.Must("apply", "--yes", "--allow-delete")
		w.Eventually("it is deleted", func() bool { return !w.balancerExists(own.ID) })
		w.Must("plan", "--exit-code")
		if !w.balancerExists(hkctls.ID) {
			w.t.Error("hkctl's Gateway lost its load balancer too")
		}
	})
}

func TestMovingAGatewayToTraefikLeavesNoLoadBalancerOfCiliums(t *testing.T) {
	inWorld(t, func(w world) {
		own, hkctls := w.withOwnCiliumGateway()
		w.kubeLosses(cluster(1, 1, onlyCilium, gatewayAPI, manifestsOf(manifestOf("app", gatewayOf("traefik", 80)))), own.Name, hkctls.Name)
		w.Must("apply", "--yes", "--allow-delete")
		w.Eventually("both are deleted", func() bool { return !w.balancerExists(own.ID) && !w.balancerExists(hkctls.ID) })
		w.Must("plan", "--exit-code")
	})
}

func TestAnAbandonedLoadBalancerGoesOnlyWithApproval(t *testing.T) {
	inWorld(t, func(w world) {
		file := cluster(1, 1, onlyCilium, withoutIngress)
		w.Apply(file)
		w.kubectlCreate(gatewayOf("cilium", 80), "{apiVersion: v1, kind: Service, metadata: {name: cilium-gateway-own}, spec: {type: LoadBalancer, ports: [{port: 80}]}}")
		left := w.awaitBalancer()
		w.kubeLosses(file, left.Name)
		w.fails(2, "delete-not-allowed", "apply", "--yes")
		w.Must("apply", "--yes", "--allow-delete")
		w.Eventually("it is deleted", func() bool { return !w.balancerExists(left.ID) })
		w.Must("plan", "--exit-code")
	})
}
