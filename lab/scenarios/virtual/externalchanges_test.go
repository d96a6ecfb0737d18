package virtual

import (
	"strings"
	"testing"
	"time"

	"github.com/hkctl/hkctl/proto/layout"
)

func TestAnotherVLANRestartsK3sOnTheNewInterface(t *testing.T) {
	inWorld(t, func(w world) {
		file := cluster(1, 1, metalPool, onVSwitch)
		w.Apply(file)
		w.joinMetal("db-1")
		machine := w.machineOf("db-1")
		file = strings.Replace(file, "4000", "4001", 1)
		w.expectText(w.planOf(file), []string{"1 restart", "db-1"}, nil)
		before := machine.Starts(layout.K3sAgentUnit)
		w.Apply(file)
		_, hasOld := machine.VLAN(4000)
		_, hasNew := machine.VLAN(4001)
		if starts := machine.Starts(layout.K3sAgentUnit) - before; starts != 1 || hasOld || !hasNew {
			w.t.Errorf("k3s started %d times; the old interface: %t; the new one: %t", starts, hasOld, hasNew)
		}
	})
}

func TestUpdateWithdrawsOpenInvitations(t *testing.T) {
	inWorld(t, func(w world) {
		w.Apply(withMetal(1, ""))
		w.joinMetal("db-1")
		w.invite("db-2")
		w.Must("apply", "--yes")
		w.install("v9.0.0")
		w.expectPlanned("db-2", "withdrawn")
		w.Must("apply", "--yes")
		w.expectText(w.Must("status"), nil, []string{"db-2"})
		w.expect("withdrawn", w.nodesWith("invitation-withdrawn"), "db-2")
		if version := w.status().Node("db-1").AgentVersion; version != "v9.0.0" {
			w.t.Errorf("db-1 runs the agent %s", version)
		}
		w.joinMetal("db-2")
	})
}

func TestApplyDoesNotWaitForALongSilentMachine(t *testing.T) {
	inWorld(t, func(w world) {
		w.Apply(withMetal(1, "", "controller: {boot_timeout: 1m}"))
		w.joinMetal("db-1")
		w.Fault("power-off", "db-1")
		start := time.Now()
		time.Sleep(time.Minute)
		w.fails(1, "node-unreachable", "apply", "--yes")
		if waited := time.Since(start); waited < 2*time.Minute || waited > 4*time.Minute {
			w.t.Errorf("it waited %s, want as long as a reboot may take", waited)
		}
		// It still holds no rotation up, and takes the new secrets when it returns.
		w.Must("rotate", "all", "--yes")
		w.Fault("power-on", "db-1")
		w.awaitReady()
	})
}

func TestRestorePlansSayWhatBecomesOfAVSwitch(t *testing.T) {
	inWorld(t, func(w world) {
		w.runInvitation("db-1", "true")
		w.Apply(cluster(1, 1, metalPool, onVSwitch, withRobot))
		w.joinMetal("db-1")
		name := w.backUp()
		w.expectSaid(w.Hkctl(w.t.Context(), "restore", name, "--as", "drill").Stderr, "robot left out", "network.vswitch left out", "workers.metal left out")
		w.Must("destroy", "--yes")
		w.expectSaid(w.restored("--newest"), "joins vSwitch 43210", "db-1 an external machine is not carried over")
		w.joinMetal("db-1")
	})
}

func TestRestoreDoesNotWaitForTheMachinesThatItRefuses(t *testing.T) {
	inWorld(t, func(w world) {
		w.Apply(withMetal(1, "", "controller: {boot_timeout: 1m}"))
		w.joinMetal("db-1")
		name := w.backUp()
		w.Fault("delete-server", "prod-cp-1")
		start := time.Now()
		w.expectSaid(w.restored(name), "waiting for `hkctl node approve db-1`")
		w.fails(1, "node-unconfirmed", "apply", "--yes")
		if waited := time.Since(start); waited > 2*time.Minute {
			w.t.Errorf("the restore and the apply took %s", waited)
		}
		// The time for which it was refused is not held against it.
		time.Sleep(3 * time.Minute)
		w.Must("node", "approve", "db-1")
		w.Must("apply", "--yes")
	})
}

func TestServerThatIsNotInItsVSwitchIsToldSo(t *testing.T) {
	inWorld(t, func(w world) {
		w.Apply(cluster(1, 1, metalPool, onVSwitch))
		w.runInvitation("db-1", "true")
		w.Fault("private-partition", "db-1")
		w.runInvitation("db-1", w.invite("db-1"))
		time.Sleep(3 * time.Minute)
		w.expectSaid(w.onlyError("k3s-server-unreachable").Fix, "in vSwitch 43210", "VLAN is 4000")
	})
}
