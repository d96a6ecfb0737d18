package agent

import (
	"context"
	"errors"
	"fmt"
	"io"
	"log/slog"
	"time"

	"google.golang.org/protobuf/types/known/timestamppb"

	"github.com/hkctl/hkctl/agent/internal/converge"
	"github.com/hkctl/hkctl/agent/internal/fault"
	"github.com/hkctl/hkctl/agent/internal/install"
	"github.com/hkctl/hkctl/agent/internal/link"
	"github.com/hkctl/hkctl/agent/internal/pause"
	"github.com/hkctl/hkctl/agent/internal/state"
	"github.com/hkctl/hkctl/agent/internal/status"
	pb "github.com/hkctl/hkctl/proto/hkctl/v1"
	"github.com/hkctl/hkctl/proto/layout"
)

const (
	// A mount may be busy for a moment after its pod has ended, so the first failures are not reported.
	quietTries = 3
	// farewell is how long an agent that has left stays to say so.
	farewell = 30 * time.Second
)

// Leave takes an invited machine out of its cluster, with no controller. It can be run again after a failure.
func Leave(ctx context.Context, options Options, out io.Writer) error {
	machine := install.On(ctx, options.Host)
	switch {
	case !machine.Invited() && !machine.Leaving():
		return errors.New("this machine did not join by invitation, so nothing was changed; hkctl node remove removes a cluster's own servers")
	case !machine.Booted:
		return errors.New("this system is not running; boot it, and run hk-agent leave there")
	}
	if err := errors.Join(machine.BeginLeaving(), machine.Stop(ctx, layout.AgentUnit)); err != nil {
		return err
	}
	log, store := slog.New(slog.DiscardHandler), state.Open(options.StateDir)
	config := converge.Config{Host: options.Host, Store: store, Log: log, Status: status.NewCollector(options.Version, options.Host.OS, store, log)}
	if err := (departure{config, machine}).clean(ctx); err != nil {
		return fmt.Errorf("%w\nMend that, and run hk-agent leave again", err)
	}
	fmt.Fprintln(out, "k3s, the cluster's secrets and the agent are gone from this machine.\nIf hkctl status still lists it, run hkctl node remove.")
	return nil
}

// departure is a machine's way out of its cluster.
type departure struct {
	converge.Config
	machine install.Machine
}

// clean removes all of the cluster. Each step looks first, so it can be cut short and done again.
func (d departure) clean(ctx context.Context) error {
	if err := d.machine.BeginLeaving(); err != nil {
		return err
	}
	if err := d.machine.StopK3s(ctx); err != nil {
		return err
	}
	// What cannot be unmounted or put back does not keep k3s's secrets on the machine.
	if err := errors.Join(d.machine.ReleasePods(ctx), converge.Undo(ctx, d.Config), d.machine.RemoveK3s(ctx)); err != nil {
		return err
	}
	if err := d.Store.Erase(); err != nil {
		return err
	}
	return d.machine.RemoveAgent(ctx)
}

// lead cleans the machine until that succeeds, tells the controller, and has systemd stop the agent.
func (d departure) lead(ctx context.Context, connection *link.Link) {
	d.report(pb.OperationState_OPERATION_STATE_RUNNING, nil)
	retries := pause.Doubling(time.Second, 30*time.Second)
	for try := 1; ; try++ {
		err := d.clean(ctx)
		if err == nil {
			break
		}
		d.Log.Warn("leaving has failed", "err", err)
		if try >= quietTries && ctx.Err() == nil {
			d.report(pb.OperationState_OPERATION_STATE_FAILED, err)
		}
		if !pause.For(ctx, retries.NextBackOff()) {
			return
		}
	}
	d.report(pb.OperationState_OPERATION_STATE_SUCCEEDED, nil)
	d.Status.Event(pb.Severity_SEVERITY_INFO, "left", "k3s, the cluster's secrets and the agent are gone from the machine")
	// The controller revokes the node, perhaps before it has acknowledged the event, or is itself destroyed.
	dismissed := func() bool {
		return connection.Controller() == "" && (connection.Refused() || len(d.Store.EventsAfter(0)) == 0)
	}
	for until := time.Now().Add(farewell); time.Now().Before(until) && !dismissed() && pause.For(ctx, 100*time.Millisecond); {
		d.report(pb.OperationState_OPERATION_STATE_SUCCEEDED, nil) // The operation may come late, or again with another ID.
	}
	// Stopped by request, the unit is not started again.
	if err := d.Host.Systemd.Stop(ctx, layout.AgentUnit); err != nil && ctx.Err() == nil {
		d.Log.Warn("the agent's unit was not stopped", "err", err)
	}
}

func (d departure) report(outcome pb.OperationState, err error) {
	health := &pb.NodeHealth{Activity: "leaving the cluster"}
	if op := converge.LeaveOperation(d.Store.Desired()); op != nil {
		result := &pb.OperationResult{Id: op.GetId(), State: outcome}
		if err != nil {
			result.Error, result.FinishedAt = fault.Text(err.Error()), timestamppb.New(d.Host.OS.Now())
		}
		health.Operations = append(health.Operations, result)
	}
	d.Status.Post(status.Convergence, health, true)
}

// keepAlive feeds the watchdog while no engine does. Every step of leaving has a deadline of its own.
func keepAlive(ctx context.Context, alive func()) {
	for pause.For(ctx, 2*time.Second) {
		alive()
	}
}
