package rollout

import (
	"context"
	"slices"
	"strings"
	"time"

	"golang.org/x/mod/semver"

	"github.com/hkctl/hkctl/controller/internal/adapter/clusterstate"
	"github.com/hkctl/hkctl/controller/internal/model/finding"
	"github.com/hkctl/hkctl/controller/internal/model/node"
	"github.com/hkctl/hkctl/controller/internal/model/nodespec"
	"github.com/hkctl/hkctl/controller/internal/model/taskqueue"
	hkctlv1 "github.com/hkctl/hkctl/proto/hkctl/v1"
)

const (
	// A server reports ready before its kubelet has read its arguments, so a node must stay up for a while.
	settleFor       = 2 * time.Second
	canarySettleFor = 10 * time.Second
	// An error that waiting might cure fails the task once it has lasted this long.
	errorPatience = 30 * time.Second
)

func (w work) verify(ctx context.Context) error {
	settle := settleFor
	if taskqueue.IsCanary(w.Store.View().Record, w.task) {
		settle = canarySettleFor
	}
	return w.awaitHealthy(ctx, max(settle, w.Store.View().Spec.Rollout.Soak.Std()), errorPatience)
}

// awaitHealthy waits until the node has run its desired state for a while, or diagnosis says why it will not.
func (w work) awaitHealthy(ctx context.Context, settle, patience time.Duration) error {
	var healthySince, faultySince time.Time
	limit := 2*w.bootTimeout() + w.Store.View().Spec.Rollout.Soak.Std()
	overdue, err := w.await(ctx, limit, func(world clusterstate.World, node *hkctlv1.NodeRecord) (string, error) {
		waitingFor := w.unsettled(world, node)
		if waitingFor == "" {
			if faultySince = (time.Time{}); healthySince.IsZero() {
				healthySince = world.Now
			}
			if world.Now.Sub(healthySince) >= settle {
				return "", nil
			}
			return "it to stay healthy", nil
		}
		healthySince = time.Time{}
		faults := slices.DeleteFunc(world.Evidence().OfNode(node), func(f *hkctlv1.Finding) bool {
			// A node that is rebooting, or whose controller has just moved, is silent for good reason.
			return f.GetSeverity() != hkctlv1.Severity_SEVERITY_ERROR || finding.NodeUnreachable.Is(f) || finding.NodeNotReady.Is(f)
		})
		if len(faults) == 0 {
			faultySince = time.Time{}
		} else if faultySince.IsZero() {
			faultySince = world.Now
		}
		if len(faults) > 0 && (faults[0].GetBlocking() && w.task.GetFailure() == nil || world.Now.Sub(faultySince) > patience) {
			return "", faults.Err()
		}
		return waitingFor, nil
	})
	if err == nil && overdue != "" {
		f := finding.RolloutFailed.Newf("after %s it still waits for %s", limit, overdue)
		f.Evidence = w.Observed.Agent(w.name).Tail
		return finding.List{f}.Err()
	}
	return err
}

// unsettled says what a node has yet to do, or returns "".
func (w work) unsettled(world clusterstate.World, n *hkctlv1.NodeRecord) string {
	agent, object := world.Agents[w.name], world.Kubernetes.Nodes[w.name]
	revision, _ := world.Revision(n.GetRevision())
	release, _, _ := strings.Cut(revision.GetK3S().GetVersion(), "+")
	switch {
	case !agent.Connected:
		return "its agent to reconnect"
	case !world.HasApplied(w.name):
		return "its agent to apply the change"
	case !node.RunsK3s(n):
		return ""
	case agent.K3sFailing(world.Now):
		return "k3s to stay up"
	case !world.K3sUp(w.name, world.Now) || agent.K3s().GetRestartKey() != nodespec.RecordedRestartKey(world.View, n.GetRevision(), n.GetPool()):
		return "k3s to start"
	case !world.Kubernetes.Up:
		return "the Kubernetes API"
	// Until its kubelet reports again, Kubernetes shows the node as it was before.
	case world.Health(n) != node.Up || !node.HasJoined(n) || semver.Compare(object.KubeletVersion, release) != 0 ||
		object.BootID != "" && !strings.EqualFold(bare(object.BootID), bare(agent.Health.GetBootId())):
		return "Kubernetes to call it Ready"
	}
	return ""
}

func bare(bootID string) string { return strings.ReplaceAll(bootID, "-", "") }
