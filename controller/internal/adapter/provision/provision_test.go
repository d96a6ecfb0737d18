package provision_test

import (
	"fmt"
	"net"
	"net/http"
	"net/netip"
	"slices"
	"strings"
	"testing"

	"github.com/hetznercloud/hcloud-go/v2/hcloud"
	"google.golang.org/protobuf/proto"

	"github.com/hkctl/hkctl/controller/internal/adapter/hetznerapi"
	"github.com/hkctl/hkctl/controller/internal/adapter/provision"
	"github.com/hkctl/hkctl/controller/internal/model/finding"
	"github.com/hkctl/hkctl/controller/internal/model/loss"
	"github.com/hkctl/hkctl/controller/internal/model/spec"
	"github.com/hkctl/hkctl/lab/hetzner"
	hkctlv1 "github.com/hkctl/hkctl/proto/hkctl/v1"
)

func prefixes(text string) []netip.Prefix { return []netip.Prefix{netip.MustParsePrefix(text)} }

func TestASecondEnsureWritesNothing(t *testing.T) {
	for name, arrange := range map[string]func(*world){
		"plain":            func(*world) {},
		"public network":   func(w *world) { w.cluster.Network.Private, w.cluster.API.LoadBalancer.Enabled = spec.Off, true },
		"existing network": func(w *world) { w.cluster.Network.Existing = w.sharedNetwork().Name },
		"private balancer": func(w *world) {
			w.cluster.API.LoadBalancer.Enabled, w.cluster.API.LoadBalancer.Public = true, spec.Off
			w.cluster.DeleteProtection = spec.DeleteProtection{Cluster: true, LoadBalancers: true}
		},
		"rules": func(w *world) {
			w.cluster.Firewall.RestrictOutbound, w.cluster.Firewall.APISources = true, []netip.Prefix{}
			w.cluster.Firewall.Rules = []spec.FirewallRule{{Port: "any", CIDRs: prefixes("192.0.2.7/24")}, {Protocol: spec.GRE, CIDRs: prefixes("2001:db8::/32")}}
		},
	} {
		t.Run(name, func(t *testing.T) {
			inWorld(t, func(w *world) {
				arrange(w)
				w.ensure()
				first := w.infrastructure
				w.withoutWrites(w.ensure)
				if !proto.Equal(first, w.infrastructure) || first.GetFirewallId() == 0 || first.GetSshKeyId() == 0 || (first.GetNetworkGateway() == "10.0.0.1") != w.cluster.Network.Private.On() {
					w.Errorf("first %v, then %v", first, w.infrastructure)
				}
				if id, err := provision.Find(w.Context(), w.client, "prod"); id != clusterID {
					w.Errorf("Find: %q, %v", id, err)
				}
			})
		})
	}
}

func TestEnsureConvergesAfterAnyWriteIsLost(t *testing.T) {
	var want []string
	for skip := -1; skip < 8; skip++ {
		for _, happened := range []bool{false, true} {
			inWorld(t, func(w *world) {
				w.cluster.API.LoadBalancer.Enabled = true
				if skip >= 0 {
					w.api.Fail(hetzner.Failure{Method: http.MethodPost, Code: "timeout", Skip: skip, AfterEffect: happened})
				}
				if w.tryEnsure() != nil {
					w.ensure()
				}
				w.withoutWrites(w.ensure)
				if want == nil {
					want = w.api.Resources()
				}
				if got := w.api.Resources(); !slices.Equal(got, want) || w.infrastructure.GetApiLoadBalancer().GetPrivateIp() == "" {
					w.Errorf("write %d lost (happened: %v): got %v, want %v", skip, happened, got, want)
				}
			})
		}
	}
}

func TestTheNameIsTheLock(t *testing.T) {
	inWorld(t, func(w *world) {
		w.ensure()
		w.cluster.Network.Private = spec.Off
		w.withoutWrites(func() { w.refused(provision.Lock(w.Context(), w.client, w.cluster, "another"), finding.ClusterExists) })

		w.cluster.Network.Private, w.cluster.Name = spec.On, w.sharedNetwork().Name
		w.refused(provision.Lock(w.Context(), w.client, w.cluster, "another"), finding.NameTaken)
	})
}

func TestAnotherProjectIsNeitherBuiltInNorBelieved(t *testing.T) {
	inWorld(t, func(w *world) {
		w.ensure()
		id := w.node("web", 1).GetServer().GetId()
		gone := func() (bool, error) { return provision.Gone(w.Context(), w.client, clusterID, w.infrastructure, id) }

		w.connect(w.api.NewProjectToken())
		w.withoutWrites(func() {
			_, err := provision.Ensure(w.Context(), w.client, w.cluster, clusterID, w.approved())
			w.refused(err, finding.WrongProject)
		})
		if is, err := gone(); is || !finding.In(err).Has(finding.WrongProject) {
			w.Errorf("with another project's token: %v, %v", is, err)
		}

		w.connect(w.api.Token())
		w.inject("empty-list", "always")
		if is, err := gone(); is || err != nil {
			w.Errorf("with an empty listing: %v, %v", is, err)
		}
		w.inject("delete-server", "prod-web-1")
		settle()
		if is, err := gone(); !is {
			w.Errorf("after its deletion: %v, %v", is, err)
		}
	})
}

func TestDriftIsShownThenMended(t *testing.T) {
	inWorld(t, func(w *world) {
		w.cluster.API.LoadBalancer.Enabled = true
		w.ensure()
		node := w.node("web", 1)
		node.JoinedAt = node.GetServer().GetCreatedAt()
		record := &hkctlv1.Record{Infrastructure: w.infrastructure, Nodes: map[string]*hkctlv1.NodeRecord{node.GetName(): node}}
		drift := func() (details string) {
			w.withoutWrites(func() {
				changes, err := provision.Drift(w.Context(), w.client, w.cluster, clusterID, record, []*hetznerapi.Server{w.server(node.GetServer().GetId())})
				w.ok(err)
				for _, change := range changes {
					details += change.GetDetail() + "\n"
				}
			})
			return details
		}
		if got := drift(); got != "" {
			w.Fatalf("a fresh cluster has drift:\n%s", got)
		}

		wall, server := &hcloud.Firewall{ID: w.infrastructure.GetFirewallId()}, &hcloud.Server{ID: node.GetServer().GetId()}
		_, _, err := w.outside.Firewall.RemoveResources(w.Context(), wall, []hcloud.FirewallResource{{Type: "server", Server: &hcloud.FirewallResourceServer{ID: server.ID}}})
		w.ok(err)
		settle()
		_, _, err = w.outside.Firewall.SetRules(w.Context(), wall, hcloud.FirewallSetRulesOpts{Rules: []hcloud.FirewallRule{
			{Direction: "in", Protocol: "tcp", Port: new("22"), SourceIPs: []net.IPNet{*hetznerapi.IPNet(spec.Anywhere()[0])}},
		}})
		w.ok(err)
		w.finish(w.outside.LoadBalancer.DeleteService(w.Context(), &hcloud.LoadBalancer{ID: w.infrastructure.GetApiLoadBalancer().GetId()}, 6443))
		w.finish(w.outside.Server.DetachFromNetwork(w.Context(), server, hcloud.ServerDetachFromNetworkOpts{Network: &hcloud.Network{ID: w.infrastructure.GetNetworkId()}}))
		address := node.GetServer().GetPrivateIp()
		got := drift()
		for _, want := range []string{"no longer allow tcp 22 from 0.0.0.0/0", "allow tcp 7443", "forward port 6443", "apply the firewall", "network at " + address} {
			if !strings.Contains(got, want) {
				w.Errorf("drift lacks %q:\n%s", want, got)
			}
		}
		w.ensure()
		w.ensureServer(node)
		if got := drift(); got != "" || w.server(server.ID).GetPrivateIp() != address {
			w.Errorf("drift after mending:\n%s", got)
		}
	})
}

func (w *world) firewall() (rules string) {
	wall, _, err := w.outside.Firewall.GetByID(w.Context(), w.infrastructure.GetFirewallId())
	w.ok(err)
	for _, rule := range wall.Rules {
		for _, source := range rule.SourceIPs {
			if rule.Port != nil {
				rules += fmt.Sprintf("%s<%s ", *rule.Port, &source)
			}
		}
	}
	return rules
}

func TestMendFirewallOnlyLetsTheOperatorIn(t *testing.T) {
	inWorld(t, func(w *world) {
		w.cluster.Firewall.ControllerSources, w.cluster.Firewall.APISources = prefixes("192.0.2.1/32"), prefixes("192.0.2.1/32")
		w.ensure()
		w.cluster.Firewall.ControllerSources, w.cluster.Firewall.APISources = prefixes("192.0.2.9/32"), prefixes("192.0.2.9/32")
		mend := func() {
			_, err := provision.MendFirewall(w.Context(), w.client, w.cluster, clusterID)
			w.ok(err)
		}
		mend()
		w.withoutWrites(mend)
		if got := w.firewall(); got != "7443<192.0.2.1/32 6443<192.0.2.1/32 7443<192.0.2.9/32 " {
			w.Errorf("rules: %s", got)
		}
	})
}

func TestBalancerFollowsTheSpec(t *testing.T) {
	inWorld(t, func(w *world) {
		w.cluster.OS, w.cluster.API.LoadBalancer.Enabled, w.cluster.ControlPlanes[0].PublicIPv4 = spec.Debian13, true, spec.Off
		w.ensure()
		balancer, _, err := w.outside.LoadBalancer.GetByName(w.Context(), "prod-api")
		w.ok(err)
		var ports []int
		for _, service := range balancer.Services {
			ports = append(ports, service.ListenPort)
		}
		if !slices.Equal(ports, []int{6443, 7443, 7444}) || len(balancer.Targets) != 1 || !balancer.Targets[0].UsePrivateIP {
			w.Errorf("ports %v, targets %+v", ports, balancer.Targets)
		}
		w.withoutWrites(func() { w.ok(provision.Prune(w.Context(), w.client, w.cluster, clusterID, w.approved())) })
		w.cluster.API.LoadBalancer.Enabled = false
		w.withoutWrites(func() { w.ok(provision.Prune(w.Context(), w.client, w.cluster, clusterID, w.approved())) })
		w.losses = append(w.losses, loss.LoadBalancer(balancer.ID))
		w.ok(provision.Prune(w.Context(), w.client, w.cluster, clusterID, w.approved()))
		settle()
		if w.count("load_balancer") != 0 {
			w.Errorf("left: %v", w.api.Resources())
		}
	})
}

func TestOnlyOurServicesBalancersAreLabelledAndAdmitted(t *testing.T) {
	inWorld(t, func(w *world) {
		w.cluster.Network.Private = spec.Off
		w.ensure()
		made := map[string]*hcloud.LoadBalancer{}
		for _, uid := range []string{"ingress", "users", "foreign"} {
			result, _, err := w.outside.LoadBalancer.Create(w.Context(), hcloud.LoadBalancerCreateOpts{
				Name: uid, LoadBalancerType: &hcloud.LoadBalancerType{Name: "lb11"}, Location: &hcloud.Location{Name: "fsn1"}, Labels: map[string]string{"hcloud-ccm/service-uid": uid},
			})
			w.finish(result.Action, nil, err)
			made[uid] = result.LoadBalancer
		}
		node := w.node("web", 1)
		w.finish(w.outside.LoadBalancer.AddServerTarget(w.Context(), made["ingress"], hcloud.LoadBalancerAddServerTargetOpts{Server: &hcloud.Server{ID: node.GetServer().GetId()}}))

		record := &hkctlv1.Record{ClusterId: clusterID, Nodes: map[string]*hkctlv1.NodeRecord{node.GetName(): node}}
		for uid, unhealthy := range map[string][]string{"ingress": {"prod-web-1"}, "users": nil, "pending": nil} {
			targets, err := provision.ServiceTargets(w.Context(), w.client, w.cluster, record, uid)
			if w.ok(err); !slices.Equal(targets.Unhealthy, unhealthy) {
				w.Errorf("the targets of %s: %v", uid, targets)
			}
		}
		for uid, balancer := range made {
			if admitted := strings.Contains(w.firewall(), "30000-32767<"+balancer.PublicNet.IPv4.IP.String()+"/32"); admitted != (uid != "foreign") {
				w.Errorf("%s admitted: %v", uid, admitted)
			}
		}
	})
}

func TestNATRouteMovesButNeverTakesAStrangers(t *testing.T) {
	inWorld(t, func(w *world) {
		network := w.sharedNetwork()
		w.cluster.Network.Existing, w.cluster.Network.NAT = network.Name, &spec.NAT{Type: "cax11"}
		w.ensure()
		first, second := w.node(spec.NATPool, 1), w.node(spec.NATPool, 2)
		route := func(node *hkctlv1.NodeRecord) error {
			_, err := provision.EnsureNATRoute(w.Context(), w.client, w.infrastructure, node.GetServer().GetPrivateIp(), func(gateway string) bool {
				return gateway == first.GetServer().GetPrivateIp() || gateway == second.GetServer().GetPrivateIp()
			})
			return err
		}
		w.ok(route(first))
		w.ok(route(second))
		w.withoutWrites(func() { w.ok(route(second)) })

		remove := func() error {
			return provision.RemoveNATRoute(w.Context(), w.client, w.infrastructure, second, w.approved())
		}
		w.withoutWrites(func() { w.refused(remove(), finding.LossNotApproved) })
		w.losses = append(w.losses, loss.Server(second.GetServer().GetId()))
		w.ok(remove())
		// This would clash if the deleted server's route were still there.
		w.finish(w.outside.Network.AddRoute(w.Context(), network, hcloud.NetworkAddRouteOpts{
			Route: hcloud.NetworkRoute{Destination: hetznerapi.IPNet(spec.Anywhere()[0]), Gateway: net.ParseIP("10.0.9.9")},
		}))
		w.withoutWrites(func() { w.refused(route(first), finding.NetworkUnusable) })
	})
}
