package agent_test

import (
	"context"
	"fmt"
	"slices"
	"strings"
	"testing"
	"time"

	"github.com/hkctl/hkctl/agent/host"
	pb "github.com/hkctl/hkctl/proto/hkctl/v1"
	"github.com/hkctl/hkctl/proto/layout"
)

const (
	succeeded = pb.OperationState_OPERATION_STATE_SUCCEEDED
	failed    = pb.OperationState_OPERATION_STATE_FAILED
)

func operation(op *pb.Operation) func(*pb.DesiredState) {
	return func(d *pb.DesiredState) { d.Operations = append(d.Operations, op) }
}

func hook(id string, stage pb.Stage) func(*pb.DesiredState) {
	return operation(&pb.Operation{Id: id, Stage: stage, Action: &pb.Operation_RunHook{RunHook: &pb.RunHook{Name: id, Script: id}}})
}

func (w *world) result(id string) *pb.OperationResult {
	for _, result := range w.health().GetOperations() {
		if result.GetId() == id {
			return result
		}
	}
	return nil
}

func (w *world) perform(op *pb.Operation) *pb.OperationResult {
	w.Helper()
	w.controller.Edit(operation(op))
	w.within(2*time.Minute, op.GetId()+" ends", func() bool { return w.result(op.GetId()).GetFinishedAt() != nil })
	return w.result(op.GetId())
}

func TestFoundsEtcdOnceOnly(t *testing.T) {
	inWorld(t, func(w *world) {
		w.converged(func(d *pb.DesiredState) {
			d.Units[0].StartConditions = []string{layout.K3sEtcdData, layout.K3sFoundDropIn}
		})
		w.check("k3s does not start unasked", w.Starts(k3sUnit) == 0)
		w.apply(operation(&pb.Operation{Id: "found", Stage: pb.Stage_STAGE_BEFORE_UNITS, Action: &pb.Operation_FoundEtcd{FoundEtcd: &pb.FoundEtcd{}}}))
		w.reboot()
		w.check("the grant outlasts a reboot", w.content(layout.K3sFoundDropIn) == "cluster-init: true\n" && w.active(k3sUnit))
		w.WriteFile(layout.K3sEtcdData+"/0.wal", nil, 0o600)
		w.within(3*time.Second, "it is withdrawn", func() bool { return !w.Exists(layout.K3sFoundDropIn) && w.result("found").GetState() == succeeded })
		w.check("the data is reported", w.health().GetHasEtcdData())
		w.Shutdown()
		w.RemoveAll(layout.K3sDataDir + "/server")
		w.reboot()
		w.check("an empty disk founds nothing", !w.Exists(layout.K3sFoundDropIn) && w.Starts(k3sUnit) == 0)
		w.quiet()
	})
}

func TestHooksRunOnceInTheirStages(t *testing.T) {
	inWorld(t, func(w *world) {
		var ran []string
		w.Program("sh", func(_ context.Context, c host.Command) int {
			time.Sleep(100 * time.Millisecond)
			w.locked(func() { ran = append(ran, fmt.Sprint(w.content(c.Argv[1]), " ", w.active(k3sUnit))) })
			return 0
		})
		before, after := pb.Stage_STAGE_BEFORE_UNITS, pb.Stage_STAGE_AFTER_UNITS_ACTIVE
		w.converged(hook("last", after), hook("first", before), hook("second", before))
		w.reboot()
		w.locked(func() {
			w.check(fmt.Sprint("the order is right: ", ran), slices.Equal(ran, []string{"first false", "second false", "last true"}))
		})
	})
}

func TestAFailedOrInterruptedHookHoldsK3sBack(t *testing.T) {
	inWorld(t, func(w *world) {
		w.Program("sh", func(ctx context.Context, c host.Command) int {
			if w.content(c.Argv[1]) == "hangs" {
				<-ctx.Done()
			}
			fmt.Fprint(c.Stderr, "no such \xff disk")
			return 3
		})
		w.controller.Edit(func(d *pb.DesiredState) { server(d); hook("fails", pb.Stage_STAGE_BEFORE_UNITS)(d) })
		w.Boot()
		time.Sleep(time.Minute)
		result := w.result("fails")
		w.check("it is reported", result.GetState() == failed && strings.Contains(result.GetError(), "status 3") && result.GetOutput()[0] == "no such \uFFFD disk")
		w.controller.Edit(func(d *pb.DesiredState) { d.Operations = nil; hook("hangs", pb.Stage_STAGE_BEFORE_UNITS)(d) })
		time.Sleep(time.Second)
		w.check("it says what it is doing", w.health().GetActivity() == "running the hook hangs")
		w.reboot()
		w.check("it does not run again", w.result("hangs").GetState() == failed && w.ran("/bin/sh") == 2)
		w.check("only k3s waited", w.Starts(k3sUnit) == 0 && w.active(layout.ControllerUnit))
	})
}

func TestRebootsAndRestartsOnce(t *testing.T) {
	inWorld(t, func(w *world) {
		w.converged()
		boot := w.health().GetBootId()
		result := w.perform(&pb.Operation{Id: "reboot", Action: &pb.Operation_Reboot{Reboot: &pb.Reboot{}}})
		w.check("it is in a new boot", result.GetState() == succeeded && w.health().GetBootId() != boot)
		boot = w.health().GetBootId()
		result = w.perform(&pb.Operation{Id: "restart", Action: &pb.Operation_RestartUnit{RestartUnit: &pb.RestartUnit{Name: k3sUnit}}})
		time.Sleep(time.Minute)
		w.check("each happened once", result.GetState() == succeeded && w.Starts(k3sUnit) == 2 && w.health().GetBootId() == boot)
		w.quiet()
	})
}

func TestUpdatesAndRollsBackTheOS(t *testing.T) {
	update := &pb.Operation{Id: "update", Action: &pb.Operation_UpdateOs{UpdateOs: &pb.UpdateOS{}}}
	back := &pb.Operation{Id: "back", Action: &pb.Operation_RollBackOs{RollBackOs: &pb.RollBackOS{}}}
	inWorld(t, func(w *world) {
		w.converged()
		w.check("apt updates", w.perform(update).GetState() == succeeded && w.ran("apt-get") == 2)
		w.check("apt cannot go back", strings.Contains(w.perform(back).GetError(), "no snapshots"))
	})
	inWorld(t, func(w *world) {
		w.converged()
		w.WriteFile("/usr/sbin/transactional-update", nil, 0o755)
		w.WriteFile("/etc/os-release", []byte("ID=\"opensuse-microos\"\n"), 0o644)
		w.WriteFile("/proc/self/mounts", []byte("/dev/sda3 / btrfs ro,subvolid=270,subvol=/@/.snapshots/7/snapshot 0 0\n"), 0o444)
		w.perform(update)
		w.WriteFile("/run/reboot-needed", []byte("reboot"), 0o644)
		w.within(3*time.Second, "a reboot is asked for", func() bool { return w.health().GetRebootNeeded() })
		w.reboot()
		w.RemoveInterface("enp7s0")
		w.perform(back)
		w.check(fmt.Sprint("it went back though a step was failing: ", w.History()),
			slices.Contains(w.History()[0], "dup") && w.ran("transactional-update", "--non-interactive", "rollback", "7") == 1)
	})
}

func TestSavesRestoresAndWipesEtcd(t *testing.T) {
	inWorld(t, func(w *world) {
		var restored string
		w.Program("k3s", func(_ context.Context, c host.Command) int {
			switch {
			case c.Argv[1] == "etcd-snapshot":
				w.WriteFile(layout.K3sSnapshotDir+"/daily-control-1-99", nil, 0o600)
				fmt.Fprintln(c.Stderr, `time="x" level=info msg="Snapshot daily-control-1-99 saved."`)
			case len(c.Argv) > 3:
				time.Sleep(30 * time.Second)
				w.check("k3s stayed stopped, with no server to join", !w.active(k3sUnit) && !w.Exists(layout.K3sJoinDropIn))
				w.locked(func() { restored = w.content(strings.TrimPrefix(c.Argv[3], "--cluster-reset-restore-path=")) })
				fmt.Fprintln(c.Stderr, `level=error msg="Managed etcd cluster membership has been reset, restart"`)
			}
			return 0
		})
		reset := func(id, sum string) *pb.OperationResult {
			return w.perform(&pb.Operation{Id: id, Action: &pb.Operation_ResetEtcd{ResetEtcd: &pb.ResetEtcd{SnapshotSha256: sum}}})
		}
		w.WriteFile(layout.K3sEtcdData+"/0.wal", nil, 0o600)
		w.converged(func(d *pb.DesiredState) {
			d.Files = append(d.Files, &pb.File{Path: layout.K3sJoinDropIn, Content: []byte("server: x")})
		})

		saved := w.perform(&pb.Operation{Id: "save", Action: &pb.Operation_SaveSnapshot{SaveSnapshot: &pb.SaveSnapshot{Name: "daily"}}})
		w.check("the path is reported", saved.GetPath() == layout.K3sSnapshotDir+"/daily-control-1-99")
		w.check("no snapshot, no stop", reset("unknown", "00").GetState() == failed && w.Starts(k3sUnit) == 1)
		w.check("it restores", reset("restore", w.controller.Offer([]byte("snapshot"))).GetState() == succeeded)
		w.locked(func() { w.check("from the snapshot", restored == "snapshot") })
		w.check("status 0 alone is no success", reset("silent", "").GetState() == failed)
		const passwords = layout.K3sDataDir + "/server/cred/passwd"
		w.WriteFile(passwords, nil, 0o600)
		w.perform(&pb.Operation{Id: "wipe", Action: &pb.Operation_WipeEtcd{WipeEtcd: &pb.WipeEtcd{}}})
		w.check("the data is aside, the snapshots stay", !w.health().GetHasEtcdData() && w.Exists(saved.GetPath()) &&
			w.Exists(w.result("wipe").GetPath()+"/etcd/member/wal/0.wal"))
		w.check("so are the passwords", !w.Exists(passwords))
		w.check("no data, no reset", strings.Contains(reset("empty", "").GetError(), "would found an empty cluster"))
		w.within(time.Second, "k3s runs again", func() bool { return w.active(k3sUnit) && w.Exists(layout.K3sJoinDropIn) })
		w.quiet()
	})
}

func TestRotatingATokenTellsNeither(t *testing.T) {
	inWorld(t, func(w *world) {
		w.Program("k3s", func(_ context.Context, c host.Command) int {
			fmt.Fprintln(c.Stdout, c.Argv, c.Env)
			return 1
		})
		w.converged()
		result := w.perform(&pb.Operation{Id: "rotate", Action: &pb.Operation_RotateToken{RotateToken: &pb.RotateToken{OldToken: "hunter1", NewToken: "hunter2"}}})
		time.Sleep(time.Second)
		w.check("k3s got both", strings.Count(result.GetOutput()[0], "[redacted]") == 2)
		w.check("nobody else did", !strings.Contains(fmt.Sprint(w.controller.Seen()), "hunter"))
	})
}

func TestUpdatesItself(t *testing.T) {
	inWorld(t, func(w *world) {
		w.converged()
		sum := w.controller.Offer([]byte("agent v2"))
		w.apply(func(d *pb.DesiredState) { d.Agent = &pb.AgentUpdate{Version: "v2", Sha256: sum} })
		time.Sleep(5 * time.Minute)
		w.check("the new one stays", w.health().GetAgentVersion() == "v2" && !w.Exists(layout.AgentPreviousBinary) && w.event("is now v2") != nil)
		w.check("nothing else restarted", w.Starts(layout.AgentUnit) == 2 && w.Starts(k3sUnit) == 1)
	})
}

func TestABadUpdateIsRolledBackAndNotRetried(t *testing.T) {
	for _, binary := range []string{"junk", "agent that hangs", "agent v1"} {
		t.Run(binary, func(t *testing.T) {
			inWorld(t, func(w *world) {
				w.converged()
				sum := w.controller.Offer([]byte(binary))
				digest := w.controller.Edit(func(d *pb.DesiredState) { d.Agent = &pb.AgentUpdate{Version: "v2", Sha256: sum} })
				w.within(50*time.Second, "the old one reports it", func() bool {
					return w.health().GetRejectedAgentVersion() == "v2" && w.health().GetAppliedDigest() == digest
				})
				w.reboot()
				time.Sleep(5 * time.Minute)
				w.check("it is not tried again", w.Starts(layout.AgentUnit) == 1 && w.event("v2 was rejected") != nil)
				w.check("the reason is its own", strings.Contains(w.health().GetRejectedAgentReason(), "calls itself v1") == (binary == "agent v1"))
				sum = w.controller.Offer([]byte("agent v3"))
				w.apply(func(d *pb.DesiredState) { d.Agent = &pb.AgentUpdate{Version: "v3", Sha256: sum} })
				w.check("a later one is", w.health().GetAgentVersion() == "v3" && w.health().GetRejectedAgentVersion() == "")
			})
		})
	}
}
