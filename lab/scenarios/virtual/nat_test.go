package virtual

import (
	"context"
	"fmt"
	"net"
	"slices"
	"strings"
	"testing"
	"time"

	"github.com/hetznercloud/hcloud-go/v2/hcloud"

	"github.com/hkctl/hkctl/lab/scenarios"
	"github.com/hkctl/hkctl/proto/relay"
)

const failoverWithin = 30 * time.Second

// behindNAT returns a cluster whose nodes have no public address.
func behindNAT(controlPlanes int, nat string, more ...string) string {
	return fmt.Sprintf(`version: 1
name: prod
control_planes:
  - {name: cp, type: cx23, locations: [fsn1, nbg1, hel1], count: %d, public_ipv4: false, public_ipv6: false}
workers:
  - {name: general, type: cx23, location: nbg1, count: 1, public_ipv4: false, public_ipv6: false}
api: {load_balancer: {enabled: true}}
network: {nat: %s}
`, controlPlanes, nat) + strings.Join(more, "\n") + "\n"
}

// leavesFrom returns the address that the internet sees a worker connect from, or "" if it has no way out.
func (w world) leavesFrom() string {
	ctx, cancel := context.WithTimeout(w.t.Context(), 300*time.Millisecond)
	defer cancel()
	worker, _ := w.API.Server("prod-general-1")
	conn, err := w.Sim().DialFrom(ctx, worker.ID, relay.AddressOf(w.Endpoint()))
	if err != nil {
		return ""
	}
	defer conn.Close()
	host, _, _ := net.SplitHostPort(conn.LocalAddr().String())
	return host
}

// natServers returns the NAT servers at Hetzner, by public address.
func (w world) natServers() map[string]*hcloud.Server {
	found := map[string]*hcloud.Server{}
	for _, server := range w.API.Servers() {
		if strings.HasPrefix(server.Name, "prod-nat-") {
			found[server.PublicIPv4.String()] = w.cloudServer(server.Name)
		}
	}
	return found
}

func (w world) activeNAT() string {
	w.t.Helper()
	server := w.natServers()[w.leavesFrom()]
	if server == nil {
		w.t.Fatal("the worker has no way out")
	}
	return server.Name
}

func (w world) egress() []string {
	w.t.Helper()
	status := decode[struct{ Endpoints struct{ Egress []string } }](w, w.Must("status", "-o", "json"))
	return slices.Sorted(slices.Values(status.Endpoints.Egress))
}

// expectFailover runs no hkctl, which would lend the controller its connection.
func (w world) expectFailover(from string) {
	w.t.Helper()
	took := w.Eventually("the fault strikes", func() bool { return w.leavesFrom() == "" })
	took += w.Eventually("the worker has a way out", func() bool { return w.leavesFrom() != "" })
	if w.t.Logf("traffic resumed after %s", took); took > failoverWithin || w.activeNAT() == from {
		w.t.Fatalf("traffic left by %s after %s", w.activeNAT(), took)
	}
}

// keepingAWayOut fails the test if the worker is cut off for longer than a move of the route takes.
func (w world) keepingAWayOut(work func()) {
	w.t.Helper()
	worked := time.Now()
	w.throughout("the worker has a way out", func() bool {
		if w.leavesFrom() != "" {
			worked = time.Now()
		}
		return time.Since(worked) < 5*time.Second
	}, work)
}

// applyAndLeave closes hkctl as soon as the controller has the change.
func (w world) applyAndLeave(file string, flags ...string) {
	w.t.Helper()
	before := w.status().Revision
	w.WriteFile("cluster.yaml", file)
	ctx, cancel := context.WithCancel(w.t.Context())
	ended := make(chan struct{})
	go func() {
		defer close(ended)
		w.Hkctl(ctx, append([]string{"apply", "--yes"}, flags...)...)
	}()
	defer func() { cancel(); <-ended }()
	w.Eventually("the controller has the change", func() bool { return w.status().Revision > before })
}

func (w world) deleteDefaultRoute() {
	w.t.Helper()
	network, _, err := w.API.Client().Network.GetByName(w.t.Context(), "prod")
	if err != nil || len(network.Routes) != 1 {
		w.t.Fatalf("the network is %+v: %v", network, err)
	}
	w.inConsole(w.API.Client().Network.DeleteRoute(w.t.Context(), network, hcloud.NetworkDeleteRouteOpts{Route: network.Routes[0]}))
}

func TestStandbyNATTakesOverWithNoLaptop(t *testing.T) {
	for _, fault := range []string{"power-off", "delete-server", "partition", "private-partition"} {
		t.Run(fault, func(t *testing.T) {
			inWorld(t, func(w world) {
				w.Apply(behindNAT(3, "{type: cx23, count: 2}"))
				addresses, first := w.egress(), w.activeNAT()
				if a, b := w.cloudServer("prod-nat-1").Location.Name, w.cloudServer("prod-nat-2").Location.Name; a != "fsn1" || b != "nbg1" || len(addresses) != 2 {
					w.t.Fatalf("the NAT servers are in %s and %s, at %v", a, b, addresses)
				}
				w.Fault(fault, first)
				w.expectFailover(first)
				second := w.activeNAT()
				w.expect("egress addresses", w.egress(), addresses...)
				w.Eventually("the loss is named", func() bool {
					return slices.ContainsFunc(w.status().Findings, func(f scenarios.Finding) bool { return f.Node == first })
				})
				w.expect("switches", w.nodesWith("nat-switched"), second)

				if strings.HasSuffix(fault, "partition") {
					w.Fault("heal", first)
					w.awaitReady()
				}
				w.keepingAWayOut(func() { w.Must("apply", "--yes", "--allow-delete") })
				if shown := w.status().ActiveNAT; w.activeNAT() != second || shown != second {
					w.t.Errorf("traffic leaves by %s, and the status says %s; want it to stay on %s", w.activeNAT(), shown, second)
				}
				w.expect("egress addresses", w.egress(), addresses...)
				w.Fault("power-off", second)
				w.expectFailover(second)
			})
		})
	}
}

func TestNATFailsOverWhenTheActiveControllerDiesWithIt(t *testing.T) {
	inWorld(t, func(w world) {
		w.Apply(behindNAT(3, "{type: cx23, count: 2}"))
		controller, nat := w.status().Controller, w.activeNAT()
		time.Sleep(time.Minute) // The record moves to Kubernetes.
		w.Fault("power-off", controller)
		w.Fault("power-off", nat)
		w.expectFailover(nat)
	})
}

func TestNATStaysWhenOnlyAProgramRestarts(t *testing.T) {
	inWorld(t, func(w world) {
		w.Apply(behindNAT(3, "{type: cx23, count: 2}"))
		w.Fault("kill-unit", w.activeNAT(), "hk-agent")
		time.Sleep(time.Minute)
		w.Fault("kill-unit", w.status().Controller, "hk-controller")
		time.Sleep(time.Minute)
		w.awaitReady()
		w.expect("switches", w.nodesWith("nat-switched"))
	})
}

func TestNATChangesTypeWithNoLaptop(t *testing.T) {
	for name, c := range map[string]struct {
		count int
		to    string
	}{"one, resized": {1, "cx33"}, "one, replaced": {1, "cax11"}, "two, resized": {2, "cx33"}, "two, replaced": {2, "cax11"}} {
		t.Run(name, func(t *testing.T) {
			inWorld(t, func(w world) {
				w.Apply(behindNAT(1, fmt.Sprintf("{type: cx23, count: %d}", c.count)))
				addresses, changed := w.egress(), behindNAT(1, fmt.Sprintf("{type: %s, count: %d}", c.to, c.count))
				w.WriteFile("cluster.yaml", changed)
				if plan := w.Must("plan"); strings.Contains(plan, "prod-nat-temp-1") != (c.count == 1) {
					w.t.Errorf("only a sole NAT server needs a temporary one, and the plan is\n%s", plan)
				}
				var flags []string
				if c.to == "cax11" {
					flags = []string{"--allow-delete"}
				}
				w.keepingAWayOut(func() {
					w.applyAndLeave(changed, flags...)
					time.Sleep(4 * time.Minute)
				})
				servers := w.natServers()
				for _, address := range addresses {
					if server := servers[address]; len(servers) != c.count || server == nil || server.ServerType.Name != c.to {
						w.t.Fatalf("want a %s at each of %v, but\n%s", c.to, addresses, w.Must("status"))
					}
				}
				w.Must("doctor")
				w.expectNoChanges()
				w.expect("egress addresses", w.egress(), addresses...)
				w.Must("destroy", "--yes")
				w.expect("what is left", w.API.Resources())
			})
		})
	}
}

func TestApplyMendsAControllerThatIsCutOff(t *testing.T) {
	for fault, code := range map[string]string{"power-off": "node-server-off", "delete-server": "node-server-gone"} {
		t.Run(fault, func(t *testing.T) {
			inWorld(t, func(w world) {
				w.Apply(behindNAT(3, "{type: cx23}"))
				addresses := w.egress()
				w.Fault(fault, "prod-nat-1")
				time.Sleep(20 * time.Second)
				if f := w.fails(1, "controller-cut-off", "doctor"); !strings.Contains(f.Message, "although hkctl can") || !strings.Contains(f.Fix, "hkctl apply") {
					w.t.Errorf("got %+v", f)
				}
				w.fails(1, code, "doctor")
				if plan := w.Hkctl(w.t.Context(), "plan"); plan.Status != 0 || !strings.Contains(plan.Stderr+plan.Stdout, "controller-cut-off") || w.leavesFrom() != "" {
					w.t.Errorf("a plan should name the fault and mend nothing: %+v", plan)
				}
				w.Must("apply", "--yes", "--allow-delete")
				w.expect("the way out", []string{w.leavesFrom()}, addresses...)
				w.Must("doctor")
			})
		})
	}
}

func TestPublicControllerWithNoResolverIsNamed(t *testing.T) {
	inWorld(t, func(w world) {
		w.Apply(cluster(1, 0))
		w.Fault("dns", "prod-cp-1")
		time.Sleep(2 * time.Minute)
		w.Eventually("the fault is named", func() bool { _, found := w.status().Find("controller-cut-off"); return found })
		w.Must("plan")
		w.Fault("heal", "prod-cp-1")
		w.awaitReady()
	})
}

func TestDeletedDefaultRouteComesBack(t *testing.T) {
	inWorld(t, func(w world) {
		w.Apply(behindNAT(1, "{type: cx23}"))
		w.deleteDefaultRoute()
		if took := w.Eventually("the worker has a way out", func() bool { return w.leavesFrom() != "" }); took > 90*time.Second {
			w.t.Errorf("it took %s", took)
		}
	})
}

func TestNATThatCannotResolveIsNamedAndRelieved(t *testing.T) {
	inWorld(t, func(w world) {
		w.Apply(behindNAT(1, "{type: cx23, count: 2}"))
		first := w.activeNAT()
		w.Fault("dns", first)
		time.Sleep(time.Minute)
		if f := w.fails(1, "nat-no-way-out", "doctor"); f.Node != first || w.activeNAT() == first {
			w.t.Errorf("traffic leaves by %s, and the finding is %+v", w.activeNAT(), f)
		}
	})
}

func TestDayTwoBehindNAT(t *testing.T) {
	inWorld(t, func(w world) {
		w.Apply(behindNAT(3, "{type: cx23}"))
		first, two := w.egress(), behindNAT(3, "{type: cx23, count: 2}")
		w.keepingAWayOut(func() {
			w.Apply(two)
			both := w.egress()
			w.Must("node", "reboot", w.activeNAT(), "--yes")
			w.Must("node", "replace", w.activeNAT(), "--yes")
			w.Must("node", "replace", w.status().Controller, "--yes")
			w.expect("egress addresses", w.egress(), both...)
			for _, command := range []string{"status", "doctor", "events", "history", "kubeconfig", "logs prod-nat-1", "exec prod-nat-1 -- cat /proc/sys/net/ipv4/ip_forward",
				"backup create", "backup list", "rollout status", "access list", "support-bundle", "config export", "plan --exit-code"} {
				w.Must(strings.Fields(command)...)
			}
			w.Overrides["HCLOUD_TOKEN"] = w.API.NewToken()
			w.Must("rotate", "hetzner-token", "--yes")
			w.Apply(behindNAT(3, "{type: cx23}"), "--allow-delete")
		})
		w.expect("egress addresses", w.egress(), first...)
		for _, server := range w.natServers() {
			if journal := w.Must("logs", server.Name); strings.Contains(journal, w.API.Token()) {
				w.t.Errorf("%s has the token", server.Name)
			}
		}
		w.Must("destroy", "--yes")
		w.expect("what is left", w.API.Resources())
	})
}

func TestSoldOutTypeLeavesASoleNATAsItWas(t *testing.T) {
	inWorld(t, func(w world) {
		before := behindNAT(1, "{type: cx23}")
		w.Apply(before)
		addresses := w.egress()
		w.Fault("sold-out-unlisted", "cx33")
		w.keepingAWayOut(func() {
			w.WriteFile("cluster.yaml", behindNAT(1, "{type: cx33}"))
			w.fails(1, "sold-out", "apply", "--yes")
			w.Apply(before)
		})
		w.expectServers("prod-cp-1", "prod-general-1", "prod-nat-1")
		w.expect("egress addresses", w.egress(), addresses...)
	})
}

func TestStandbyNATMovesOnlyWhenTheFileSaysSo(t *testing.T) {
	inWorld(t, func(w world) {
		file := behindNAT(1, "{type: cx23, count: 2}")
		w.Apply(file)
		addresses := w.egress()
		w.Apply(strings.Replace(file, "[fsn1, nbg1, hel1]", "[fsn1, hel1]", 1))
		w.expect("egress addresses", w.egress(), addresses...)
		w.expectNoChanges()

		w.WriteFile("cluster.yaml", behindNAT(1, "{type: cx23, count: 2, standby_location: hel1}"))
		w.refusesWithNoWrite("delete-not-allowed", "apply", "--yes")
		w.keepingAWayOut(func() { w.Must("apply", "--yes", "--allow-delete") })
		if at := w.cloudServer("prod-nat-3").Location.Name; at != "hel1" || len(w.natServers()) != 2 || w.countAtHetzner("primary_ip") != 4 {
			w.t.Errorf("the new standby is in %s, and the project has %v", at, w.API.Resources())
		}
	})
}

func TestRestoreAndRecoveryBehindNAT(t *testing.T) {
	inWorld(t, func(w world) {
		w.Apply(behindNAT(3, "{type: cx23, count: 2}"))
		addresses, first := w.egress(), w.activeNAT()
		backup := decode[struct{ Name string }](w, w.Must("backup", "create", "-o", "json")).Name
		// The backup's record then names a dead NAT server as the active one.
		w.Fault("power-off", first)
		w.expectFailover(first)
		w.Hkctl(w.t.Context(), "restore", backup, "--yes")
		w.Must("apply", "--yes")
		w.activeNAT()

		w.Fault("delete-server", "prod-cp-2")
		w.Fault("delete-server", "prod-cp-3")
		time.Sleep(time.Minute)
		w.Must("recover", "--yes")
		w.Must("apply", "--yes", "--allow-delete")
		w.Must("doctor")
		w.expect("egress addresses", w.egress(), addresses...)
	})
}

func TestLogsBehindALoadBalancerOutliveTheQuorum(t *testing.T) {
	inWorld(t, func(w world) {
		w.Apply(behindNAT(3, "{type: cx23}"))
		for _, name := range []string{"prod-cp-1", "prod-cp-2", "prod-cp-3"} {
			w.Fault("k3s-failure", name, "no-quorum")
		}
		time.Sleep(time.Minute)
		for range 4 { // Each run is given another control plane.
			w.Must("logs", "prod-nat-1")
		}
	})
}
