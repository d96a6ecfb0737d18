package virtual

import (
	"strings"
	"testing"
	"testing/synctest"
	"time"

	"github.com/hkctl/hkctl/lab"
	"github.com/hkctl/hkctl/lab/labtest"
)

// inBackground runs hkctl, and returns what waits for its exit status.
func (w world) inBackground(args ...string) func() int {
	status := make(chan int, 1)
	go func() { status <- w.Hkctl(w.t.Context(), args...).Status }()
	return func() int { return <-status }
}

func TestShortOutageDoesNotPassForADeath(t *testing.T) {
	for name, outage := range map[string]func(world){
		"k3s is stopped": func(w world) { w.Fault("stop-unit", blockedWorker) },
		"a power cut": func(w world) {
			w.Fault("power-off", blockedWorker)
			time.Sleep(90 * time.Second)
			w.Fault("power-on", blockedWorker)
		},
	} {
		t.Run(name, func(t *testing.T) {
			inWorld(t, func(w world) {
				w.Apply(cluster(1, 2))
				w.Fault("never-dials", "prod-general-3")
				exit := w.inBackground("node", "replace", blockedWorker, "--yes")
				time.Sleep(15 * time.Second)
				outage(w)
				time.Sleep(5 * time.Minute)
				if _, exists := w.API.Server(blockedWorker); !exists || exit() == 0 {
					w.t.Errorf("%s was deleted with no replacement, or the command succeeded", blockedWorker)
				}
			})
		})
	}
}

func TestMemberThatWasJustCutOffDoesNotCountTowardsTheQuorum(t *testing.T) {
	inWorld(t, func(w world) {
		w.Apply(cluster(3, 0))
		w.Fault("partition", "prod-cp-3")
		w.throughout("etcd has its quorum", w.hasQuorum, func() {
			exit := w.inBackground("node", "reboot", "prod-cp-2", "--yes")
			time.Sleep(2 * time.Minute)
			exit()
		})
	})
}

func TestBlockedDrainNamesItsBlockerAndTakesNewSettings(t *testing.T) {
	t.Parallel()
	synctest.Test(t, func(t *testing.T) {
		w := world{labtest.Start(t, lab.Options{}), t} // The file turns draining off, which inWorld would not excuse.
		w.Apply(cluster(1, 2, "rollout: {drain_timeout: 3h}"))
		w.Fault("stuck-drain", blockedWorker)
		exit := w.inBackground("node", "reboot", blockedWorker, "--yes")
		if time.Sleep(time.Minute); !strings.Contains(w.Hkctl(w.t.Context(), "status").Stdout, "disruption budget") {
			w.t.Error("the status names no blocker")
		}
		w.Apply(cluster(1, 2, "rollout: {drain: false}"), "--timeout", "3m")
		exit()
		w.expect("rebooted", w.nodesWith("node-rebooted"), blockedWorker)
	})
}

func TestNodeCommandIsNotDoneWhenTheQuorumIsLost(t *testing.T) {
	inWorld(t, func(w world) {
		w.Apply(cluster(3, 2))
		w.Fault("stuck-drain", blockedWorker)
		exit := w.inBackground("node", "reboot", blockedWorker, "--yes", "--timeout", "5m")
		time.Sleep(10 * time.Second)
		w.Fault("power-off", "prod-cp-2")
		w.Fault("power-off", "prod-cp-3")
		if exit() == 0 {
			w.t.Error("it says that the node was rebooted")
		}
	})
}

func TestApplyEndsWhenTheClusterIsDestroyed(t *testing.T) {
	inWorld(t, func(w world) {
		w.Apply(cluster(1, 1))
		w.Fault("never-dials", "prod-general-2")
		w.WriteFile("cluster.yaml", cluster(1, 2))
		exit := w.inBackground("apply", "--yes")
		time.Sleep(10 * time.Second)
		w.Must("destroy", "--yes")
		began := time.Now()
		if status := exit(); status == 0 || time.Since(began) > 10*time.Second {
			w.t.Errorf("it exited %d after %s more", status, time.Since(began))
		}
	})
}
