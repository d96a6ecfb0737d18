package externalmachines

import (
	"context"
	"errors"
	"fmt"
	"sync"
	"time"

	"github.com/hkctl/hkctl/controller/internal/adapter/clusterstate"
	"github.com/hkctl/hkctl/controller/internal/model/finding"
	"github.com/hkctl/hkctl/controller/internal/model/loss"
	"github.com/hkctl/hkctl/controller/internal/model/node"
	"github.com/hkctl/hkctl/controller/internal/model/signature"
	"github.com/hkctl/hkctl/controller/kube"
	hkctlv1 "github.com/hkctl/hkctl/proto/hkctl/v1"
)

const (
	// leaveLimit outlasts systemd's 90 seconds for a unit that will not stop, and the removal of its images.
	leaveLimit = 5 * time.Minute
	// A leave is repeated, since a restart of the agent or the machine fails it.
	maxLeaves = 3
	// silenceLimit is how long an agent that is away is waited for. It outlasts a restart of the agent.
	silenceLimit = time.Minute
	// lastDrainLimit is short, since a cluster that is destroyed has nowhere to move pods to.
	lastDrainLimit = 30 * time.Second
	reasonBytes    = 200
)

// Release has the agent clean its machine, and then revokes it. One that does not confirm is revoked too, and recorded as a remnant.
func (m Machines) Release(ctx context.Context, n *hkctlv1.NodeRecord, approval loss.Approval) error {
	name := n.GetName()
	if !node.HasMachine(m.Store.View().Node(name)) {
		return nil
	}
	if err := node.CheckRelease(n, approval); err != nil {
		return err
	}
	var trouble string
	for try, deadline := 1, time.Now().Add(leaveLimit); try <= maxLeaves; try++ {
		result, err := m.leave(ctx, name, fmt.Sprint("leave-", try), deadline)
		if err != nil {
			return err
		}
		if trouble = troubleOf(result, m.Observed.Agent(name).Connected); result.GetState() != hkctlv1.OperationState_OPERATION_STATE_FAILED {
			break
		}
	}
	err := m.Store.Update(ctx, func(r *hkctlv1.Record) error {
		if trouble == "" {
			node.Lose(r.GetNodes()[name])
		} else {
			node.Abandon(r, name, trouble, time.Now())
		}
		return nil
	})
	switch {
	case err != nil:
	case trouble == "":
		m.Events.Infof("machine-released", name, "%s has removed k3s and the cluster's secrets, and is revoked", name)
	default:
		m.Events.Add(&hkctlv1.Event{
			Severity: hkctlv1.Severity_SEVERITY_WARNING, Kind: "machine-abandoned", Node: name,
			Message: name + " is revoked, and may not be clean: " + trouble, Evidence: []string{finding.MachineNotClean.Fix},
		})
	}
	return err
}

// leave returns the operation's result as it is when it has ended, or is no longer worth waiting for.
func (m Machines) leave(ctx context.Context, name, id string, deadline time.Time) (result *hkctlv1.OperationResult, err error) {
	err = m.Store.UpdateNode(ctx, name, func(n *hkctlv1.NodeRecord) {
		node.Retire(n)
		node.Stop(n) // From here on, nothing calls the removal off.
		node.Ask(n, &hkctlv1.Operation{Id: id, Action: &hkctlv1.Operation_Leave{Leave: &hkctlv1.Leave{}}})
	})
	if err != nil {
		return nil, err
	}
	err = m.Until(ctx, func(w clusterstate.World) (bool, error) {
		agent := w.Agents[name]
		result = agent.Result(id)
		away := !agent.Connected && min(w.Now.Sub(agent.Since), w.Now.Sub(w.Standing.Since)) > silenceLimit
		return result.GetState() > hkctlv1.OperationState_OPERATION_STATE_RUNNING || away || w.Now.After(deadline), nil
	})
	return result, err
}

// troubleOf says why a machine is not known to be clean, or returns "".
func troubleOf(result *hkctlv1.OperationResult, connected bool) string {
	switch {
	case result.GetState() == hkctlv1.OperationState_OPERATION_STATE_SUCCEEDED:
		return ""
	case result.GetState() == hkctlv1.OperationState_OPERATION_STATE_FAILED:
		return "its agent failed to clean it: " + signature.Line([]byte(result.GetError()), reasonBytes)
	case connected:
		return fmt.Sprintf("its agent had not cleaned it within %s", leaveLimit)
	}
	return "its agent did not answer"
}

// ReleaseAll releases every external machine at once, for a destroy, whose confirmation has named them.
func (m Machines) ReleaseAll(ctx context.Context) error {
	w := m.World()
	failures := make([]error, len(w.SortedNodes()))
	var all sync.WaitGroup
	for i, n := range w.SortedNodes() {
		if !node.IsExternal(n) {
			continue
		}
		all.Go(func() {
			if w.Health(n) == node.Up {
				// A budget that cannot be kept must not stop a destroy.
				limited, cancel := context.WithTimeout(ctx, 2*lastDrainLimit)
				_ = w.Kubernetes.Cluster.Drain(limited, n.GetName(), kube.DrainOptions{Timeout: lastDrainLimit, NodeStays: true})
				cancel()
			}
			failures[i] = m.Release(ctx, n, loss.Approve(loss.ExternalNode(n.GetExternal().GetId())))
		})
	}
	all.Wait()
	return errors.Join(failures...)
}
