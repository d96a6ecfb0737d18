package virtual

import (
	"context"
	"fmt"
	"os"
	"path/filepath"
	"slices"
	"strings"
	"testing"
	"time"

	"github.com/hetznercloud/hcloud-go/v2/hcloud"

	"github.com/hkctl/hkctl/controller/kube"
	"github.com/hkctl/hkctl/lab/sim/k3smodel"
)

func (w world) newestEtcd() k3smodel.Datastore {
	all := w.Sim().Datastores()
	return all[len(all)-1]
}

// store puts a value in Kubernetes, on an object that every scenario keeps.
func (w world) store(value string) {
	w.newestEtcd().Kubernetes.Amend("prod-general-1", kube.NodeChange{SetAnnotations: map[string]string{"example.test/value": value}})
}

// backUpAndMoveOn returns a backup in which the stored value is "then".
func (w world) backUpAndMoveOn(flags ...string) string {
	w.store("then")
	defer w.store("now")
	return w.backUp(flags...)
}

// expectRecovered checks that the cluster is the one that was founded, whole again, and that only one etcd lives.
func (w world) expectRecovered(value string, members ...string) {
	w.t.Helper()
	status, all, etcd := w.status(), w.Sim().Datastores(), w.newestEtcd()
	if !status.Ready {
		w.t.Fatalf("not ready: %+v", status)
	}
	for i, d := range all {
		if (d.Origin == k3smodel.Reset) != (i > 0) || d.Quorum != (i == len(all)-1) || d.Kubernetes.Identity() != all[0].Kubernetes.Identity() {
			w.t.Errorf("etcd cluster %d of %d: %+v", i+1, len(all), d)
		}
	}
	w.expect("etcd members", slices.Sorted(slices.Values(etcd.Members)), members...)
	if node, _ := etcd.Kubernetes.Node("prod-general-1"); node.Annotations["example.test/value"] != value {
		w.t.Errorf("Kubernetes holds %q, want %q", node.Annotations["example.test/value"], value)
	}
	var nodes, objects []string
	for _, node := range status.Nodes {
		nodes = append(nodes, node.Name)
	}
	for _, object := range etcd.Kubernetes.AllNodes() {
		objects = append(objects, object.Name)
	}
	slices.Sort(nodes)
	w.expect("Node objects", slices.Sorted(slices.Values(objects)), nodes...)
	w.expectServers(nodes...)
}

func (w world) oneEtcdAtMost() bool {
	return len(slices.DeleteFunc(w.Sim().Datastores(), func(d k3smodel.Datastore) bool { return !d.Quorum })) <= 1
}

func (w world) faultOn(name string, servers ...string) {
	w.t.Helper()
	for _, server := range servers {
		w.Fault(name, server)
	}
}

func firstThree() []string { return []string{"prod-cp-1", "prod-cp-2", "prod-cp-3"} }

func TestRestoreInPlaceKeepsLaterServersAndSettings(t *testing.T) {
	inWorld(t, func(w world) {
		w.Apply(cluster(3, 2))
		name := w.backUpAndMoveOn()
		w.Must("node", "replace", "prod-general-2", "--yes")
		w.Apply(cluster(3, 3))
		w.throughout("at most one etcd lives", w.oneEtcdAtMost, func() {
			if said := w.Must("restore", name, "--yes"); !strings.Contains(said, "Revision 2") {
				w.t.Errorf("the revision in force is not named: %s", said)
			}
		})
		w.expectRecovered("then", firstThree()...)
		w.expectServers(append(firstThree(), "prod-general-1", "prod-general-3", "prod-general-4")...)
		w.Must("plan", "--exit-code")

		// The record is shared again, and is not the one in the snapshot.
		w.Fault("power-off", "prod-cp-1")
		w.Eventually("another controller is active", func() bool { return w.Hkctl(w.t.Context(), "rollout", "resume").Status == 0 })
		if status := w.status(); len(status.Nodes) != 6 {
			w.t.Errorf("after a takeover: %+v", status)
		}
	})
}

func TestRestoreWithKubernetesDownAndItsMakerGone(t *testing.T) {
	inWorld(t, func(w world) {
		w.Apply(cluster(3, 1))
		name := w.backUpAndMoveOn("--no-copy")
		time.Sleep(5 * time.Second)
		w.Fault("delete-server", "prod-cp-1")
		w.Fault("partition", "prod-cp-2")
		time.Sleep(time.Minute)
		time.AfterFunc(time.Minute, func() { w.Fault("heal", "prod-cp-2") })
		w.Must("restore", name, "--yes")
		w.expectRecovered("then", "prod-cp-2", "prod-cp-3", "prod-cp-4")
		w.expect("fenced", w.nodesWith("fenced")[:1], "prod-cp-2")
	})
}

func TestRestoreNeedsNoHetznerWhileEveryAgentAnswers(t *testing.T) {
	inWorld(t, func(w world) {
		w.Apply(cluster(3, 1))
		name := w.backUpAndMoveOn()
		time.Sleep(5 * time.Second)
		for _, server := range firstThree() {
			w.Fault("k3s-failure", server, "database-full")
		}
		time.Sleep(time.Minute)
		w.Fault("revoke-token")
		// The fault would fail the reset too, so it ends once the restore has begun.
		time.AfterFunc(time.Millisecond, func() { w.faultOn("heal", firstThree()...) })
		w.Hkctl(w.t.Context(), "restore", name, "--yes") // The token's finding may end the wait.
		w.Eventually("all have joined again", func() bool { return len(w.Sim().Datastores()) == 2 && len(w.newestEtcd().Members) == 3 })
		w.expect("fenced", w.nodesWith("fenced"))
	})
}

func TestRecoverFromALostQuorum(t *testing.T) {
	for fault, members := range map[string][]string{"delete-server": {"prod-cp-3", "prod-cp-4", "prod-cp-5"}, "power-off": firstThree()} {
		t.Run(fault, func(t *testing.T) {
			inWorld(t, func(w world) {
				w.Apply(cluster(3, 1))
				w.store("now")
				time.Sleep(5 * time.Second) // Until every controller has read the record.
				w.faultOn(fault, "prod-cp-1", "prod-cp-2")
				w.throughout("at most one etcd lives", w.oneEtcdAtMost, func() { w.Must("recover", "--yes") })
				w.expectRecovered("now", members...)
			})
		})
	}
}

func TestRecoverIsRefusedOnTheSmallerSideOfAPartition(t *testing.T) {
	inWorld(t, func(w world) {
		w.Apply(cluster(3, 1))
		time.Sleep(5 * time.Second)
		w.Fault("private-partition", "prod-cp-3")
		time.Sleep(time.Minute)
		if f := w.fails(2, "recovery-refused", "recover", "--node", "prod-cp-3", "--yes"); !strings.Contains(f.Message, "prod-cp-1") {
			w.t.Errorf("the active controller is not named: %+v", f)
		}
		w.Fault("heal", "prod-cp-3")
		w.awaitReady()
		w.expectMembers(firstThree()...)
	})
}

func TestControlPlaneThatMissedARecoveryIsKeptOutUntilItReturns(t *testing.T) {
	inWorld(t, func(w world) {
		w.Apply(cluster(3, 1, "controller: {boot_timeout: 1m}"))
		w.store("now")
		time.Sleep(5 * time.Second)
		w.Fault("delete-server", "prod-cp-1")
		w.Fault("partition", "prod-cp-2")
		if f := w.fails(1, "control-plane-fenced", "recover", "--yes"); f.Node != "prod-cp-2" {
			w.t.Errorf("%+v", f)
		}
		w.Fault("heal", "prod-cp-2")
		w.Fault("power-on", "prod-cp-2")
		w.awaitReady()
		w.expectRecovered("now", "prod-cp-2", "prod-cp-3", "prod-cp-4")
	})
}

func TestStoppedRestoreIsUndoneFromAnotherControlPlane(t *testing.T) {
	inWorld(t, func(w world) {
		w.Apply(cluster(3, 1, "controller: {boot_timeout: 30s}"))
		name := w.backUpAndMoveOn()
		time.Sleep(time.Second)
		var stopped string
		w.throughout("at most one etcd lives", w.oneEtcdAtMost, func() {
			time.AfterFunc(0, func() {
				for len(w.Sim().Datastores()) == 1 {
					time.Sleep(time.Millisecond)
				}
				w.Fault("k3s-failure", "prod-cp-1", "crash")
			})
			stopped = strings.Join(w.fails(1, "recovery-stopped", "restore", name, "--yes").Evidence, "\n")
			w.Fault("heal", "prod-cp-1")
			w.Must("recover", "--node", "prod-cp-2", "--yes")
		})
		if !strings.Contains(stopped, "a failure that no rule knows") {
			w.t.Errorf("the cause is not in the evidence:\n%s", stopped)
		}
		w.expectRecovered("now", firstThree()...)
	})
}

// interrupted runs hkctl for no longer than a limit, and reports whether it had finished by then.
func (w world) interrupted(limit time.Duration, args ...string) (finished bool) {
	ctx, cancel := context.WithTimeout(w.t.Context(), limit)
	defer cancel()
	return w.Hkctl(ctx, args...).Status == 0
}

// interruptedAfterEvent is interrupted, with a limit that counts from the first event of a kind.
func (w world) interruptedAfterEvent(kind string, limit time.Duration, args ...string) (finished bool) {
	ctx, cancel := context.WithCancel(w.t.Context())
	defer cancel()
	go func() {
		for ctx.Err() == nil && !strings.Contains(w.Hkctl(ctx, "events", "-o", "json").Stdout, `"`+kind+`"`) {
			time.Sleep(20 * time.Millisecond)
		}
		time.AfterFunc(limit, cancel)
	}()
	return w.Hkctl(ctx, args...).Status == 0
}

func TestRestoreOutlivesHkctlAndItsController(t *testing.T) {
	for _, fault := range []string{"kill-controller", "reset"} {
		for _, after := range []time.Duration{0, 300 * time.Millisecond, 1400 * time.Millisecond, 2500 * time.Millisecond} {
			t.Run(fault+" after "+after.String(), func(t *testing.T) {
				inWorld(t, func(w world) {
					w.Apply(cluster(3, 1))
					name := w.backUpAndMoveOn()
					w.throughout("at most one etcd lives", w.oneEtcdAtMost, func() {
						if w.interruptedAfterEvent("restore-begun", after, "restore", name, "--yes") {
							w.t.Fatal("the restore was over before the fault")
						}
						w.Fault(fault, "prod-cp-1")
						w.awaitReady()
					})
					w.expectRecovered("then", firstThree()...)
				})
			})
		}
	}
}

func TestRestoreOntoNewServers(t *testing.T) {
	inWorld(t, func(w world) {
		w.Apply(cluster(3, 1))
		name := w.backUpAndMoveOn()
		w.Apply(cluster(3, 2))
		w.Apply(cluster(3, 3))
		worker := w.status().Node("prod-general-1").ServerID
		w.faultOn("delete-server", firstThree()...)
		if said := w.Must("restore", name, "--yes"); !strings.Contains(said, "Revision 3") {
			w.t.Errorf("the newest backup's revision is not in force: %s", said)
		}
		w.expectRecovered("then", "prod-cp-4", "prod-cp-5", "prod-cp-6")
		w.Apply(cluster(3, 3))
		if status := w.status(); len(status.Nodes) != 6 || status.Node("prod-general-1").ServerID != worker || !status.Node("prod-general-3").Connected {
			w.t.Errorf("the workers are not those of before: %+v", status)
		}
	})
}

// A recovery numbers its record ahead of the clock, and agents refuse a lower number.
func TestRestoreOntoNewServersRightAfterARecovery(t *testing.T) {
	inWorld(t, func(w world) {
		w.Apply(cluster(3, 1))
		name := w.backUpAndMoveOn()
		time.Sleep(5 * time.Second)
		w.faultOn("delete-server", "prod-cp-1", "prod-cp-2")
		time.Sleep(time.Minute)
		w.Must("recover", "--yes")
		for _, server := range w.API.Servers() {
			if strings.HasPrefix(server.Name, "prod-cp-") {
				w.Fault("delete-server", server.Name)
			}
		}
		if said := w.Must("restore", name, "--yes"); !strings.Contains(said, "back and ready") {
			w.t.Errorf("%s%+v", said, w.status())
		}
	})
}

func TestLostQuorumIsNamedAsSoonAsItsServersAre(t *testing.T) {
	inWorld(t, func(w world) {
		w.Apply(cluster(3, 1))
		time.Sleep(5 * time.Second)
		w.faultOn("delete-server", "prod-cp-1", "prod-cp-2")
		time.Sleep(15 * time.Second)
		w.Eventually("the servers are missed", func() bool { _, named := w.status().Find("node-server-gone"); return named })
		if _, named := w.status().Find("etcd-no-quorum"); !named {
			w.t.Errorf("the only advice is to apply, which cannot work: %+v", w.status().Findings)
		}
	})
}

func TestRestoreOntoNewServersTakesALostAddressHoweverOftenItIsInterrupted(t *testing.T) {
	inWorld(t, func(w world) {
		// The only control plane ends up with an address that Hetzner would not give out next.
		w.Apply(cluster(3, 1))
		w.Apply(strings.Replace(cluster(1, 1), "name: cp,", "name: new,", 1), "--allow-delete")
		w.Must("backup", "download", w.backUpAndMoveOn("--no-copy"), "saved")
		address := w.status().Node("prod-new-1").PrivateIP
		w.Fault("delete-server", "prod-new-1")
		for limit := 100 * time.Millisecond; len(w.Sim().Datastores()) == 1 && limit < time.Minute; limit += limit / 4 {
			w.interrupted(limit, "restore", "saved", "--yes")
		}
		w.awaitReady()
		w.expectRecovered("then", "prod-new-2")
		if got := w.status().Node("prod-new-2").PrivateIP; got != address {
			w.t.Errorf("the new control plane is at %s, want %s", got, address)
		}
	})
}

func TestRestoreOntoNewServersNeedsTheKeyAndProofOfTheLoss(t *testing.T) {
	inWorld(t, func(w world) {
		w.Apply(cluster(1, 1))
		name, created := w.backUpAndMoveOn(), w.API.Stats().ServersCreated
		w.Fault("power-off", "prod-cp-1")
		w.fails(1, "controller-unreachable", "restore", name, "--yes")
		w.Fault("empty-list", "always")
		w.fails(1, "recovery-refused", "restore", name, "--yes")
		w.API.Heal()
		w.Fault("delete-server", "prod-cp-1")

		keys, _ := filepath.Glob(filepath.Join(w.Home(), "backups", "*", "key.txt")) // The pattern is sound.
		key, err := os.ReadFile(keys[0])
		if err != nil || os.Remove(keys[0]) != nil {
			w.t.Fatal("cannot move the key away", err)
		}
		w.fails(2, "backup-key-missing", "restore", name, "--yes")
		if now := w.API.Stats().ServersCreated; now != created {
			w.t.Fatalf("refused restores created %d servers", now-created)
		}
		w.WriteFile("key.txt", "\ufeff# saved on Windows\r\n"+strings.ReplaceAll(string(key), "\n", " \r\n"))
		w.Must("restore", name, "--identity", "key.txt", "--yes")
		w.expectRecovered("then", "prod-cp-2")
	})
}

func TestRestoreOntoNewServersWithNoPrivateNetwork(t *testing.T) {
	inWorld(t, func(w world) {
		w.Apply(cluster(1, 1, "network: {private: false}"))
		name := w.backUpAndMoveOn()
		w.Fault("delete-server", "prod-cp-1")
		w.Must("restore", name, "--yes")
		w.expectRecovered("then", "prod-cp-2")
	})
}

func TestWorkerThatCannotFindTheNewControlPlaneIsNamedAndReplaced(t *testing.T) {
	inWorld(t, func(w world) {
		w.Apply(cluster(1, 1, "network: {private: false}"))
		name, address := w.backUp(), w.status().Node("prod-cp-1").PublicIP
		w.Fault("delete-server", "prod-cp-1")
		w.Eventually("the address is deleted", func() bool {
			_, err := w.API.Client().PrimaryIP.Delete(w.t.Context(), w.primaryIP(address))
			return err == nil
		})
		// Hetzner gives the freed address to another.
		w.Eventually("the address is taken", func() bool {
			options := hcloud.PrimaryIPCreateOpts{Name: fmt.Sprint("other-", time.Now().UnixMilli()), Type: hcloud.PrimaryIPTypeIPv4, Location: "hel1"}
			made, _, err := w.API.Client().PrimaryIP.Create(w.t.Context(), options)
			return err == nil && made.PrimaryIP.IP.String() == address
		})
		result := w.Hkctl(w.t.Context(), "restore", name, "--yes")
		if result.Status != 0 || !strings.Contains(result.Stderr, "restore-survivors-cut-off") || !strings.Contains(result.Stdout, "not ready") {
			w.t.Fatalf("%+v", result)
		}
		w.Must("node", "replace", "prod-general-1", "--yes")
		w.awaitReady()
	})
}

func TestRestoreThoughK3sCompressesItsSnapshots(t *testing.T) {
	inWorld(t, func(w world) {
		w.Apply(cluster(1, 1, "k3s: {server_config: {etcd-snapshot-compress: true}}"))
		w.Must("restore", w.backUpAndMoveOn(), "--yes")
		w.expectRecovered("then", "prod-cp-1")
	})
}
