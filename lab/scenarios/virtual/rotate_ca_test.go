package virtual

import (
	"context"
	"fmt"
	"os"
	"path/filepath"
	"strings"
	"testing"
	"time"

	"github.com/hkctl/hkctl/proto/layout"
)

func (w world) savedCA() string {
	w.t.Helper()
	paths, _ := filepath.Glob(filepath.Join(w.home(), "clusters", "*.json"))
	text, err := os.ReadFile(paths[0])
	if err != nil {
		w.t.Fatal(err)
	}
	return decode[struct{ CA string }](w, string(text)).CA
}

// oldAccess is what a founder of the first release keeps of Kubernetes.
type oldAccess struct{ token, certificate string }

func (w world) takeAccess() oldAccess {
	w.t.Helper()
	old := oldAccess{w.bearer(), w.fileOn("prod-cp-1", layout.K3sKubeconfig)}
	if !w.kubernetesAccepts(old.token) || !w.acceptsCertificate("prod-cp-1", old.certificate) {
		w.t.Fatal("the kubeconfigs do not work before the rotation")
	}
	return old
}

func (w world) expectEnded(old oldAccess, controlPlanes int) {
	w.t.Helper()
	if w.kubernetesAccepts(old.token) || !w.kubernetesAccepts(w.bearer()) {
		w.t.Error("Kubernetes must refuse the old token, and accept a new one")
	}
	for i := range controlPlanes {
		name := fmt.Sprint("prod-cp-", i+1)
		if w.acceptsCertificate(name, old.certificate) || !w.acceptsCertificate(name, w.fileOn(name, layout.K3sKubeconfig)) {
			w.t.Errorf("%s must refuse the old certificate, and accept its own", name)
		}
	}
}

func TestCAIsRotatedWithNoRestartAndNobodyLeftOut(t *testing.T) {
	inWorld(t, func(w world) {
		w.Apply(cluster(3, 2) + autoscaled)
		dana, ci, first := w.laptop("dana"), w.elsewhere(w.grant("ci")), w.savedCA()
		w.Fault("power-off", "prod-general-2")
		w.Must("rotate", "ca", "--yes")
		second := w.savedCA()
		w.Must("rotate", "ca", "--yes")
		third := w.savedCA()
		if first == second || second == third {
			w.t.Fatal("the saved CA did not change with each rotation")
		}
		w.expect("restarted", w.nodesWith("node-reconfigured"))
		w.Fault("power-on", "prod-general-2")
		w.awaitReady()
		ci.Must("status")
		if dana.Must("status"); dana.savedCA() != third {
			w.t.Error("a teammate who missed both rotations still trusts an old CA")
		}
		for _, name := range []string{"prod-cp-2", "prod-general-1", "prod-general-2"} {
			server, _ := w.API.Server(name)
			text, _ := os.ReadFile(filepath.Join(w.Sim().StateDir(server.ID), layout.AgentProgram, "essentials.json"))
			if decode[struct{ Contact struct{ CA string } }](w, string(text)).Contact.CA != third {
				w.t.Errorf("%s still trusts an old CA", name)
			}
		}
		added := w.autoscale("burst", 1)
		if w.awaitServing(added...); w.join(added[0]).CA != third {
			w.t.Error("the autoscaler hands out an old CA")
		}
		// The standbys went on copying events, and one takes over.
		w.grant("afterwards")
		time.Sleep(10 * time.Second)
		w.Fault("power-off", "prod-cp-1")
		time.Sleep(time.Minute)
		if w.grant("later"); !strings.Contains(dana.Must("events", "--audit"), "afterwards") {
			w.t.Error("the new active controller lacks an event from after the rotation")
		}
	})
}

func TestK3sCARotationEndsEveryKubeconfig(t *testing.T) {
	for _, controlPlanes := range []int{1, 3} {
		t.Run(fmt.Sprint(controlPlanes), func(t *testing.T) {
			inWorld(t, func(w world) {
				w.Apply(cluster(controlPlanes, 1))
				old := w.takeAccess()
				w.throughout("the worker is Ready, and etcd has its quorum", func() bool {
					return w.kubeNode("prod-general-1").Ready && (controlPlanes == 1 || w.hasQuorum())
				}, func() { w.Must("rotate", "k3s-ca", "--yes") })
				w.expectEnded(old, controlPlanes)
				w.powerCycle("prod-cp-1", "prod-general-1")
				w.Apply(cluster(3, 2))
				w.expectEnded(old, 3)
			})
		})
	}
}

func TestNodesThatMissedRotateAllStillJoin(t *testing.T) {
	for _, away := range []struct{ fault, cure string }{{"power-off", "power-on"}, {"partition", "heal"}} {
		t.Run(away.fault, func(t *testing.T) {
			inWorld(t, func(w world) {
				w.Apply(cluster(1, 2) + autoscaled)
				early := w.autoscale("burst", 1)
				w.awaitServing(early...)
				w.awaitReady()
				old, passwords, ca, before := w.takeAccess(), w.passwords("prod-cp-1"), w.savedCA(), w.backUp()
				keys := w.savedKeys()
				w.Fault(away.fault, "prod-general-1")
				w.Must("rotate", "all", "--yes")
				w.expectEnded(old, 1)
				w.expectRotated(passwords, "prod-cp-1")
				backups := w.backups()
				if last := backups[len(backups)-1].Name; w.savedCA() == ca || w.opens(keys, last) || !w.opens(w.savedKeys(), last) || !w.opens(w.savedKeys(), before) {
					w.t.Error("the CA or the backup key is the old one, or an old backup no longer opens")
				}
				late := w.autoscale("burst", 2)
				if w.awaitServing(late...); w.join(late[len(late)-1]).Token == w.join(early[0]).Token {
					w.t.Error("the pool's token is the old one")
				}
				w.Fault(away.cure, "prod-general-1")
				w.awaitReady()
			})
		})
	}
}

func TestRotateAllIsRefusedWholeWhileAControlPlaneIsDown(t *testing.T) {
	inWorld(t, func(w world) {
		w.Apply(cluster(3, 0))
		ca, keys := w.savedCA(), w.savedKeys()
		w.Fault("power-off", "prod-cp-3")
		w.Eventually("it is missed", func() bool { return !w.status().Node("prod-cp-3").Connected })
		w.fails(2, "rotation-refused", "rotate", "all", "--yes")
		w.fails(2, "not-confirmed", "rotate", "backup-key")
		if w.status(); w.savedCA() != ca || w.savedKeys() != keys {
			w.t.Error("a refused rotation changed a secret")
		}
		if w.Must("rotate", "backup-key", "--yes"); w.savedKeys() == keys {
			w.t.Error("the backup key needs no healthy control planes")
		}
	})
}

func TestStoppedRotateAllIsResumedAndNotRepeated(t *testing.T) {
	inWorld(t, func(w world) {
		w.Apply(cluster(1, 2, "rollout: {drain_timeout: 30s}"))
		old := w.takeAccess()
		w.Fault("stuck-drain", "prod-general-2")
		w.fails(1, "drain-blocked", "rotate", "all", "--yes")
		keys := w.savedKeys()
		w.powerCycle("prod-cp-1", "prod-general-1", "prod-general-2")
		w.Fault("heal", "prod-general-2")
		w.Must("rotate", "all", "--yes")
		w.expectEnded(old, 1)
		if begun := w.nodesWith("rotation-begun"); len(begun) != 1 || w.savedKeys() != keys {
			w.t.Errorf("it was begun %d times, or the backup key changed again", len(begun))
		}
	})
}

// etcd takes the new token a moment before the record does. With a majority down, no controller can record it.
func TestEveryControlPlaneRestartsAsK3sTakesTheNewToken(t *testing.T) {
	inWorld(t, func(w world) {
		w.Apply(cluster(3, 0))
		old, all := w.passwords("prod-cp-1"), []string{"prod-cp-1", "prod-cp-2", "prod-cp-3"}
		server, _ := w.API.Server("prod-cp-1")
		ctx, cancel := context.WithCancel(w.t.Context())
		ended := make(chan struct{})
		go func() { defer close(ended); w.Hkctl(ctx, "rotate", "k3s-tokens", "--yes") }()
		holdsOld := func(path string) bool {
			text, _ := w.Sim().Host(server.ID).ReadFile(path)
			return strings.Contains(string(text), old[0][1:])
		}
		for deadline := time.Now().Add(time.Minute); holdsOld(layout.K3sServerToken) && time.Now().Before(deadline); {
			time.Sleep(100 * time.Microsecond)
		}
		if holdsOld(layout.K3sServerToken) || !holdsOld(layout.K3sConfig) {
			w.t.Error("the moment was missed")
		}
		for _, name := range all {
			w.Fault("stop-controller", name)
		}
		cancel()
		<-ended
		for _, name := range all {
			w.Fault("reset", name)
		}
		time.Sleep(10 * time.Second)
		w.Eventually("etcd is back with no controller's help", w.hasQuorum)
		for _, name := range all {
			w.Fault("heal", name)
		}
		time.Sleep(time.Minute)
		w.awaitReady()
		w.expectRotated(old, all...)
		w.powerCycle(all...)
	})
}

func TestRestoreBringsNoRotatedSecretBack(t *testing.T) {
	inWorld(t, func(w world) {
		w.Apply(cluster(3, 1))
		old, passwords, backup := w.takeAccess(), w.passwords("prod-cp-1"), w.backUpAndMoveOn()
		w.Must("rotate", "all", "--yes")
		w.Must("restore", backup, "--yes")
		w.expectRecovered("then", firstThree()...)
		w.expectEnded(old, 3)
		w.expectRotated(passwords, firstThree()...)
	})
}

func TestControlPlaneThatWasCutOffDuringACARotationReturns(t *testing.T) {
	inWorld(t, func(w world) {
		w.Apply(cluster(3, 0))
		w.Fault("partition", "prod-cp-1")
		time.Sleep(time.Minute)
		w.Must("rotate", "ca", "--yes")
		w.Fault("heal", "prod-cp-1")
		w.awaitReady()
	})
}
