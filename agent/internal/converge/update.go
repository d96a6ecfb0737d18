package converge

import (
	"context"
	"fmt"

	"github.com/hkctl/hkctl/agent/internal/state"
	pb "github.com/hkctl/hkctl/proto/hkctl/v1"
	"github.com/hkctl/hkctl/proto/layout"
)

// An update is on trial for as long as layout.AgentPreviousBinary exists. The
// new agent deletes that file once a controller answers; otherwise systemd
// renames it back. Only one of the two can succeed.

func (e *Engine) updateItem() *item {
	want := state.Release{Version: e.desired.GetAgent().GetVersion(), SHA256: e.desired.GetAgent().GetSha256()}
	var staged bool
	return &item{key: keyOf(kindAgent, ""), subject: "hk-agent " + want.Version, want: fingerprint(want.Version, want.SHA256), inspect: func(context.Context) (*drift, error) {
		if e.ledger.Rejected != want && e.ledger.Rejected != (state.Release{}) {
			e.ledger.Rejected, e.ledger.RejectedWhy, e.ledgerChanged = state.Release{}, "", true
		}
		switch {
		case want.Version == "" || want.SHA256 == "" || want.Version == e.Version || want == e.ledger.Rejected:
			return nil, nil
		case e.onTrial || !e.connected.Load():
			return nil, errBlocked
		case staged:
			return &drift{kind: "swap", expected: true, fix: func(ctx context.Context) error {
				staged = false
				return e.swapAgent(ctx, want)
			}}, nil
		}
		return &drift{
			kind: "download", expected: true, activity: "updating the agent", abandonable: true,
			fix: func(ctx context.Context) error {
				return e.disk.Stage(ctx, layout.AgentBinary, binaryMode, e.source(ctx, "", want.SHA256))
			},
			fixed: func() { staged = true },
		}, nil
	}}
}

func (e *Engine) swapAgent(ctx context.Context, to state.Release) (err error) {
	defer func() {
		if err != nil {
			_ = e.disk.Delete(layout.AgentPreviousBinary)
			e.ledger.Trial, e.ledgerChanged = state.Release{}, true
		}
	}()
	e.ledger.Trial = to
	if err := e.Store.SetLedger(e.ledger); err != nil {
		return err
	}
	if err := e.disk.Link(layout.AgentBinary, layout.AgentPreviousBinary); err != nil {
		return fmt.Errorf("keep the running agent: %w", err)
	}
	if err := e.Host.Systemd.Restart(ctx, layout.AgentRollbackUnit); err != nil {
		return fmt.Errorf("start %s, without which a bad update would stay: %w", layout.AgentRollbackUnit, err)
	}
	if err := e.disk.Commit(layout.AgentBinary); err != nil {
		return err
	}
	e.Log.Info("replaced the agent", "from", e.Version, "to", to.Version)
	e.replaced = true
	return nil
}

// resumeTrial works out, at the start, what became of an update.
func (e *Engine) resumeTrial() {
	kept, err := e.disk.Stat(layout.AgentPreviousBinary)
	if err != nil {
		e.endTrial("it did not start and reach a controller in time, so the previous agent was put back")
		return
	}
	if running, err := e.disk.Stat(layout.AgentBinary); err == nil && running.Inode == kept.Inode {
		// The last run ended before the swap, so nothing was tried.
		_ = e.disk.Delete(layout.AgentPreviousBinary)
		e.ledger.Trial, e.ledgerChanged = state.Release{}, true
		return
	}
	e.onTrial = true
}

// settleTrial keeps an update that has reached a controller.
func (e *Engine) settleTrial(ctx context.Context) {
	if !e.onTrial || !e.connected.Load() {
		return
	}
	if e.disk.Remove(layout.AgentPreviousBinary) != nil {
		return // systemd was first, and is about to restart the unit.
	}
	e.onTrial = false
	_ = e.Host.Systemd.Stop(ctx, layout.AgentRollbackUnit) // It can do nothing now.
	e.endTrial("the binary calls itself " + e.Version)
}

func (e *Engine) endTrial(whyNot string) {
	trial := e.ledger.Trial
	if trial == (state.Release{}) {
		return
	}
	if trial.Version == e.Version {
		e.Status.Event(pb.Severity_SEVERITY_INFO, "agent-updated", "the agent is now "+e.Version)
	} else {
		e.ledger.Rejected, e.ledger.RejectedWhy = trial, whyNot
		e.Status.Event(pb.Severity_SEVERITY_ERROR, "agent-update-rejected", fmt.Sprintf("agent %s was rejected: %s", trial.Version, whyNot))
	}
	e.ledger.Trial, e.ledgerChanged = state.Release{}, true
}
