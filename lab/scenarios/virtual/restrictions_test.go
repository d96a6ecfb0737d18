package virtual

import (
	"fmt"
	"net"
	"net/netip"
	"slices"
	"strings"
	"testing"
	"time"

	"github.com/hetznercloud/hcloud-go/v2/hcloud"
)

func (w world) apiBalancer() *hcloud.LoadBalancer {
	w.t.Helper()
	balancers, err := w.API.Client().LoadBalancer.AllWithOpts(w.t.Context(), hcloud.LoadBalancerListOpts{ListOpts: hcloud.ListOpts{LabelSelector: "hkctl/role=api"}})
	if err != nil || len(balancers) != 1 {
		w.t.Fatalf("got %v, %v", balancers, err)
	}
	return balancers[0]
}

func (w world) expectForwarded(want ...string) {
	w.t.Helper()
	var ports []string
	for _, service := range w.apiBalancer().Services {
		ports = append(ports, fmt.Sprint(service.ListenPort))
	}
	slices.Sort(ports)
	w.expect("the load balancer's ports", ports, want...)
}

func TestClosedAPIIsClosedAtTheLoadBalancerToo(t *testing.T) {
	inWorld(t, func(w world) {
		w.Apply(behindBalancer)
		w.expectForwarded("6443", "7443")
		w.expectRefusal(behindBalancer+"firewall: {api_sources: [192.0.2.0/24]}\n", "firewall-rule-invalid", "port 6443")
		closed := behindBalancer + "firewall: {api_sources: []}\n"
		w.WriteFile("cluster.yaml", closed)
		if plan := w.Must("plan"); !strings.Contains(plan, "no longer forward port 6443") {
			w.t.Errorf("the plan is:\n%s", plan)
		}
		w.Apply(closed)
		w.expectForwarded("7443")
		if said := w.Hkctl(w.t.Context(), "kubeconfig").Stderr; !strings.Contains(said, "hkctl proxy") {
			w.t.Errorf("a kubeconfig for a closed port comes with %q", said)
		}
		w.Must("plan", "--exit-code")
	})
}

func (w world) makeSharedNetwork(whole string, subnets ...string) {
	w.t.Helper()
	parse := func(text string) *net.IPNet { _, parsed, _ := net.ParseCIDR(text); return parsed }
	options := hcloud.NetworkCreateOpts{Name: "office", IPRange: parse(whole)}
	for _, subnet := range subnets {
		options.Subnets = append(options.Subnets, hcloud.NetworkSubnet{Type: hcloud.NetworkSubnetTypeCloud, NetworkZone: hcloud.NetworkZoneEUCentral, IPRange: parse(subnet)})
	}
	if _, _, err := w.API.Client().Network.Create(w.t.Context(), options); err != nil {
		w.t.Fatal(err)
	}
}

func TestServersKeepToTheirSubnetOfAnExistingNetwork(t *testing.T) {
	inWorld(t, func(w world) {
		w.makeSharedNetwork("172.16.0.0/12", "172.16.0.0/24", "172.20.5.0/24")
		file := func(subnet string, workers int) string {
			private := fmt.Sprintf("  - {name: inner, type: cx23, location: fsn1, count: %d, public_ipv4: false, public_ipv6: false}", workers)
			return cluster(1, 1, private, "api: {load_balancer: {enabled: true}}",
				"network: {existing: office, cidr: 172.16.0.0/12, subnet: "+subnet+", nat: {type: cx23}}")
		}
		w.WriteFile("cluster.yaml", file("172.21.0.0/24", 1))
		w.fails(2, "network-unusable", "apply", "--yes")
		w.Apply(file("172.20.5.0/24", 1))
		w.Apply(file("172.20.5.0/24", 2))
		addresses := []string{w.apiBalancer().PrivateNet[0].IP.String()}
		for _, n := range w.status().Nodes {
			addresses = append(addresses, n.PrivateIP)
		}
		outside := func(address string) bool {
			parsed, _ := netip.ParseAddr(address)
			return !netip.MustParsePrefix("172.20.5.0/24").Contains(parsed)
		}
		if len(addresses) != 6 || slices.ContainsFunc(addresses, outside) {
			w.t.Errorf("the load balancer and the servers are at %v", addresses)
		}
		w.Must("plan", "--exit-code")
	})
}

func TestK3sStartsBehindItsFilterWithNoAgent(t *testing.T) {
	for name, network := range map[string]string{"existing": "{existing: office}", "public": "{private: false}"} {
		t.Run(name, func(t *testing.T) {
			inWorld(t, func(w world) {
				w.makeSharedNetwork("10.0.0.0/16", "10.0.0.0/24")
				w.Apply(cluster(1, 1, "network: "+network))
				w.Apply(cluster(1, 2, "network: "+network))
				id, newcomer := w.server("prod-general-1").ID, w.status().Node("prod-general-2")
				peer := map[string]string{"existing": newcomer.PrivateIP, "public": newcomer.PublicIP}[name]
				machine := w.Sim().Host(id)
				filters := func() bool {
					rules := machine.Rules("hkctl")
					return strings.Contains(rules, peer) && strings.Contains(rules, "tcp dport 10250 drop") && strings.Contains(rules, "tcp dport 2379-2380 drop")
				}
				w.Eventually("the new peer is admitted", filters)

				machine.RemoveAll("/usr/local/bin/hk-agent")
				if _, _, err := w.API.Client().Server.Reset(w.t.Context(), &hcloud.Server{ID: id}); err != nil {
					w.t.Fatal(err)
				}
				time.Sleep(time.Minute)
				// Starts are counted from the boot, and the agent's all fail.
				if machine.Starts("hk-agent.service") < 2 || machine.Starts("k3s-agent.service") != 1 || !filters() {
					w.t.Errorf("after a reboot, k3s has started %d times, and the rules are:\n%s", machine.Starts("k3s-agent.service"), machine.Rules("hkctl"))
				}
			})
		})
	}
}
