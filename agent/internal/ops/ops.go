// Package ops performs the operations that must happen once. The caller records
// each one first, and decides when it runs.
package ops

import (
	"context"
	"errors"
	"fmt"
	"io"
	"strings"
	"time"

	"github.com/hkctl/hkctl/agent/host"
	"github.com/hkctl/hkctl/agent/internal/disk"
	"github.com/hkctl/hkctl/agent/internal/pause"
	"github.com/hkctl/hkctl/agent/internal/run"
	"github.com/hkctl/hkctl/agent/internal/state"
	pb "github.com/hkctl/hkctl/proto/hkctl/v1"
)

const (
	// timeLimit allows for a whole OS update.
	timeLimit   = time.Hour
	rebootLimit = 10 * time.Minute
	unitLimit   = 5 * time.Minute
	hookPath    = "/run/hkctl/hook-"
)

// Runner performs operations on a host.
type Runner struct {
	Host  host.Host
	Store *state.Store
	// Download copies a file from the controller.
	Download func(ctx context.Context, sha256 string, w io.Writer) error
}

// Result is what an operation leaves, whether or not it succeeded.
type Result struct {
	Output []string
	Path   string
}

// Run performs one operation, other than FoundEtcd, which is a matter of state.
func (r Runner) Run(ctx context.Context, op *pb.Operation) (Result, error) {
	ctx, cancel := context.WithTimeout(ctx, timeLimit)
	defer cancel()
	switch action := op.GetAction().(type) {
	case *pb.Operation_RunHook:
		return r.hook(ctx, op.GetStage(), action.RunHook)
	case *pb.Operation_Reboot:
		return Result{}, r.reboot(ctx)
	case *pb.Operation_RestartUnit:
		return Result{}, r.restart(ctx, action.RestartUnit.GetName())
	case *pb.Operation_UpdateOs:
		return r.updateOS(ctx)
	case *pb.Operation_RollBackOs:
		return r.rollBackOS(ctx)
	case *pb.Operation_SaveSnapshot:
		return r.saveSnapshot(ctx, action.SaveSnapshot.GetName())
	case *pb.Operation_DeleteSnapshots:
		return r.deleteSnapshots(ctx, action.DeleteSnapshots.GetName())
	case *pb.Operation_ResetEtcd:
		return r.resetEtcd(ctx, action.ResetEtcd.GetSnapshotSha256())
	case *pb.Operation_WipeEtcd:
		return r.wipeEtcd(ctx, action.WipeEtcd.GetKeys())
	case *pb.Operation_RotateToken:
		return r.rotateToken(ctx, action.RotateToken)
	case *pb.Operation_RotateCas:
		return r.rotateCAs(ctx, action.RotateCas)
	default:
		return Result{}, errors.New("this agent is too old for the operation; run hkctl apply to update it")
	}
}

// Activity says what a running operation is doing.
func Activity(op *pb.Operation) string {
	switch action := op.GetAction().(type) {
	case *pb.Operation_RunHook:
		return "running the hook " + action.RunHook.GetName()
	case *pb.Operation_Reboot:
		return "rebooting"
	case *pb.Operation_RestartUnit:
		return "restarting " + action.RestartUnit.GetName()
	case *pb.Operation_UpdateOs:
		return "updating the operating system"
	case *pb.Operation_RollBackOs:
		return "rolling the operating system back"
	case *pb.Operation_SaveSnapshot:
		return "saving an etcd snapshot"
	case *pb.Operation_DeleteSnapshots:
		return "deleting etcd snapshots"
	case *pb.Operation_ResetEtcd:
		return "resetting etcd"
	case *pb.Operation_WipeEtcd:
		return "setting etcd's data aside"
	case *pb.Operation_RotateToken:
		return "rotating the k3s token"
	case *pb.Operation_RotateCas:
		return "rotating k3s's CAs"
	default:
		return "running operation " + op.GetId()
	}
}

// StopsK3s reports whether an operation stops k3s, which nothing may then start until it is done.
func StopsK3s(op *pb.Operation) bool { return op.GetResetEtcd() != nil || op.GetWipeEtcd() != nil }

func (r Runner) tool(ctx context.Context, tool run.Tool) (Result, error) {
	result, err := tool.Run(ctx, r.Host.Commands)
	return Result{Output: result.Output}, err
}

// hook passes the script as a file, since it may hold a secret and a command
// line is public. One hook runs at a time in each stage.
func (r Runner) hook(ctx context.Context, stage pb.Stage, hook *pb.RunHook) (Result, error) {
	d, file := disk.Of(r.Host), fmt.Sprintf("%s%d", hookPath, stage)
	if err := d.Write(ctx, file, []byte(hook.GetScript()), 0o600); err != nil {
		return Result{}, err
	}
	defer func() { _ = d.Remove(file) }()
	result, err := r.tool(ctx, run.Tool{
		Argv: append(interpreter(hook.GetScript()), file),
		Env:  []string{"HKCTL_NODE=" + r.Store.Desired().GetNodeName()},
	})
	if err != nil {
		err = fmt.Errorf("hook %s: %w", hook.GetName(), err)
	}
	return result, err
}

// interpreter reads a #! line as the kernel does. /run may be mounted noexec.
func interpreter(script string) []string {
	first, _, _ := strings.Cut(script, "\n")
	line, ok := strings.CutPrefix(first, "#!")
	if line = strings.TrimSpace(line); !ok || line == "" {
		return []string{"/bin/sh"}
	}
	if i := strings.IndexAny(line, " \t"); i >= 0 {
		return []string{line[:i], strings.TrimSpace(line[i:])}
	}
	return []string{line}
}

// reboot succeeds only by being ended: the next boot's agent records the result.
// reportWithin lets a report go out before a reboot. By that, the controller tells a reboot from a node that was cut off.
const reportWithin = 500 * time.Millisecond

func (r Runner) reboot(ctx context.Context) error {
	if !pause.For(ctx, reportWithin) {
		return context.Cause(ctx)
	}
	if err := r.Host.OS.Reboot(ctx); err != nil {
		return fmt.Errorf("ask systemd to reboot: %w", err)
	}
	pause.For(ctx, rebootLimit)
	return fmt.Errorf("the machine is still up %v after being told to reboot", rebootLimit)
}

// restart waits for the new process, so that no report shows the old one as active beside the result.
func (r Runner) restart(ctx context.Context, name string) error {
	before, err := r.Host.Systemd.Unit(ctx, name)
	if err == nil {
		err = r.Host.Systemd.Restart(ctx, name)
	}
	if err != nil {
		return fmt.Errorf("restart %s: %w", name, err)
	}
	return r.await(ctx, name, "restart", func(unit host.Unit) bool { return unit.Started != before.Started || !unit.Queued })
}

func (r Runner) await(ctx context.Context, name, what string, done func(host.Unit) bool) error {
	ctx, cancel := context.WithTimeout(ctx, unitLimit)
	defer cancel()
	for {
		if unit, err := r.Host.Systemd.Unit(ctx, name); err == nil && done(unit) {
			return nil
		}
		if !pause.For(ctx, 100*time.Millisecond) {
			return fmt.Errorf("%s did not %s within %v", name, what, unitLimit)
		}
	}
}
