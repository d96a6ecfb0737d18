package virtual

import (
	"regexp"
	"strings"
	"testing"
	"time"

	"google.golang.org/grpc/codes"

	"github.com/hkctl/hkctl/proto/layout"
)

func TestRevokedHetznerTokenIsNamedAndMended(t *testing.T) {
	inWorld(t, func(w world) {
		w.Apply(cluster(1, 1) + autoscaled)
		w.Fault("revoke-token")
		w.Eventually("the status names it", func() bool { _, named := w.status().Find("token-rejected"); return named })
		if f, _ := w.status().Find("token-rejected"); w.status().Ready || !strings.Contains(f.Fix, "hkctl rotate hetzner-token") {
			w.t.Errorf("%+v", w.status())
		}
		good := w.API.NewToken()
		w.Overrides["HCLOUD_TOKEN"] = good
		w.WriteFile("cluster.yaml", cluster(1, 2)+autoscaled)
		if f := w.fails(1, "token-rejected", "apply", "--yes"); !strings.Contains(f.Fix, "hkctl rotate hetzner-token") {
			w.t.Errorf("%+v", f)
		}

		restarts := len(w.nodesWith("addon-restarted"))
		w.Must("rotate", "hetzner-token", "--yes")
		if now := len(w.nodesWith("addon-restarted")); now < restarts+3 {
			w.t.Errorf("%d workloads were restarted, want the CCM, the CSI driver and the autoscaler", now-restarts)
		}
		if status := w.status(); !status.Ready {
			w.t.Errorf("after the rotation: %+v", status)
		}
		// These need the controller's, the autoscaler's and the CCM's copies.
		w.Must("apply", "--yes")
		w.awaitServing(w.autoscale("burst", 1)...)
		if strings.Contains(w.Must("events", "-o", "json"), good) {
			w.t.Error("an event holds the token")
		}
	})
}

func TestUnfitHetznerTokenIsRefused(t *testing.T) {
	inWorld(t, func(w world) {
		w.Apply(cluster(1, 0))
		id := w.status().ClusterID
		for code, token := range map[string]string{
			"wrong-project": w.API.NewProjectToken(), "token-read-only": w.API.NewReadOnlyToken(), "token-rejected": strings.Repeat("a", 64), "token-malformed": `"abc`,
		} {
			w.Overrides["HCLOUD_TOKEN"] = token
			w.fails(2, code, "rotate", "hetzner-token", "--yes", "--cluster-id", id)
		}
		if result := w.Hkctl(w.t.Context(), "rotate", "hetzner-token", "hunter2"); result.Status != 2 || strings.Contains(result.Stderr, "hunter2") {
			w.t.Errorf("a token on the command line: %+v", result)
		}
		delete(w.Overrides, "HCLOUD_TOKEN")
		w.expect("rotations", w.nodesWith("rotated"))
		w.Apply(cluster(1, 1))
	})
}

func TestOldPoolTokenHasAShortGrace(t *testing.T) {
	inWorld(t, func(w world) {
		w.Apply(cluster(1, 0))
		w.fails(2, "rotation-refused", "rotate", "pool-tokens", "--yes")
		w.Apply(cluster(1, 0) + autoscaled)
		early := w.autoscale("burst", 1)[0]
		old := w.join(early).Token
		w.awaitServing(early)
		w.Must("rotate", "pool-tokens", "--yes")
		late := w.autoscale("burst", 2)
		w.awaitServing(late...)
		if w.join(late[len(late)-1]).Token == old {
			w.t.Error("the autoscaler still hands out the old token")
		}
		w.asNode(early, "prod-cp-1")

		time.Sleep(15 * time.Minute)
		w.Must("node", "approve", early)
		_, err := w.dial(early, "prod-cp-1", w.newKey(), nil).enrol(old)
		w.refused("after the grace", err, codes.PermissionDenied, "not one of this cluster's")
	})
}

// passwords returns the server's and the agents', as a server has written them at its last start or rotation.
func (w world) passwords(server string) [2]string {
	w.t.Helper()
	var found [2]string
	for i, path := range []string{layout.K3sServerToken, layout.K3sDataDir + "/server/agent-token"} {
		text, err := w.Output(w.t.Context(), server, "cat", path)
		if found[i] = regexp.MustCompile(`:[0-9a-f]{64}`).FindString(text); err != nil || found[i] == "" {
			w.t.Fatalf("%s on %s: %q, %v", path, server, text, err)
		}
	}
	return found
}

func (w world) expectRotated(old [2]string, servers ...string) {
	w.t.Helper()
	want := w.passwords(servers[0])
	for _, server := range servers {
		if got := w.passwords(server); got != want || got[0] == old[0] || got[1] == old[1] {
			w.t.Errorf("%s has %v; before the rotation it was %v, and %s has %v", server, got, old, servers[0], want)
		}
	}
}

func (w world) powerCycle(names ...string) {
	w.t.Helper()
	for _, name := range names {
		w.Fault("reset", name)
	}
	time.Sleep(time.Minute)
	w.Eventually("every node is back", func() bool {
		nodes := w.status().Nodes
		for _, node := range nodes {
			if !node.Ready || !node.Connected {
				return false
			}
		}
		return len(nodes) > 0
	})
}

func TestK3sTokensAreRotated(t *testing.T) {
	for _, servers := range [][]string{{"prod-cp-1"}, {"prod-cp-1", "prod-cp-2", "prod-cp-3"}} {
		t.Run(strings.Repeat("cp", len(servers)), func(t *testing.T) {
			inWorld(t, func(w world) {
				w.Apply(cluster(len(servers), 1))
				for range 2 {
					old := w.passwords("prod-cp-1")
					w.throughout("etcd has its quorum", func() bool { return len(servers) == 1 || w.hasQuorum() }, func() { w.Must("rotate", "k3s-tokens", "--yes") })
					w.expectRotated(old, servers...)
				}
				if got := w.nodesWith("node-reconfigured"); len(got) != 2*(len(servers)+1) {
					w.t.Errorf("restarted: %v", got)
				}
				w.powerCycle(append(servers, "prod-general-1")...)
				w.Apply(cluster(3, 2))
			})
		})
	}
}

func TestStoppedRotationStrandsNoNode(t *testing.T) {
	// It stops before any server has restarted, and after the first.
	for _, stuck := range []string{"prod-cp-2", "prod-cp-3"} {
		t.Run(stuck, func(t *testing.T) {
			inWorld(t, func(w world) {
				w.Apply(cluster(3, 1, "rollout: {drain_timeout: 30s}"))
				old := w.passwords("prod-cp-1")
				w.Fault("stuck-drain", stuck)
				w.fails(1, "drain-blocked", "rotate", "k3s-tokens", "--yes")
				w.powerCycle("prod-general-1")
				w.powerCycle("prod-cp-1", "prod-cp-2", "prod-cp-3", "prod-general-1")
				w.Fault("heal", stuck)
				w.Must("rotate", "k3s-tokens", "--yes")
				w.expectRotated(old, "prod-cp-1", "prod-cp-2", "prod-cp-3")
				w.expect("rotations begun", w.nodesWith("rotation-begun"), "")
			})
		})
	}
}

func TestServerThatIsPutBackDuringARotationStarts(t *testing.T) {
	inWorld(t, func(w world) {
		w.Apply(cluster(1, 1, "rollout: {drain_timeout: 30s}"))
		old := w.passwords("prod-cp-1")
		w.Fault("stuck-drain", "prod-cp-1")
		w.fails(1, "drain-blocked", "rotate", "k3s-tokens", "--yes")
		w.Fault("heal", "prod-cp-1")
		// The revision that it goes back to is from before the rotation.
		w.WriteFile("cluster.yaml", cluster(1, 1, "k3s: {kubelet_args: [no-such-flag=1]}"))
		if f := w.fails(1, "rollout-failed", "apply", "--yes"); f.Node != "prod-cp-1" || !strings.Contains(f.Message, "the node was put back") {
			w.t.Errorf("%+v", f)
		}
		w.powerCycle("prod-general-1")
		w.Apply(cluster(1, 1))
		w.expectRotated(old, "prod-cp-1")
	})
}

func TestRotationOutlivesAPowerCut(t *testing.T) {
	for _, after := range []time.Duration{30 * time.Millisecond, 60 * time.Millisecond, 150 * time.Millisecond, time.Second, 5 * time.Second} {
		t.Run(after.String(), func(t *testing.T) {
			inWorld(t, func(w world) {
				w.Apply(cluster(1, 1))
				old := w.passwords("prod-cp-1")
				w.interruptedAfterEvent("rotation-begun", after, "rotate", "k3s-tokens", "--yes")
				w.Fault("reset", "prod-cp-1")
				time.Sleep(time.Minute)
				w.awaitReady()
				w.expectRotated(old, "prod-cp-1")
			})
		})
	}
}

func TestRotationNeedsEveryControlPlane(t *testing.T) {
	inWorld(t, func(w world) {
		w.Apply(cluster(3, 0))
		w.Fault("partition", "prod-cp-3")
		w.Eventually("it is missed", func() bool { return !w.status().Node("prod-cp-3").Connected })
		if f := w.fails(2, "rotation-refused", "rotate", "k3s-tokens", "--yes"); !strings.Contains(f.Message, "prod-cp-3") {
			w.t.Errorf("%+v", f)
		}
	})
}

func TestBackupFromBeforeARotationIsRestored(t *testing.T) {
	inWorld(t, func(w world) {
		w.Apply(cluster(3, 1))
		dana := w.elsewhere(w.grant("dana"))
		token, old := dana.bearer(), w.passwords("prod-cp-1")
		backup := decode[struct{ Name string }](w, w.Must("backup", "create", "-o", "json")).Name
		w.Must("rotate", "k3s-tokens", "--yes")
		w.Must("access", "revoke", "dana", "--yes")
		w.Must("restore", backup, "--yes")
		w.awaitReady()
		dana.fails(2, "credential-refused", "status")
		w.Eventually("the account that came back with etcd is deleted again", func() bool {
			all := w.Sim().Datastores()
			_, accepted := all[len(all)-1].Kubernetes.Authenticate(token)
			return !accepted
		})
		w.Must("rotate", "k3s-tokens", "--yes")
		w.expectRotated(old, "prod-cp-1", "prod-cp-2", "prod-cp-3")
	})
}
