package virtual

import (
	"cmp"
	"slices"
	"strings"
	"testing"
	"time"

	"github.com/hetznercloud/hcloud-go/v2/hcloud"
)

// withPool returns a cluster file of one control plane and two workers, whose pool has more settings.
func withPool(settings string, more ...string) string {
	return strings.Replace(cluster(1, 2, more...), "type: cx33,", "type: cx33, "+settings+",", 1)
}

type hetznerPlan struct {
	Changes []struct {
		Kind, Name  string
		Destructive bool
	}
	Cost struct {
		Before int `json:"before_cents"`
		After  int `json:"after_cents"`
	}
}

// expectLossesOf checks the kinds of a file's losses, and that --yes alone refuses them with no write.
func (w world) expectLossesOf(file string, kinds ...string) {
	w.t.Helper()
	w.WriteFile("cluster.yaml", file)
	var got []string
	for _, change := range decode[hetznerPlan](w, w.Must("plan", "-o", "json")).Changes {
		if change.Destructive {
			got = append(got, change.Kind)
		}
	}
	w.expect("losses", slices.Sorted(slices.Values(got)), kinds...)
	w.refusesWithNoWrite("delete-not-allowed", "apply", "--yes")
}

func (w world) refusesWithNoWrite(code string, args ...string) {
	w.t.Helper()
	before := w.API.Resources()
	w.fails(2, code, args...)
	time.Sleep(time.Minute)
	w.expect("resources", w.API.Resources(), before...)
}

func (w world) expectNoChanges() { w.t.Helper(); w.Must("plan", "--exit-code") }

func (w world) inConsole(action *hcloud.Action, _ *hcloud.Response, err error) {
	w.t.Helper()
	if err = cmp.Or(err, w.API.Client().Action.WaitFor(w.t.Context(), action)); err != nil {
		w.t.Fatal(err)
	}
}

func (w world) cloudServer(name string) *hcloud.Server {
	w.t.Helper()
	server, _, err := w.API.Client().Server.GetByName(w.t.Context(), name)
	if err != nil || server == nil {
		w.t.Fatalf("server %s: %v", name, err)
	}
	return server
}

func (w world) countAtHetzner(kind string) int {
	return len(slices.DeleteFunc(w.API.Resources(), func(resource string) bool { return !strings.HasPrefix(resource, kind+" ") }))
}

func TestBackupsAddressesAndBalancersGoOnlyAsApprovedLosses(t *testing.T) {
	inWorld(t, func(w world) {
		w.Apply(withPool("backups: true, floating_ip: true", "api: {load_balancer: {enabled: true}}"))
		w.expectLossesOf(cluster(1, 2), "backups", "backups", "floating-ip", "floating-ip", "load-balancer")
		after := decode[hetznerPlan](w, w.Must("plan", "-o", "json")).Cost.After
		w.Must("apply", "--yes", "--allow-delete")
		if w.countAtHetzner("floating_ip") != 0 || w.countAtHetzner("load_balancer") != 1 || w.cloudServer("prod-general-1").BackupWindow != "" {
			w.t.Errorf("left: %v", w.API.Resources())
		}
		if now := decode[hetznerPlan](w, w.Must("plan", "--exit-code", "-o", "json")).Cost.Before; now != after || now == 0 {
			w.t.Errorf("it costs %v, and the plan said %v", now, after)
		}
	})
}

func TestProtectionIsLiftedOnlyByAnApplyOfItsOwn(t *testing.T) {
	const api, protect = "api: {load_balancer: {enabled: true}}", "delete_protection: {load_balancers: true, floating_ips: true}"
	inWorld(t, func(w world) {
		w.Apply(withPool("floating_ip: true, delete_protection: true", api, protect))
		for _, file := range []string{
			withPool("floating_ip: true, delete_protection: true"),
			withPool("delete_protection: true", api),
			strings.Replace(withPool("floating_ip: true", api, protect), "count: 2", "count: 1", 1),
			withPool("floating_ip: true, delete_protection: true", api, protect, "ingress: {load_balancer: {enabled: false}}"),
		} {
			w.WriteFile("cluster.yaml", file)
			w.refusesWithNoWrite("resource-protected", "apply", "--yes", "--allow-delete")
		}
		w.expectLossesOf(withPool("floating_ip: true", api), slices.Repeat([]string{"protection"}, 6)...)
		w.Must("apply", "--yes", "--allow-delete")
		w.expectNoChanges()
		w.Apply(cluster(1, 1), "--allow-delete")
		w.expectNoChanges()
	})
}

func TestWhatWasSetInTheConsoleStays(t *testing.T) {
	inWorld(t, func(w world) {
		w.Apply(withPool("server_labels: {ours: a, goes: b}"))
		ctx, servers, server := w.t.Context(), &w.API.Client().Server, w.cloudServer("prod-general-2")
		server.Labels["theirs"] = "c"
		_, _, err := servers.Update(ctx, server, hcloud.ServerUpdateOpts{Labels: server.Labels})
		w.inConsole(nil, nil, err)
		w.inConsole(servers.ChangeProtection(ctx, server, hcloud.ServerChangeProtectionOpts{Delete: new(true), Rebuild: new(true)}))
		w.inConsole(servers.EnableBackup(ctx, server, ""))
		w.expectNoChanges()

		w.refusesWithNoWrite("resource-protected", "node", "replace", "prod-general-2", "--yes")
		w.WriteFile("cluster.yaml", cluster(1, 1))
		w.refusesWithNoWrite("resource-protected", "apply", "--yes", "--allow-delete")
		w.Must("node", "replace", "prod-general-1", "--yes")
		w.Must("node", "reboot", "prod-cp-1", "--yes")
		w.Apply(withPool("server_labels: {ours: a}"))
		now := w.cloudServer("prod-general-2")
		if !now.Protection.Delete || now.BackupWindow == "" || now.Labels["theirs"] != "c" || now.Labels["ours"] != "a" || now.Labels["goes"] != "" {
			w.t.Errorf("protection %v, backups %q, labels %v", now.Protection, now.BackupWindow, now.Labels)
		}
	})
}

func TestReplacingAProtectedControlPlaneIsRefusedAtOnce(t *testing.T) {
	inWorld(t, func(w world) {
		w.Apply(strings.Replace(cluster(3, 0), "type: cx23,", "type: cx23, delete_protection: true,", 1))
		w.refusesWithNoWrite("resource-protected", "node", "replace", "prod-cp-2", "--yes")
		w.expectMembers("prod-cp-1", "prod-cp-2", "prod-cp-3")
	})
}

func TestRenamedServerKeepsItsVolumeAndItsAddress(t *testing.T) {
	inWorld(t, func(w world) {
		const pool = "floating_ip: true, volumes: [{name: data, size: 10G, mount: /var/data}]"
		w.Apply(withPool(pool))
		server := w.cloudServer("prod-general-1")
		_, _, err := w.API.Client().Server.Update(w.t.Context(), server, hcloud.ServerUpdateOpts{Name: "renamed"})
		w.inConsole(nil, nil, err)
		w.Apply(withPool(strings.Replace(pool, "10G", "20G", 1), "delete_protection: {floating_ips: true}"))
		volume, _, err := w.API.Client().Volume.GetByID(w.t.Context(), server.Volumes[0].ID)
		if err != nil || volume.Size != 20 || w.countAtHetzner("volume") != 2 || w.countAtHetzner("floating_ip") != 2 {
			w.t.Errorf("volume %+v (%v) among %v", volume, err, w.API.Resources())
		}
		w.expectNoChanges()
	})
}

func TestIngressBalancerGoesWithTheLastWorkerWhateverItsName(t *testing.T) {
	inWorld(t, func(w world) {
		w.Apply(cluster(1, 0))
		w.Apply(cluster(1, 2))
		balancers, err := w.API.Client().LoadBalancer.All(w.t.Context())
		w.inConsole(nil, nil, err)
		_, _, err = w.API.Client().LoadBalancer.Update(w.t.Context(), balancers[0], hcloud.LoadBalancerUpdateOpts{Name: "renamed"})
		w.inConsole(nil, nil, err)
		w.expectLossesOf(cluster(1, 0), "load-balancer", "server", "server")
		w.Must("apply", "--yes", "--allow-delete")
		if w.countAtHetzner("load_balancer") != 0 {
			w.t.Errorf("left: %v", w.API.Resources())
		}
		w.expectNoChanges()
	})
}

func TestIngressBalancerCannotMove(t *testing.T) {
	inWorld(t, func(w world) {
		w.Apply(cluster(1, 1))
		for _, move := range []string{
			"ingress: {load_balancer: {location: nbg1}}",
			`addons: {traefik: {values: {service: {annotations: {load-balancer.hetzner.cloud/location: nbg1}}}}}`,
		} {
			w.WriteFile("cluster.yaml", cluster(1, 1, move))
			w.refusesWithNoWrite("setting-fixed", "apply", "--yes", "--allow-delete")
		}
	})
}

func TestKeptVolumeStaysInTheCost(t *testing.T) {
	inWorld(t, func(w world) {
		w.Apply(withPool("volumes: [{name: data, size: 100G, mount: /var/data}]"))
		before := decode[hetznerPlan](w, w.Must("plan", "-o", "json")).Cost
		w.Apply(withPool("volumes: [{name: other, size: 100G, mount: /var/other}]"), "--allow-delete")
		if now := decode[hetznerPlan](w, w.Must("plan", "-o", "json")).Cost; now.Before <= before.Before || now.After != now.Before {
			w.t.Errorf("with a kept volume it costs %+v, and before %+v", now, before)
		}
	})
}

func TestProtectionCoversWhatOutlivedItsNode(t *testing.T) {
	inWorld(t, func(w world) {
		const pool = "floating_ip: true, volumes: [{name: data, size: 10G, mount: /var/data}]"
		w.Apply(withPool(pool))
		sized := func(count string, more ...string) string {
			return strings.Replace(withPool(pool, more...), "count: 2", "count: "+count, 1)
		}
		const protect = "delete_protection: {volumes: true, floating_ips: true}"
		w.Apply(sized("1"), "--allow-delete")
		w.Apply(sized("1", protect))
		w.Apply(sized("0", protect), "--allow-delete")
		// Two volumes and one address, none of which has a node.
		w.expectLossesOf(sized("0"), slices.Repeat([]string{"protection"}, 3)...)
		w.Must("apply", "--yes", "--allow-delete")
		w.Must("destroy", "--yes", "--volumes")
		w.expect("resources", w.API.Resources())
	})
}

func TestIngressBalancersTypeIsPutBackByAPlan(t *testing.T) {
	inWorld(t, func(w world) {
		w.Apply(cluster(1, 1))
		ctx, api := w.t.Context(), &w.API.Client().LoadBalancer
		balancers, err := api.All(ctx)
		w.inConsole(nil, nil, err)
		w.inConsole(api.ChangeType(ctx, balancers[0], hcloud.LoadBalancerChangeTypeOpts{LoadBalancerType: &hcloud.LoadBalancerType{Name: "lb21"}}))
		if shown := w.Must("plan"); !strings.Contains(shown, "change its type to lb11") {
			w.t.Errorf("the plan is %s", shown)
		}
		w.Must("apply", "--yes")
		w.expectNoChanges()
	})
}

func TestDeletedIngressBalancerIsInThePlan(t *testing.T) {
	inWorld(t, func(w world) {
		w.Apply(cluster(1, 1))
		balancers, err := w.API.Client().LoadBalancer.All(w.t.Context())
		w.inConsole(nil, nil, err)
		_, _, err = w.API.Client().LoadBalancer.DeleteWithResult(w.t.Context(), balancers[0])
		w.inConsole(nil, nil, err)
		if shown := w.Must("plan"); !strings.Contains(shown, balancers[0].Name) {
			w.t.Errorf("the plan is %s", shown)
		}
		w.Must("apply", "--yes")
		w.expectNoChanges()
	})
}
