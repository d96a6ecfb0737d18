package virtual

import (
	"fmt"
	"slices"
	"strings"
	"testing"
	"time"

	"github.com/hetznercloud/hcloud-go/v2/hcloud"

	"github.com/hkctl/hkctl/lab/scenarios"
)

var threeControlPlanes = []string{"prod-cp-1", "prod-cp-2", "prod-cp-3"}

// codesAndNodes lists a report's errors as "code node", in order.
func codesAndNodes(report scenarios.Report) (errors []string) {
	for _, f := range errorsIn(report) {
		errors = append(errors, strings.TrimSpace(f.Code+" "+f.Node))
	}
	slices.Sort(errors)
	return errors
}

// doctor returns its document, and holds its exit status to the verdict.
func (w world) doctor() scenarios.Status {
	w.t.Helper()
	result := w.Hkctl(w.t.Context(), "doctor", "-o", "json")
	document := decode[scenarios.Status](w, result.Stdout)
	if (result.Status == 0) != (document.Verdict == "ready" || document.Verdict == "working") {
		w.t.Fatalf("doctor exits %d with %s", result.Status, result.Stdout)
	}
	return document
}

func (w world) expectVerdict(want string) scenarios.Status {
	w.t.Helper()
	got := w.doctor()
	if got.Verdict != want {
		w.t.Fatalf("the verdict is not %s: %+v", want, got)
	}
	return got
}

func TestDoctorFailsWhileKubernetesIsDown(t *testing.T) {
	for _, failure := range []string{"hangs", "no-quorum"} {
		for _, controlPlanes := range []int{1, 3} {
			t.Run(fmt.Sprint(failure, controlPlanes), func(t *testing.T) {
				inWorld(t, func(w world) {
					w.Apply(cluster(controlPlanes, 1))
					for _, name := range threeControlPlanes[:controlPlanes] {
						w.Fault("k3s-failure", name, failure)
					}
					time.Sleep(3 * time.Second)
					for range 6 {
						w.expectVerdict("faulty")
						time.Sleep(10 * time.Second)
					}
					w.faultOn("heal", threeControlPlanes[:controlPlanes]...)
					w.awaitReady()
				})
			})
		}
	}
}

func TestWorkHidesNoFaultThatItDidNotCause(t *testing.T) {
	for name, c := range map[string]struct {
		verb, fault, code string
		// head is how long the fault has lasted when the command is given.
		head time.Duration
	}{
		"cut off":            {"reboot", "partition", "node-unreachable", 30 * time.Second},
		"cut off just now":   {"reboot", "partition", "node-unreachable", 0},
		"cut off, no reboot": {"restart", "partition", "node-unreachable", 0},
		"cut off, an update": {"update", "partition", "node-unreachable", 0},
		"no agent":           {"restart", "stop-agent", "node-unreachable", 0},
	} {
		t.Run(name, func(t *testing.T) {
			inWorld(t, func(w world) {
				w.Apply(cluster(1, 2))
				w.Fault(c.fault, "prod-general-1")
				time.Sleep(c.head)
				w.interrupted(30*time.Second, "node", c.verb, "prod-general-1", "--yes")
				w.expect("errors", codesAndNodes(w.expectVerdict("faulty").Report), c.code+" prod-general-1")
			})
		})
	}
	t.Run("Kubernetes, while a worker is drained", func(t *testing.T) {
		inWorld(t, func(w world) {
			w.Apply(cluster(1, 2))
			w.Fault("stuck-drain", "prod-general-1")
			w.interrupted(10*time.Second, "node", "reboot", "prod-general-1", "--yes")
			w.expectVerdict("working")
			w.Fault("k3s-failure", "prod-cp-1", "hangs")
			time.Sleep(3 * time.Second)
			w.expect("errors", codesAndNodes(w.expectVerdict("faulty").Report), "kubernetes-down")
		})
	})
}

func TestHungK3sIsWaitedForByNameAndThenAnError(t *testing.T) {
	inWorld(t, func(w world) {
		w.Apply(cluster(1, 2))
		w.Fault("k3s-failure", "prod-general-1", "hangs")
		w.Fault("reset", "prod-general-1") // After a crash of k3s, doctor would wait for the outcome instead.
		time.Sleep(25 * time.Second)
		w.expectText(w.Must("doctor"), []string{"not ready", "prod-general-1: ", "k3s", "until"}, []string{"No errors"})
		w.expectText(strings.Join(w.expectVerdict("working").WaitingFor, "\n"), []string{"prod-general-1"}, nil)
		time.Sleep(time.Minute)
		w.expect("errors", codesAndNodes(w.expectVerdict("faulty").Report), "node-down prod-general-1")
	})
}

func TestMetricsGiveDoctorsVerdict(t *testing.T) {
	inWorld(t, func(w world) {
		w.Apply(cluster(1, 2, "controller: {metrics: {enabled: true, port: 9745}}"))
		w.expectVerdict("ready")
		w.expectMetrics(w.scrape("prod-cp-1", 9745), `hkctl_cluster_verdict{verdict="ready"} 1`)
		w.Fault("power-off", "prod-general-2")
		time.Sleep(5 * time.Second)
		w.expectVerdict("faulty")
		w.expectMetrics(w.scrape("prod-cp-1", 9745), `hkctl_cluster_verdict{verdict="faulty"} 1`, `hkctl_cluster_verdict{verdict="ready"} 0`)
	})
}

func (w world) deleteBalancers(balancers ...*hcloud.LoadBalancer) {
	w.t.Helper()
	for _, balancer := range balancers {
		_, _, err := w.API.Client().LoadBalancer.DeleteWithResult(w.t.Context(), balancer)
		w.inConsole(nil, nil, err)
	}
}

func TestDeletedLoadBalancersAreNamedAndApplyMakesThemAgain(t *testing.T) {
	inWorld(t, func(w world) {
		w.Apply(cluster(1, 1, "api: {load_balancer: {enabled: true}}"))
		for round, pause := range []time.Duration{4 * time.Second, 15 * time.Minute, 0} {
			time.Sleep(time.Minute) // A CCM that is still at work would make its load balancer again by itself.
			w.deleteBalancers(w.balancers())
			if time.Sleep(pause); pause > 0 {
				w.expect("errors", codesAndNodes(w.expectVerdict("faulty").Report), "load-balancer-gone", "load-balancer-gone")
				if endpoints := w.status().Endpoints; w.countAtHetzner("load_balancer")+len(endpoints.API)+len(endpoints.Ingress) > 0 {
					w.t.Fatalf("with no apply, there are %v and %+v", w.API.Resources(), endpoints)
				}
			}
			w.expectText(w.Must("plan"), []string{"prod-api", "traefik", "certificate"}, nil)
			applied := decode[scenarios.Status](w, w.Must("apply", "--yes", "-o", "json"))
			api, ingress := w.balancers()
			w.expect("api", applied.Endpoints.API, api.PublicNet.IPv4.IP.String())
			w.expect("ingress", applied.Endpoints.Ingress[:1], ingress.PublicNet.IPv4.IP.String())
			if restarts := len(w.nodesWith("node-restarted")); restarts != round+1 {
				w.t.Errorf("k3s was restarted %d times for %d new addresses", restarts, round+1)
			}
			w.expectVerdict("ready")
			w.expectNoChanges()
		}
	})
}

func TestMissingFirewallIsNamedAndApplyPutsItBack(t *testing.T) {
	inWorld(t, func(w world) {
		w.Apply(cluster(1, 1))
		firewalls := w.API.Client().Firewall
		for _, deleted := range []bool{false, true} {
			wall, _, err := firewalls.GetByName(w.t.Context(), "prod")
			w.inConsole(nil, nil, err)
			_, _, err = firewalls.RemoveResources(w.t.Context(), wall, wall.AppliedTo)
			w.inConsole(nil, nil, err)
			if time.Sleep(10 * time.Second); deleted {
				_, err = firewalls.Delete(w.t.Context(), wall)
				w.inConsole(nil, nil, err)
			}
			w.expect("errors", codesAndNodes(w.expectVerdict("faulty").Report), "firewall-missing")
			began := time.Now()
			if w.Must("apply", "--yes"); time.Since(began) > 30*time.Second {
				w.t.Errorf("the apply took %s", time.Since(began))
			}
			w.expectVerdict("ready")
			w.expectNoChanges()
		}
	})
}

func TestApplyMakesTheLoadBalancerThatWasItsOnlyWayIn(t *testing.T) {
	inWorld(t, func(w world) {
		w.Apply(strings.Replace(cluster(1, 1, "api: {load_balancer: {enabled: true}}", "network: {nat: {type: cx23}}"), "count: 1}", "count: 1, public_ipv4: false, public_ipv6: false}", 1))
		api, _ := w.balancers()
		w.deleteBalancers(api)
		w.fails(1, "load-balancer-gone", "doctor")
		w.Must("apply", "--yes")
		w.expectVerdict("ready")
		w.expectNoChanges()
	})
}

func TestCommandsWaitOutATakeover(t *testing.T) {
	for _, command := range []string{"plan", "status", "events", "rollout pause", "kubeconfig", "apply --yes", "doctor"} {
		t.Run(command, func(t *testing.T) {
			inWorld(t, func(w world) {
				w.Apply(cluster(3, 0))
				active := w.status().Controller
				w.Fault("power-off", active)
				if command == "doctor" {
					w.expect("errors", codesAndNodes(w.expectVerdict("faulty").Report), "node-server-off "+active)
					return
				}
				w.Must(strings.Fields(command)...)
			})
		})
	}
}

func TestApplyPowersOnControlPlanesWithOrWithoutAQuorum(t *testing.T) {
	for _, off := range []int{2, 3} {
		for _, pause := range []time.Duration{time.Second, 2 * time.Minute} {
			t.Run(fmt.Sprint(off, " for ", pause), func(t *testing.T) {
				inWorld(t, func(w world) {
					w.Apply(cluster(3, 1))
					w.faultOn("power-off", threeControlPlanes[:off]...)
					if time.Sleep(pause); pause > time.Second {
						named := ""
						for _, f := range errorsIn(w.expectVerdict("faulty").Report) {
							named += f.Message
							w.expectText(f.Fix, []string{"`hkctl apply`"}, []string{"firewall"})
						}
						w.expectText(named, threeControlPlanes[:off], nil)
						w.fails(2, "not-confirmed", "apply")
					}
					w.Must("apply", "--yes")
					w.expectVerdict("ready")
					w.expectMembers(threeControlPlanes...)
				})
			})
		}
	}
}

// For some seconds the active controller answers and plans, and can save nothing.
func TestApplyPowersOnControlPlanesBeforeTheLastHasNoticed(t *testing.T) {
	for _, pause := range []time.Duration{0, 4 * time.Second, 8 * time.Second, 12 * time.Second} {
		t.Run(pause.String(), func(t *testing.T) {
			inWorld(t, func(w world) {
				w.Apply(cluster(3, 0))
				active := w.status().Controller
				w.faultOn("power-off", slices.DeleteFunc(slices.Clone(threeControlPlanes), func(name string) bool { return name == active })...)
				time.Sleep(pause)
				w.Must("apply", "--yes")
				w.expectVerdict("ready")
			})
		})
	}
}

func TestEveryStrayIsNamed(t *testing.T) {
	inWorld(t, func(w world) {
		w.Apply(cluster(1, 1))
		strays := []string{"stray-a", "stray-b", "stray-c"}
		for _, name := range strays {
			_, _, err := w.API.Client().Server.Create(w.t.Context(), hcloud.ServerCreateOpts{
				Name: name, Labels: w.cloudServer("prod-general-1").Labels,
				ServerType: &hcloud.ServerType{Name: "cx23"}, Image: &hcloud.Image{Name: "debian-13"}, Location: &hcloud.Location{Name: "fsn1"},
			})
			w.inConsole(nil, nil, err)
			time.Sleep(5 * time.Second)
			w.Must("status")
		}
		for _, command := range []string{"doctor", "events"} {
			w.expectText(w.Must(command), strays, []string{"no longer so"})
		}
	})
}

func TestApplyJustAfterACureDoesNotFailOnTheOldFinding(t *testing.T) {
	for fault, code := range map[string]string{
		"k3s-failure prod-general-1 kubelet-flag":  "k3s-bad-argument",
		"k3s-failure prod-general-1 node-password": "k3s-node-password",
		"k3s-failure prod-cp-1 critical-mismatch":  "k3s-config-mismatch",
	} {
		t.Run(fault, func(t *testing.T) {
			inWorld(t, func(w world) {
				w.Apply(cluster(1, 1))
				args := strings.Fields(fault)
				w.Fault(args[0], args[1:]...)
				time.Sleep(2 * time.Minute)
				w.fails(1, code, "apply", "--yes")
				w.Fault("heal", args[1])
				w.Must("apply", "--yes")
			})
		})
	}
}

func TestProgressCountsNoNodeAsDoneOrDownThatIsNot(t *testing.T) {
	for _, controlPlanes := range []int{1, 3} {
		t.Run(fmt.Sprint(controlPlanes), func(t *testing.T) {
			asSlowAsHetzner(t, func(w world) {
				w.Apply(cluster(controlPlanes, 2, "k3s: {version: v1.33}"))
				w.WriteFile("cluster.yaml", cluster(controlPlanes, 2, "k3s: {version: v1.34}"))
				upgrade := w.begin("apply", "--yes")
				time.Sleep(15 * time.Second)
				w.expectText(w.Must("status"), []string{fmt.Sprintf("0 of %d nodes", controlPlanes+2)}, nil)
				w.expectVerdict("working")
				upgraded := <-upgrade
				rebooted := w.Hkctl(w.t.Context(), "node", "reboot", w.status().Controller, "--yes")
				if upgraded.Status+rebooted.Status != 0 {
					w.t.Fatal(upgraded, rebooted)
				}
				w.expectText(upgraded.Stderr+rebooted.Stderr, nil, []string{": down", "error:"})
			})
		})
	}
}

func TestScaleDownRepairsNothing(t *testing.T) {
	inWorld(t, func(w world) {
		w.Apply(cluster(1, 3) + autoscaled)
		w.awaitServing(w.autoscale("burst", 4)...)
		time.Sleep(3 * time.Minute)
		w.autoscale("burst", 0)
		time.Sleep(time.Minute)
		w.Apply(cluster(1, 1)+autoscaled, "--allow-delete")
		w.expect("repairs", w.nodesWith("repaired"))
		w.expectNoErrorEver()
	})
}
