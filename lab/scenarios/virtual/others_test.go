package virtual

import (
	"fmt"
	"net"
	"net/http"
	"strings"
	"testing"
	"time"

	"github.com/hetznercloud/hcloud-go/v2/hcloud"
)

func traefikAnnotated(setting string) string {
	return "addons: {traefik: {values: {service: {annotations: {load-balancer.hetzner.cloud/" + setting + "}}}}}"
}

func annotatedService(name, setting string) string {
	return fmt.Sprintf("{apiVersion: v1, kind: Service, metadata: {name: %s, annotations: {load-balancer.hetzner.cloud/%s}}, spec: {type: LoadBalancer, ports: [{port: 80}]}}\n", name, setting)
}

func (w world) makeBalancer(name string, labels map[string]string) {
	w.t.Helper()
	if _, _, err := w.API.Client().LoadBalancer.Create(w.t.Context(), hcloud.LoadBalancerCreateOpts{
		Name: name, Labels: labels, LoadBalancerType: &hcloud.LoadBalancerType{Name: "lb11"}, Location: &hcloud.Location{Name: "fsn1"},
	}); err != nil {
		w.t.Fatal(err)
	}
}

func TestNoServiceTakesOverAnothersLoadBalancer(t *testing.T) {
	inWorld(t, func(w world) {
		own := traefikAnnotated("name: shared")
		w.Apply(cluster(1, 1, own))
		w.Apply(cluster(1, 1, own, "node: {sysctls: {vm.swappiness: '1'}}"))
		w.expectRefusal(strings.Replace(cluster(1, 1, own), "name: prod", "name: second", 1), "name-taken", `"shared"`)

		w.makeBalancer("by-hand", nil)
		w.WriteFile("web.yaml", annotatedService("web", "name: by-hand"))
		w.expectRefusal(cluster(1, 1, own, "manifests: [web.yaml]"), "name-taken", "Service default/web")
		chart := "charts: [{name: app, repo: 'https://charts.example', version: 1.0.0, values: {a: [{b: {load-balancer.hetzner.cloud/name: by-hand}}]}}]"
		w.expectRefusal(cluster(1, 1, own, chart), "name-taken", "chart app")

		w.WriteFile("web.yaml", annotatedService("web", "name: shared"))
		w.expectRefusal(cluster(1, 1, own, "manifests: [web.yaml]"), "settings-conflict", "both name")
		w.expectRefusal(cluster(1, 1, traefikAnnotated("name: prod-api"), "api: {load_balancer: {enabled: true}}"), "settings-conflict", "the Kubernetes API")
	})
}

func TestNativeRoutingLeavesAnothersRoutesAlone(t *testing.T) {
	inWorld(t, func(w world) {
		api := w.API.Client().Network
		prefix := func(text string) *net.IPNet {
			_, parsed, _ := net.ParseCIDR(text)
			return parsed
		}
		network, _, err := api.Create(w.t.Context(), hcloud.NetworkCreateOpts{
			Name: "office", IPRange: prefix("10.0.0.0/8"),
			Subnets: []hcloud.NetworkSubnet{{Type: "cloud", IPRange: prefix("10.0.0.0/16"), NetworkZone: "eu-central"}},
		})
		if err != nil {
			w.t.Fatal(err)
		}
		route := func(destination string) {
			if _, _, err := api.AddRoute(w.t.Context(), network, hcloud.NetworkAddRouteOpts{
				Route: hcloud.NetworkRoute{Destination: prefix(destination), Gateway: net.ParseIP("10.0.200.1")},
			}); err != nil {
				w.t.Fatal(err)
			}
			time.Sleep(5 * time.Second)
		}
		file := func(pods string) string {
			return cluster(1, 1, "network: {existing: office, cidr: 10.0.0.0/8, subnet: 10.0.0.0/16, cni: cilium, native_routing: true, pod_cidr: "+pods+"}")
		}
		route("10.50.7.0/24")
		route("10.60.0.0/15")
		w.expectRefusal(file("10.50.0.0/16"), "network-unusable", "10.50.7.0/24")
		w.expectRefusal(file("10.61.0.0/16"), "network-unusable", "10.60.0.0/15")

		w.Apply(file("10.42.0.0/16"))
		// The route of a node that has lost its server is still the cluster's.
		if _, _, err := w.API.Client().Server.DeleteWithResult(w.t.Context(), &hcloud.Server{ID: w.server("prod-general-1").ID}); err != nil {
			w.t.Fatal(err)
		}
		w.Apply(file("10.42.0.0/16"), "--allow-delete")
		time.Sleep(30 * time.Second) // The CCM goes over the routes after a change of nodes, and would delete the new one.
		route("10.42.200.0/24")
		w.expectRefusal(file("10.42.0.0/16"), "network-unusable", "10.42.200.0/24")
	})
}

func TestValidateRefusesAPrivateLoadBalancerWithNoPrivateNetwork(t *testing.T) {
	inWorld(t, func(w world) {
		const public = "network: {private: false}"
		w.WriteFile("web.yaml", annotatedService("web", "use-private-ip: 'True'"))
		for _, more := range []string{
			traefikAnnotated("use-private-ip: 'true'"), traefikAnnotated("disable-public-network: true"), traefikAnnotated("private-ipv4: 10.0.0.9"),
			"manifests: [web.yaml]", "addons: {hcloud-ccm: {values: {env: {HCLOUD_LOAD_BALANCERS_USE_PRIVATE_IP: {value: 'true'}}}}}",
		} {
			w.WriteFile("cluster.yaml", cluster(1, 1, more))
			w.Must("validate")
			w.WriteFile("cluster.yaml", cluster(1, 1, public, more))
			w.fails(2, "settings-conflict", "validate")
		}
		w.WriteFile("cluster.yaml", cluster(1, 1, public, traefikAnnotated("use-private-ip: 'false'")))
		w.Must("validate")
	})
}

func TestDestroyFindsALoadBalancerThatNeverGotAnAddress(t *testing.T) {
	inWorld(t, func(w world) {
		file := cluster(1, 1, "network: {private: false}")
		w.WriteFile("cluster.yaml", file+traefikAnnotated("name: web"))
		w.API.BeforeRequest(func(r *http.Request) {
			if strings.HasSuffix(r.URL.Path, "/add_service") {
				<-r.Context().Done()
			}
		})
		if result := w.Hkctl(w.t.Context(), "apply", "--yes", "--timeout", "1m"); result.Status == 0 {
			w.t.Fatal("the Service got an address")
		}
		w.Eventually("the controller has labelled the load balancer", func() bool {
			labelled, err := w.API.Client().LoadBalancer.AllWithOpts(w.t.Context(), hcloud.LoadBalancerListOpts{ListOpts: hcloud.ListOpts{LabelSelector: "hkctl/cluster"}})
			return err == nil && len(labelled) == 1 && len(labelled[0].Targets) == 0
		})
		w.Must("destroy", "--yes")
		w.expect("resources", w.API.Resources())

		// Nothing says whose this one is, so it is listed, and kept.
		w.Apply(cluster(1, 0))
		w.makeBalancer("unlabelled", map[string]string{"hcloud-ccm/service-uid": "1"})
		for range 2 {
			if said := w.Must("destroy", "--yes"); !strings.Contains(said, "unlabelled") || strings.Contains(said, "Nothing of it bills") {
				w.t.Errorf("destroy said:\n%s", said)
			}
		}
		if left := w.API.Resources(); len(left) != 1 {
			w.t.Errorf("left %v, want only that load balancer", left)
		}
	})
}
