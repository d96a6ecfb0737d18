package sim_test

import (
	"fmt"
	"net/netip"
	"slices"
	"strings"
	"testing"
	"testing/synctest"
	"time"

	"github.com/hkctl/hkctl/controller/kube"
	"github.com/hkctl/hkctl/lab/k3s/release"
	"github.com/hkctl/hkctl/lab/k3s/signature"
	"github.com/hkctl/hkctl/lab/machine"
	"github.com/hkctl/hkctl/lab/sim"
	"github.com/hkctl/hkctl/lab/sim/k3smodel"
	"github.com/hkctl/hkctl/proto/layout"
)

const (
	founder = "cluster-init: true\ntoken: secret\nagent-token: lesser\n"
	toFirst = "server: https://127.100.1.1:6443\n"
	joiner  = toFirst + "token: secret\nagent-token: lesser\n"
	worker  = toFirst + "token: lesser\n"
	// settled outlasts a restart of k3s, and every grace period.
	settled = time.Minute
)

// bench is machines with no agent, whose k3s a test configures directly.
type bench struct {
	*sim.Backend
	t      *testing.T
	lastID int64
}

func onBench(t *testing.T, test func(*bench)) {
	synctest.Test(t, func(t *testing.T) {
		backend, err := sim.New(sim.Options{Dir: t.TempDir(), InMemory: true})
		if err != nil {
			t.Fatal(err)
		}
		defer backend.Close()
		test(&bench{Backend: backend, t: t})
	})
}

func (b *bench) check(err error) {
	b.t.Helper()
	if err != nil {
		b.t.Fatal(err)
	}
}

func (b *bench) create(name, userData string) int64 {
	b.lastID++
	b.check(b.Create(b.t.Context(), machine.Server{
		ID: b.lastID, Name: name, Arch: machine.AMD64, Image: machine.Image{OS: "debian-12"}, UserData: userData,
		PublicIPv4: netip.AddrFrom4([4]byte{127, 100, 1, byte(b.lastID)}),
	}))
	return b.lastID
}

// start boots a machine with k3s in a role, and gives it time to settle.
func (b *bench) start(name, role, config string) int64 {
	id := b.create(name, "")
	unit := fmt.Sprintf("[Service]\nType=notify\nExecStart=%s %s\nRestart=always\nRestartSec=5s\n", layout.K3sBinary, role)
	b.Host(id).WriteFile(layout.K3sBinary, k3smodel.Binary(release.Latest, machine.AMD64), 0o755)
	b.Host(id).WriteFile(layout.K3sConfig, []byte(config), 0o600)
	b.Host(id).WriteFile(layout.UnitDir+"/k3s.service", []byte(unit), 0o644)
	b.Host(id).Enable("k3s.service")
	b.power(id, machine.PowerOn)
	return id
}

func (b *bench) power(id int64, op machine.PowerOp) {
	b.check(b.Power(b.t.Context(), id, op))
	time.Sleep(settled)
}

func (b *bench) run(id int64, command string) string {
	var output strings.Builder
	_, err := b.Exec(b.t.Context(), id, machine.Command{Args: strings.Fields(command), Stdout: &output, Stderr: &output})
	b.check(err)
	return output.String()
}

func (b *bench) expect(id int64, state, logged string) {
	b.t.Helper()
	got, journal := strings.TrimSpace(b.run(id, "systemctl is-active k3s")), b.run(id, "journalctl")
	if got != state || !strings.Contains(journal, logged) {
		b.t.Errorf("k3s on machine %d is %s, want %s with %q in:\n%s", id, got, state, logged, journal)
	}
}

func (b *bench) threeServers() (first, second, third int64) {
	return b.start("a", "server", founder), b.start("b", "server", joiner), b.start("c", "server", joiner)
}

func TestK3sRefuses(t *testing.T) {
	for name, c := range map[string]struct{ node, role, config, logged string }{
		"a wrong token":            {"n", "agent", toFirst + "token: wrong", signature.NotAuthorized},
		"another cluster's token":  {"n", "agent", toFirst + "token: K10" + strings.Repeat("0", 64) + "::node:lesser", "token CA hash does not match"},
		"a server key on an agent": {"n", "agent", worker + "cluster-cidr: 10.0.0.0/16", "flag provided but not defined"},
		"a reused node name":       {"a", "agent", worker, "Node password rejected"},
		"a reserved label":         {"n", "agent", worker + "node-label: [node-role.kubernetes.io/worker=true]", "labels specified with --node-labels"},
		"an address it lacks":      {"n", "agent", worker + "node-ip: 10.9.9.9", "failed to find interface with specified node ip"},
		"an unreachable server":    {"n", "agent", "server: https://127.100.9.9:6443\ntoken: lesser", "failed to get CA certs"},
		"a server's lesser token":  {"n", "server", worker, signature.NotAuthorized},
		"a differing pod range":    {"n", "server", joiner + "cluster-cidr: 10.9.0.0/16", "critical configuration value mismatch"},
		"a reused member name":     {"a", "server", joiner, signature.DuplicateMember},
	} {
		t.Run(name, func(t *testing.T) {
			onBench(t, func(b *bench) {
				b.expect(b.start("a", "server", founder), "active", signature.ServerUp)
				b.expect(b.start(c.node, c.role, c.config), "activating", c.logged)
			})
		})
	}
}

func TestK3sOfAnotherArchitectureCannotRun(t *testing.T) {
	onBench(t, func(b *bench) {
		id := b.start("a", "server", founder)
		b.Host(id).WriteFile(layout.K3sBinary, k3smodel.Binary(release.Latest, machine.ARM64), 0o755)
		b.power(id, machine.Reboot)
		b.expect(id, "activating", "status=203/EXEC")
	})
}

func TestAgentsWaitForTheCCM(t *testing.T) {
	onBench(t, func(b *bench) {
		const external = "kubelet-arg: [cloud-provider=external]\n"
		b.start("a", "server", founder+external+"disable-cloud-controller: true")
		id := b.start("w", "agent", worker+external)
		b.expect(id, "activating", signature.WaitingForCCM)
		b.Datastores()[0].Kubernetes.Amend("w", kube.NodeChange{RemoveTaints: []kube.Taint{{Key: kube.TaintUninitialized, Effect: "NoSchedule"}}})
		time.Sleep(time.Second)
		b.expect(id, "active", signature.AgentUp)
	})
}

func TestClusterInitOnAnEmptyDiskFoundsASecondCluster(t *testing.T) {
	onBench(t, func(b *bench) {
		id := b.start("a", "server", founder)
		b.power(id, machine.Reset)
		if n := len(b.Datastores()); n != 1 {
			b.t.Fatalf("a restart left %d datastores", n)
		}
		b.run(id, "rm -r "+layout.K3sDatabaseDir)
		b.power(id, machine.Reset)
		if all := b.Datastores(); len(all) != 2 || all[0].Kubernetes.Identity() == all[1].Kubernetes.Identity() {
			b.t.Errorf("got %d datastores, want two with different identities", len(all))
		}
	})
}

func TestQuorumNeedsAMajority(t *testing.T) {
	onBench(t, func(b *bench) {
		first, second, third := b.threeServers()
		w := b.start("w", "agent", worker)
		b.power(first, machine.PowerOff)
		b.power(w, machine.Reboot) // It remembers the other servers.
		b.expect(w, "active", signature.AgentUp)
		b.expect(b.start("d", "server", strings.Replace(joiner, "1.1:", "1.2:", 1)), "activating", "unhealthy cluster")
		b.power(second, machine.PowerOff)
		b.expect(third, "activating", "Failed to test etcd connection")
		b.power(first, machine.PowerOn)
		b.expect(third, "active", signature.ServerUp)
	})
}

func TestRemovedMemberRejoinsWhileItRuns(t *testing.T) {
	onBench(t, func(b *bench) {
		first, second, third := b.threeServers()
		b.run(first, "kubectl delete node c")
		time.Sleep(settled)
		b.expect(third, "active", signature.TombstoneRejoin)
		b.power(second, machine.PowerOff)
		b.run(first, "kubectl delete node b")
		time.Sleep(settled)
		if members := b.Datastores()[0].Members; !slices.Equal(members, []string{"a", "c"}) {
			b.t.Errorf("the members are %v", members)
		}
	})
}

func TestSnapshotRestoresWithItsToken(t *testing.T) {
	onBench(t, func(b *bench) {
		id := b.start("a", "server", founder)
		_, saved, _ := strings.Cut(b.run(id, "k3s etcd-snapshot save --name=s"), "Snapshot ")
		restore := "k3s server --cluster-reset --cluster-reset-restore-path=" + layout.K3sSnapshotDir + "/" + strings.Fields(saved)[0]
		b.start("later", "agent", worker)
		b.run(id, "systemctl stop k3s")
		time.Sleep(time.Second)
		for flag, want := range map[string]string{" --token=other": signature.DifferentToken, " --server=https://a:6443": "while server URL is set"} {
			if got := b.run(id, restore+flag); !strings.Contains(got, want) {
				b.t.Errorf("with%s: %s", flag, got)
			}
		}
		if got := b.run(id, restore); !strings.Contains(got, "membership has been reset") {
			b.t.Fatal(got)
		}
		b.power(id, machine.Reboot)
		all := b.Datastores()
		if restored := all[1].Kubernetes; all[0].Quorum || !all[1].Quorum || restored.Identity() != all[0].Kubernetes.Identity() || len(restored.AllNodes()) != 1 {
			b.t.Errorf("got %+v with the nodes %v", all, restored.AllNodes())
		}
	})
}

func TestOneMistakeVoidsUserData(t *testing.T) {
	onBench(t, func(b *bench) {
		const good = "#cloud-config\nwrite_files: [{path: /a, content: hello}]\n"
		for userData, written := range map[string]bool{good: true, good + "runcmd: [\n": false, good[1:]: false} {
			id := b.create("a", userData)
			if b.power(id, machine.PowerOn); b.Host(id).Exists("/a") != written {
				b.t.Errorf("%q: the file was written: %v", userData, !written)
			}
		}
	})
}
