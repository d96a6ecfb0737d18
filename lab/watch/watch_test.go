package watch

import (
	"fmt"
	"net/netip"
	"os"
	"path/filepath"
	"slices"
	"strings"
	"testing"
	"testing/synctest"
	"time"

	"github.com/hkctl/hkctl/lab/hetzner"
	"github.com/hkctl/hkctl/lab/machine"
)

// bench is a watch in virtual time, where each step takes a second.
type bench struct {
	*Watch
	t   *testing.T
	dir string
}

func (b bench) write(by hetzner.Actor, before, after *hetzner.Resource) {
	time.Sleep(time.Second)
	b.Wrote(hetzner.Write{By: by, Before: before, After: after})
}

func (b bench) server(id int64, name string, labels map[string]string) *hetzner.Resource {
	server := &hetzner.Resource{Kind: "server", ID: id, Name: name, Labels: labels, Ran: true}
	b.write(hetzner.Hkctl, nil, server)
	return server
}

func (b bench) run(command, printed string) *Run {
	time.Sleep(time.Second)
	run := b.Begin(b.dir, strings.Fields(command))
	fmt.Fprint(run, printed)
	return run
}

func (b bench) apply(file string) {
	if err := os.WriteFile(filepath.Join(b.dir, "cluster.yaml"), []byte("name: prod\n"+file), 0o600); err != nil {
		b.t.Fatal(err)
	}
	b.run("apply --yes", "").End(0)
}

func (b bench) expect(want ...Kind) {
	b.t.Helper()
	var got []Kind
	for _, l := range b.TakeUnapproved() {
		got = append(got, l.Kind)
	}
	if !slices.Equal(got, want) {
		b.t.Errorf("got the losses %v, want %v", got, want)
	}
}

func onBench(t *testing.T, test func(bench)) {
	synctest.Test(t, func(t *testing.T) { test(bench{&Watch{}, t, t.TempDir()}) })
}

const (
	heading  = "Plan for cluster prod: 1 delete\n"
	deletion = "  delete  server  prod-a-1  the pool shrinks"
	listing  = "Destroying cluster prod deletes 1 resource:\n  server  prod-a-1  4 EUR\n"
)

func TestWhatApprovesTheLossOfAServer(t *testing.T) {
	for name, c := range map[string]struct {
		command, printed string
		status           int
		old, approves    bool
	}{
		"an allowed plan":             {"apply --allow-delete", heading + deletion + "  [loss: server 7]\n", 0, false, true},
		"one that was cut short":      {"-f x.yaml apply --allow-delete", heading + deletion + "  [loss: server 7]\n", -1, false, true},
		"one on a terminal":           {"apply --allow-delete", "\x1b[1m" + heading + deletion + "  \x1b[31m[loss: server 7]\x1b[0m\r\n", 0, false, true},
		"a replacement":               {"node replace prod-a-1", heading + deletion + "  [loss: server 7]\n", 0, false, true},
		"a destroy":                   {"destroy", listing, 0, false, true},
		"the first release's name":    {"apply --allow-delete", heading + deletion + "\n", 0, true, true},
		"an older controller's name":  {"apply --allow-delete", heading + deletion + "  [loss]\n", 0, false, true},
		"no flag":                     {"apply", heading + deletion + "  [loss: server 7]\n", 0, false, false},
		"only a plan":                 {"plan", heading + deletion + "  [loss: server 7]\n", 0, false, false},
		"a refusal":                   {"apply --allow-delete", heading + deletion + "  [loss: server 7]\n", 2, false, false},
		"another ID":                  {"apply --allow-delete", heading + deletion + "  [loss: server 71]\n", 0, false, false},
		"another kind":                {"apply --allow-delete", heading + deletion + "  [loss: backups 7]\n", 0, false, false},
		"a name alone":                {"apply --allow-delete", heading + deletion + "\n", 0, false, false},
		"a line of a diff":            {"apply --allow-delete", heading + "      + text: [loss: server 7]\n", 0, false, false},
		"a line of progress":          {"apply --allow-delete", heading + "Monthly cost\n" + deletion + "  [loss: server 7]\n", 0, false, false},
		"a replacement with no plan":  {"node replace prod-a-1", "", 0, false, false},
		"a destroy that lists others": {"destroy", strings.Replace(listing, "prod-a-1", "prod-a-10", 1), 0, false, false},
	} {
		t.Run(name, func(t *testing.T) {
			onBench(t, func(b bench) {
				server := b.server(7, "prod-a-1", nil)
				run := b.run(c.command, c.printed)
				if c.old {
					run.OfFirstRelease()
				}
				b.write(hetzner.Hkctl, server, nil)
				if run.End(c.status); c.approves {
					b.expect()
				} else {
					b.expect(Server)
				}
			})
		})
	}
}

func TestApprovalComesFirstAndIsSpent(t *testing.T) {
	onBench(t, func(b bench) {
		off := b.server(7, "prod-a-1", nil)
		on := *off
		on.Backups = true
		cycle := func(between func()) {
			b.write(hetzner.Hkctl, off, &on)
			between()
			b.write(hetzner.Hkctl, &on, off)
		}
		approve := func() {
			b.run("apply --allow-delete", heading+"  delete  backups  prod-a-1  [loss: backups 7]\n").End(0)
		}
		cycle(func() {})
		approve()
		b.expect(Backups)
		cycle(approve)
		b.expect()
		cycle(func() {})
		b.expect(Backups)
	})
}

func TestSettingsGrantOnlyTheirOwnServers(t *testing.T) {
	onBench(t, func(b bench) {
		const pools = "workers: [{name: a}, {name: burst, autoscale: {max: 3}}]\n"
		lose := func(id int64, harmed bool, key, value string) {
			server := b.server(id, "prod-x", map[string]string{key: value})
			if harmed {
				b.Harm(id)
			}
			b.write(hetzner.Hkctl, server, nil)
		}
		b.apply(pools + "rollout: {replace_dead_workers: {enabled: true}}")
		lose(1, true, "hkctl/pool", "a")
		lose(2, false, "hcloud/node-group", "prod-burst-1234abcd")
		b.expect()
		lose(3, false, "hkctl/pool", "a")
		lose(4, true, "hkctl/pool", "cp")
		b.expect(Server, Server)
		b.apply("workers: [{name: a}]")
		lose(5, true, "hkctl/pool", "a")
		lose(6, false, "hcloud/node-group", "prod-burst-1234abcd")
		b.expect(Server, Server)
	})
}

func TestWhatIsNoLoss(t *testing.T) {
	onBench(t, func(b bench) {
		b.write(hetzner.Someone, b.server(1, "prod-a-1", nil), nil)
		stillOff := b.server(2, "prod-a-2", nil)
		stillOff.Ran = false
		b.write(hetzner.Hkctl, stillOff, nil)
		labelled := b.server(3, "prod-a-3", map[string]string{"team": "web"})
		b.write(hetzner.Hkctl, labelled, &hetzner.Resource{Kind: "server", ID: 3})

		gateway := netip.MustParseAddr("10.0.0.2")
		bare := &hetzner.Resource{Kind: "network", ID: 4, Members: map[netip.Addr]int64{gateway: 3}}
		routed := *bare
		routed.Routes = []machine.Route{{Destination: netip.MustParsePrefix("10.42.0.0/24"), Gateway: gateway}}
		b.write(hetzner.Hkctl, nil, bare)
		b.write(hetzner.CCM, bare, &routed)
		b.write(hetzner.CCM, &routed, bare)
		b.expect()
	})
}

func TestLoadBalancerIsLostByWhoeverDeletedItsService(t *testing.T) {
	service, namespace := KubeObject{Kind: "Service", Namespace: "shop", Name: "web", UID: "s"}, KubeObject{Kind: "Namespace", Name: "shop", UID: "n"}
	for _, c := range []struct {
		deleted KubeObject
		byHkctl bool
		want    []Kind
	}{{service, false, nil}, {namespace, false, nil}, {service, true, []Kind{LoadBalancer}}, {namespace, true, []Kind{Object, LoadBalancer}}} {
		onBench(t, func(b bench) {
			b.WroteToKubernetes(KubeWrite{Object: service, At: time.Now()})
			balancer := &hetzner.Resource{Kind: "load_balancer", ID: 1, Labels: map[string]string{"hcloud-ccm/service-uid": "s"}}
			b.write(hetzner.CCM, nil, balancer)
			b.WroteToKubernetes(KubeWrite{Object: c.deleted, Deleted: true, ByHkctl: c.byHkctl, At: time.Now()})
			b.write(hetzner.CCM, balancer, nil)
			b.expect(c.want...)
		})
	}
}
