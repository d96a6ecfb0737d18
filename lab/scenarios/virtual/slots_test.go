package virtual

import (
	"fmt"
	"net/http"
	"slices"
	"strconv"
	"strings"
	"sync/atomic"
	"testing"
	"time"

	"github.com/hetznercloud/hcloud-go/v2/hcloud"

	"github.com/hkctl/hkctl/lab/sim"
	"github.com/hkctl/hkctl/proto/layout"
)

const dataVolume = "volumes: [{name: data, size: 10G, mount: /var/data}]"

// dbCluster returns a cluster file with one control plane, and a pool "db" with these settings.
func dbCluster(count int, settings string, more ...string) string {
	return fmt.Sprintf("version: 1\nname: prod\ncontrol_planes: [{name: cp, type: cx23, location: fsn1}]\nworkers:\n  - {name: db, type: cx33, location: fsn1, count: %d, %s}\n", count, settings) +
		strings.Join(more, "\n") + "\n"
}

// belongings is what a slot's server has.
type belongings struct{ rows, address string }

// fill writes a file on a node's volume that says whose it first was.
func (w world) fill(name string) belongings {
	w.machineOf(name).WriteFile("/var/data/rows", []byte(name), 0o600)
	return w.belongingsOf(name)
}

func (w world) belongingsOf(name string) (b belongings) {
	rows, _ := w.machineOf(name).ReadFile("/var/data/rows") // An empty volume has none.
	cards, _ := w.machineOf(name).Host().Network.Interfaces()
	for _, ip := range w.server(name).FloatingIPs {
		if strings.Contains(fmt.Sprint(cards), ip.String()+"/32") {
			b.address += ip.String()
		}
	}
	b.rows = string(rows)
	return b
}

func (w world) expectBelongings(name string, want belongings) {
	w.t.Helper()
	time.Sleep(time.Second) // A command may end as the agent is being told of its address.
	if got := w.belongingsOf(name); got != want {
		w.t.Fatalf("%s has %+v, want %+v", name, got, want)
	}
}

func (w world) expectCounts(volumes, addresses int) {
	w.t.Helper()
	if w.countAtHetzner("volume") != volumes || w.countAtHetzner("floating_ip") != addresses {
		w.t.Fatalf("want %d volumes and %d floating IPs among %v", volumes, addresses, w.API.Resources())
	}
}

func (w world) expectMentions(text string, mentions ...string) {
	w.t.Helper()
	for _, mention := range mentions {
		if !strings.Contains(text, mention) {
			w.t.Fatalf("want %q in:\n%s", mention, text)
		}
	}
}

func (w world) planOf(file string) string {
	w.t.Helper()
	w.WriteFile("cluster.yaml", file)
	result := w.Hkctl(w.t.Context(), "plan")
	return result.Stdout + result.Stderr
}

func (w world) warning(code string) string {
	for _, f := range w.status().Findings {
		if f.Code == code {
			return fmt.Sprint(f)
		}
	}
	return ""
}

func (w world) deleteInConsole(name string) {
	w.t.Helper()
	result, _, err := w.API.Client().Server.DeleteWithResult(w.t.Context(), w.cloudServer(name))
	w.inConsole(result.Action, nil, err)
}

func TestReplacementTakesOverItsSlot(t *testing.T) {
	const pool = dataVolume + ", floating_ip: true"
	for name, replace := range map[string]func(w world){
		"node replace": func(w world) {
			w.expectMentions(w.Hkctl(w.t.Context(), "node", "replace", "prod-db-1", "--yes").Stderr, "takes over the volume data", "takes over the floating IP")
		},
		"a deleted server": func(w world) {
			w.deleteInConsole("prod-db-1")
			w.Must("apply", "--yes")
		},
		"a server that is off": func(w world) {
			w.inConsole(w.API.Client().Server.Poweroff(w.t.Context(), w.cloudServer("prod-db-1")))
			time.Sleep(2 * time.Minute)
			w.Must("node", "replace", "prod-db-1", "--yes")
		},
		"replace_dead_workers": func(w world) {
			w.Apply(dbCluster(2, pool, "rollout: {replace_dead_workers: {enabled: true, after: 2m}}"))
			w.inConsole(w.API.Client().Server.Poweroff(w.t.Context(), w.cloudServer("prod-db-1")))
			time.Sleep(150 * time.Second)
			w.Eventually("its replacement is ready", func() bool { s := w.status(); return s.Ready && s.Node("prod-db-3").Ready })
		},
		"a renamed volume and address with no labels of their node": func(w world) {
			ctx, api, server := w.t.Context(), w.API.Client(), w.cloudServer("prod-db-1")
			labels := map[string]string{"hkctl/cluster": server.Labels["hkctl/cluster"]}
			_, _, err := api.Volume.Update(ctx, server.Volumes[0], hcloud.VolumeUpdateOpts{Name: "renamed", Labels: labels})
			w.inConsole(nil, nil, err)
			_, _, err = api.FloatingIP.Update(ctx, server.PublicNet.FloatingIPs[0], hcloud.FloatingIPUpdateOpts{Name: "renamed", Labels: labels})
			w.inConsole(nil, nil, err)
			w.Must("node", "replace", "prod-db-1", "--yes")
		},
	} {
		t.Run(name, func(t *testing.T) {
			inWorld(t, func(w world) {
				w.Apply(dbCluster(2, pool))
				first, second := w.fill("prod-db-1"), w.fill("prod-db-2")
				if first.address == "" {
					t.Fatal("the node has no floating IP")
				}
				replace(w)
				w.expectServers("prod-cp-1", "prod-db-2", "prod-db-3")
				w.expectBelongings("prod-db-3", first)
				w.expectBelongings("prod-db-2", second)
				w.expectCounts(2, 2)
				w.expectNoChanges()
				if warned := w.warning("volume-unused") + w.warning("address-unused"); warned != "" {
					t.Error(warned)
				}
			})
		})
	}
}

func TestShrinkAndReplacementTogetherKeepTheRightSlots(t *testing.T) {
	inWorld(t, func(w world) {
		const pool = dataVolume + ", floating_ip: true"
		w.Apply(dbCluster(3, pool))
		second, third := w.fill("prod-db-2"), w.fill("prod-db-3")
		// The first has no file, so it is the one to go.
		file := dbCluster(2, pool+", os: debian-13")
		w.expectLossesOf(file, "floating-ip", "server", "server", "server")
		promised := decode[hetznerPlan](w, w.Must("plan", "-o", "json")).Cost.After
		w.Apply(file, "--allow-delete")
		w.expectServers("prod-cp-1", "prod-db-4", "prod-db-5")
		if got := []belongings{w.belongingsOf("prod-db-4"), w.belongingsOf("prod-db-5")}; !slices.Contains(got, second) || !slices.Contains(got, third) {
			t.Errorf("the nodes have %+v", got)
		}
		w.expectCounts(3, 2)
		if now := decode[hetznerPlan](w, w.Must("plan", "--exit-code", "-o", "json")).Cost.Before; now != promised {
			t.Errorf("it costs %d, and the plan said %d", now, promised)
		}
	})
}

// Each run kills the controller after every nth of its writes, to its disk or to Hetzner, a few times over.
func TestTakeoverOutlivesItsController(t *testing.T) {
	for every := int32(2); every <= 7; every++ {
		t.Run(fmt.Sprint(every), func(t *testing.T) {
			inWorld(t, func(w world) {
				w.Apply(dbCluster(1, dataVolume+", floating_ip: true"))
				before := w.fill("prod-db-1")
				var writes atomic.Int32
				var ordered atomic.Bool
				w.Sim().SetTap(func(write sim.Write, do func() error) error {
					err := do()
					if write.Request != nil && write.Request.Method == http.MethodPost {
						ordered.Store(true)
					}
					if write.Kubernetes == "" && ordered.Load() {
						if n := writes.Add(1); n%every == 0 && n < 40 {
							write.Kill()
						}
					}
					return err
				})
				w.Hkctl(w.t.Context(), "node", "replace", "prod-db-1", "--yes") // It may lose its controller.
				w.Eventually("the replacement is ready", func() bool { s := w.status(); return s.Ready && s.Node("prod-db-2").Ready })
				w.Sim().SetTap(func(_ sim.Write, do func() error) error { return do() })
				w.expectServers("prod-cp-1", "prod-db-2")
				w.expectBelongings("prod-db-2", before)
				w.expectCounts(1, 1)
			})
		})
	}
}

func TestReplacementThatIsCalledOffLeavesTheSlotWhereItWas(t *testing.T) {
	inWorld(t, func(w world) {
		file := dbCluster(2, dataVolume+", floating_ip: true", "rollout: {drain_timeout: 30s}")
		w.Apply(file)
		before := w.fill("prod-db-1")
		w.Fault("stuck-drain", "prod-db-1")
		w.fails(1, "drain-blocked", "node", "replace", "prod-db-1", "--yes")
		w.expectBelongings("prod-db-1", before)
		w.Apply(file, "--allow-delete")
		w.expectServers("prod-cp-1", "prod-db-1", "prod-db-2")
		w.expectBelongings("prod-db-1", before)
		w.expectCounts(2, 2)
	})
}

func TestControlPlaneDoesNotStartOnItsPredecessorsEtcd(t *testing.T) {
	for _, dir := range []string{layout.K3sDatabaseDir, "/var/lib/rancher"} {
		t.Run(dir, func(t *testing.T) {
			inWorld(t, func(w world) {
				w.Apply(withPoolVolumes(cluster(3, 0), "cp", "etcd", dir))
				w.machineOf("prod-cp-2").WriteFile(layout.K3sSnapshotDir+"/mine", []byte("kept"), 0o600)
				w.throughout("etcd has its quorum", w.hasQuorum, func() { w.Must("node", "replace", "prod-cp-2", "--yes") })
				w.expectMembers("prod-cp-1", "prod-cp-3", "prod-cp-4")
				w.expectContent("prod-cp-4", layout.K3sSnapshotDir+"/mine", "kept")
				w.expectCounts(3, 0)
				w.Must("node", "reboot", "prod-cp-4", "--yes")
				w.expectMembers("prod-cp-1", "prod-cp-3", "prod-cp-4")
				w.expectRefusal(strings.Replace(withPoolVolumes(cluster(1, 0), "cp", "etcd", dir), "name: cp,", "name: cp, os: debian-13,", 1), "setting-fixed", "hand its volumes")
			})
		})
	}
}

func TestRestoreFindsTheSlotsAsTheyAreNow(t *testing.T) {
	inWorld(t, func(w world) {
		file := withPoolVolumes(dbCluster(1, dataVolume+", floating_ip: true"), "cp", "data", "/var/data")
		w.Apply(file)
		onControlPlane, onWorker := w.fill("prod-cp-1"), w.fill("prod-db-1")
		backup := decode[struct{ Name string }](w, w.Must("backup", "create", "-o", "json")).Name
		w.Must("node", "replace", "prod-db-1", "--yes")
		w.deleteInConsole("prod-cp-1")
		w.Hkctl(w.t.Context(), "restore", backup, "--yes") // It may name the worker that is gone since.
		w.Apply(file, "--allow-delete")
		w.expectServers("prod-cp-2", "prod-db-2")
		w.expectBelongings("prod-cp-2", onControlPlane)
		w.expectBelongings("prod-db-2", onWorker)
		w.expectCounts(2, 1)

		w.Must("node", "replace", "prod-db-2", "--yes")
		w.expectBelongings("prod-db-3", onWorker)
	})
}

func TestFallbackKeepsASlotWithItsVolumes(t *testing.T) {
	inWorld(t, func(w world) {
		w.Apply(dbCluster(1, dataVolume+", fallback: [{location: nbg1}, {type: cx43}]"))
		before := w.fill("prod-db-1")
		w.Fault("sold-out", "cx33", "fsn1")
		w.Must("node", "replace", "prod-db-1", "--yes")
		if s := w.cloudServer("prod-db-2"); s.Location.Name != "fsn1" || s.ServerType.Name != "cx43" {
			t.Errorf("the replacement is a %s in %s", s.ServerType.Name, s.Location.Name)
		}
		w.expectBelongings("prod-db-2", before)

		w.Fault("sold-out", "cx43", "fsn1")
		result := w.Hkctl(w.t.Context(), "node", "replace", "prod-db-2", "--yes")
		w.expectMentions(result.Stderr, "where its volumes are")
		w.expectServers("prod-cp-1", "prod-db-2")
		w.expectBelongings("prod-db-2", before)
	})
}

func TestChangeOfLocationLeavesVolumesBehindAsALoss(t *testing.T) {
	for name, gone := range map[string]bool{"running": false, "deleted": true} {
		t.Run(name, func(t *testing.T) {
			inWorld(t, func(w world) {
				file := dbCluster(1, dataVolume+", floating_ip: true")
				w.Apply(file)
				before, id := w.fill("prod-db-1"), strconv.FormatInt(w.server("prod-db-1").Volumes[0].ID, 10)
				moved, losses := strings.Replace(file, "cx33, location: fsn1", "cx33, location: nbg1", 1), []string{"server", "volume"}
				if gone {
					w.deleteInConsole("prod-db-1")
					losses = losses[1:]
				}
				w.expectLossesOf(moved, losses...)
				w.Apply(moved, "--allow-delete")
				w.expectBelongings("prod-db-2", belongings{address: before.address})
				w.expectMentions(w.warning("volume-unused"), "hcloud volume delete "+id, "EUR a month")
				w.expectNoChanges()

				w.expectMentions(w.planOf(file), "kept in fsn1 ("+id+")")
				w.Apply(file, "--allow-delete")
				w.expectBelongings("prod-db-3", before)
			})
		})
	}
}

func TestNodeRemoveShrinksByTheChosenNodeAndGrowingReusesItsVolume(t *testing.T) {
	inWorld(t, func(w world) {
		w.Apply(dbCluster(3, dataVolume))
		before, id := w.fill("prod-db-1"), strconv.FormatInt(w.server("prod-db-1").Volumes[0].ID, 10)
		w.fails(2, "node-task-refused", "node", "remove", "prod-cp-1", "--yes")
		w.expectMentions(w.Must("node", "remove", "prod-db-1", "prod-db-1", "--yes"), "`count: 2`", "pool db")
		w.expectServers("prod-cp-1", "prod-db-2", "prod-db-3")
		w.WriteFile("cluster.yaml", dbCluster(2, dataVolume))
		w.expectNoChanges()
		w.Eventually("the warning", func() bool { return w.warning("volume-unused") != "" })
		w.expectMentions(w.planOf(dbCluster(2, dataVolume)), "hcloud volume delete "+id)
		w.Must("doctor")

		// A replacement has a slot of its own, and leaves the kept one alone.
		third := w.fill("prod-db-3")
		w.deleteInConsole("prod-db-3")
		w.Must("apply", "--yes")
		w.expectBelongings("prod-db-4", third)

		w.expectMentions(w.planOf(dbCluster(4, dataVolume)), "reuses the kept volume data ("+id+")", "volume data of 10G")
		w.Must("apply", "--yes")
		w.expectBelongings("prod-db-5", before)
		w.expectBelongings("prod-db-6", belongings{})
		if left := w.warning("volume-unused"); left != "" {
			t.Errorf("still: %s", left)
		}
	})
}

func TestWarningEndsOnceWhatWasKeptIsDeleted(t *testing.T) {
	inWorld(t, func(w world) {
		const pool, protect = dataVolume + ", floating_ip: true", "delete_protection: {floating_ips: true}"
		w.Apply(dbCluster(2, pool, protect))
		address, server := w.belongingsOf("prod-db-2").address, w.cloudServer("prod-db-2")
		w.Apply(dbCluster(1, pool, protect), "--allow-delete")
		w.expectMentions(w.warning("address-unused"), address, "EUR a month", "disable-protection", fmt.Sprint("hcloud floating-ip delete ", server.PublicNet.FloatingIPs[0].ID))
		w.expectMentions(w.warning("volume-unused"), "10 GB")
		_, err := w.API.Client().Volume.Delete(w.t.Context(), server.Volumes[0])
		w.inConsole(nil, nil, err)
		w.Eventually("the warning ends", func() bool { return w.warning("volume-unused") == "" })

		w.expectMentions(w.planOf(dbCluster(2, pool, protect)), "volume data of 10G", "reuses the floating IP "+address)
		w.Must("apply", "--yes")
		w.expectBelongings("prod-db-3", belongings{address: address})
		w.expectCounts(2, 2)
	})
}

func TestVolumeOnAStrangersServerIsNotTaken(t *testing.T) {
	inWorld(t, func(w world) {
		w.Apply(dbCluster(1, dataVolume))
		before, volume := w.fill("prod-db-1"), w.cloudServer("prod-db-1").Volumes[0]
		w.Apply(dbCluster(0, dataVolume), "--allow-delete")
		w.inConsole(w.API.Client().Volume.Attach(w.t.Context(), volume, w.strangersServer()))
		w.WriteFile("cluster.yaml", dbCluster(1, dataVolume))
		w.fails(1, "volume-taken", "apply", "--yes")
		w.inConsole(w.API.Client().Volume.Detach(w.t.Context(), volume))
		w.Must("apply", "--yes")
		w.expectBelongings("prod-db-2", before)
	})
}

func (w world) strangersServer() *hcloud.Server {
	w.t.Helper()
	made, _, err := w.API.Client().Server.Create(w.t.Context(), hcloud.ServerCreateOpts{
		Name: "stranger", ServerType: &hcloud.ServerType{Name: "cx23"}, Image: &hcloud.Image{Name: "debian-13"}, Location: &hcloud.Location{Name: "fsn1"},
	})
	w.inConsole(made.Action, nil, err)
	w.inConsole(nil, nil, w.API.Client().Action.WaitFor(w.t.Context(), made.NextActions...))
	return made.Server
}

func (w world) usersFloatingIP(location string) *hcloud.FloatingIP {
	w.t.Helper()
	made, _, err := w.API.Client().FloatingIP.Create(w.t.Context(), hcloud.FloatingIPCreateOpts{Type: hcloud.FloatingIPTypeIPv4, HomeLocation: &hcloud.Location{Name: location}})
	w.inConsole(nil, nil, err)
	return made.FloatingIP
}

func lending(addresses ...string) string {
	return "floating_ips: [" + strings.Join(addresses, ", ") + "]"
}

func TestUsersOwnFloatingIPsAreUsedAndNeverDeleted(t *testing.T) {
	inWorld(t, func(w world) {
		a, b, c := w.usersFloatingIP("fsn1").IP.String(), w.usersFloatingIP("nbg1").IP.String(), w.usersFloatingIP("fsn1").IP.String()
		w.Apply(dbCluster(2, lending(a, b), "delete_protection: {floating_ips: true}"))
		w.expectBelongings("prod-db-1", belongings{address: a})
		w.Must("node", "replace", "prod-db-1", "--yes")
		w.expectBelongings("prod-db-3", belongings{address: a})

		// The order of the list moves nothing.
		w.expectMentions(w.planOf(dbCluster(2, lending(c, a))), b, "stays yours")
		w.Must("apply", "--yes")
		w.expectBelongings("prod-db-2", belongings{address: c})
		w.expectBelongings("prod-db-3", belongings{address: a})

		// The address of the node that goes is the only one left.
		w.Apply(dbCluster(1, lending(a)), "--allow-delete")
		w.expectBelongings("prod-db-2", belongings{address: a})
		w.expectNoChanges()

		w.Apply(dbCluster(1, "floating_ip: true"))
		w.expectCounts(0, 4)
		w.expectLossesOf(dbCluster(1, lending(b)), "floating-ip")
		w.Must("apply", "--yes", "--allow-delete")
		w.expectBelongings("prod-db-2", belongings{address: b})
		w.expectCounts(0, 3)

		w.Must("destroy", "--yes", "--volumes")
		left, err := w.API.Client().FloatingIP.All(w.t.Context())
		if err != nil || len(left) != 3 || slices.ContainsFunc(left, func(ip *hcloud.FloatingIP) bool { return len(ip.Labels) > 0 || ip.Protection.Delete }) {
			t.Errorf("left %+v: %v", left, err)
		}
	})
}

func TestFloatingIPThatIsNotTheUsersToLendIsRefused(t *testing.T) {
	inWorld(t, func(w world) {
		taken, far := w.usersFloatingIP("fsn1"), w.usersFloatingIP("ash").IP.String()
		w.inConsole(w.API.Client().FloatingIP.Assign(w.t.Context(), taken, w.strangersServer()))
		w.expectRefusal(dbCluster(1, lending("203.0.113.9")), "floating-ip-unusable", "has no floating IP")
		w.expectRefusal(dbCluster(1, lending(taken.IP.String())), "floating-ip-unusable", "stranger")
		w.expectRefusal(dbCluster(1, lending(far)), "floating-ip-unusable", "us-east")
		w.expectRefusal(dbCluster(2, lending(far, far)), "settings-conflict", "already listed")
		w.expectRefusal(dbCluster(1, lending(far)+", floating_ip: true"), "settings-conflict", "both")

		w.Apply(dbCluster(1, "floating_ip: true"))
		own := w.belongingsOf("prod-db-1")
		w.expectRefusal(dbCluster(1, lending(own.address)), "floating-ip-unusable", "remove-label")
		_, _, err := w.API.Client().FloatingIP.Update(w.t.Context(), w.cloudServer("prod-db-1").PublicNet.FloatingIPs[0], hcloud.FloatingIPUpdateOpts{Labels: map[string]string{}})
		w.inConsole(nil, nil, err)
		w.throughout("it keeps the address", func() bool { return w.belongingsOf("prod-db-1") == own }, func() { w.Apply(dbCluster(1, lending(own.address))) })
		w.Must("destroy", "--yes")
		w.expectCounts(0, 3)
	})
}
