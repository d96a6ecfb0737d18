package rollout

import (
	"context"
	"fmt"
	"slices"
	"strings"
	"time"

	"github.com/hkctl/hkctl/controller/internal/adapter/core"
	"github.com/hkctl/hkctl/controller/internal/model/finding"
	"github.com/hkctl/hkctl/controller/internal/model/hetznerdata"
	"github.com/hkctl/hkctl/controller/internal/model/record"
	"github.com/hkctl/hkctl/controller/kube"
	hkctlv1 "github.com/hkctl/hkctl/proto/hkctl/v1"
)

func quorum(members int) int { return members/2 + 1 }

// etcd is the other members as one control plane sees them.
type etcd struct {
	members int
	up      int
	down    []string
}

func etcdBeside(w core.World, name string, members []*hkctlv1.NodeRecord) etcd {
	var e etcd
	for _, member := range members {
		switch e.members++; {
		case member.GetName() == name:
		case healthy(w, member), newcomerIsUp(w, member):
			e.up++
		default:
			e.down = append(e.down, member.GetName())
		}
	}
	return e
}

// survivesStop reports whether etcd keeps its quorum while the member is stopped.
func (e etcd) survivesStop() bool { return e.up >= quorum(e.members) }

// obstacle says why a task may not disrupt its node yet, or returns "".
func obstacle(w core.World, task *hkctlv1.Task) string {
	node := w.Node(task.GetNode())
	removal, members := task.GetKind() == remove, w.Members()
	// A member that has joined is not given up for a node that has yet to prove itself.
	if !removal || node.GetJoinedAt() == nil {
		members = append(members, newcomers(w)...)
	}
	others := etcdBeside(w, node.GetName(), members)
	switch {
	case !removal && !w.Agents[node.GetName()].Connected:
		return "its agent to connect"
	case !removal && !serving(w, node) && !newcomerIsUp(w, node):
		return "" // The change may be the cure, and can do no more harm.
	case !w.Kubernetes.Up && node.GetJoinedAt() != nil:
		return "the Kubernetes API"
	case !record.IsControlPlane(node):
		return budgetObstacle(w, node)
	case removal && node.GetJoinedAt() == nil && !newcomerIsUp(w, node):
		return ""
	case removal && others.members == 1:
		return "another control plane, since this one has the only copy of etcd"
	case removal && node.GetName() == w.GetActive():
		// Once out of etcd, this controller could not hand the record over.
		return "another controller to take over"
	case removal && others.up < quorum(others.members-1),
		// With one or two members no restart keeps the quorum, so all that can be asked is that the rest are up.
		!removal && !others.survivesStop() && len(others.down) > 0:
		return strings.Join(others.down, ", ") + " to be healthy, or etcd would lose its quorum"
	}
	return ""
}

// budgetObstacle counts the workers that are down for any reason against the budget.
func budgetObstacle(w core.World, node *hkctlv1.NodeRecord) string {
	if !serving(w, node) {
		return ""
	}
	tasks := w.GetRollout().GetTasks()
	var down []string
	used := 0
	for _, other := range w.SortedNodes() {
		switch task := taskOn(tasks, other.GetName()); {
		case other == node || record.IsControlPlane(other) || other.GetJoinedAt() == nil || other.GetGone() && other.GetRetiring():
		case task.GetStep() > hkctlv1.TaskStep_TASK_STEP_GATE:
			used++
		case !serving(w, other):
			used, down = used+1, append(down, other.GetName())
		}
	}
	if used < w.Spec.Rollout.MaxUnavailable {
		return ""
	}
	if len(down) == 0 {
		return "its turn in the disruption budget"
	}
	return fmt.Sprintf("%s to be Ready, since at most %d may be unavailable", strings.Join(down[:min(len(down), 5)], ", "), w.Spec.Rollout.MaxUnavailable)
}

// missingReplacement names what must be up before a node that still serves is removed, or returns "".
func missingReplacement(w core.World, node *hkctlv1.NodeRecord) string {
	if !serving(w, node) {
		return ""
	}
	count := map[string]int{}
	for _, other := range w.SortedNodes() {
		if other.GetRetiring() || other.GetNodeGroup() != "" {
			continue
		}
		count[other.GetPool()]++
		doomed := slices.Contains(w.Current().GetDeletableNodes(), other.GetName())
		// A new control plane joins only after the old member has left.
		prepared := record.IsControlPlane(other) && w.Agents[other.GetName()].Connected && len(w.Agents[other.GetName()].Health.GetProblems()) == 0 &&
			w.Agents[other.GetName()].K3s() != nil
		if other.GetRole() == node.GetRole() && other.GetJoinedAt() == nil && !prepared && !doomed {
			return "the new server " + other.GetName()
		}
	}
	for _, pool := range hetznerdata.Pools(w.Spec) {
		if !pool.Autoscaled() && count[pool.Name] < pool.Count {
			return "a new server in the pool " + pool.Name
		}
	}
	return ""
}

func (w work) gate(ctx context.Context) error {
	err := w.awaitGate(ctx, w.bootTimeout(), func(world core.World, _ *hkctlv1.NodeRecord) string { return obstacle(world, w.task) })
	world := w.Env.World()
	if node := world.Node(w.name); err != nil || w.task.GetKind() != remove || node.GetGone() || node.GetJoinedAt() == nil || !record.RunsK3s(node) {
		return err
	}
	var volumes []string
	err = w.withKubernetes(ctx, func(cluster kube.Cluster) (err error) {
		volumes, err = cluster.LastReplicas(ctx, w.name)
		return err
	})
	if len(volumes) > 0 {
		return finding.LastReplica.Errorf("%s holds the last healthy replica of %s", w.name, strings.Join(volumes, ", "))
	}
	return err
}

func (w work) awaitGate(ctx context.Context, limit time.Duration, obstacle func(core.World, *hkctlv1.NodeRecord) string) error {
	overdue, err := w.await(ctx, limit, func(world core.World, node *hkctlv1.NodeRecord) (string, error) {
		waitingFor := obstacle(world, node)
		// Nothing has been disrupted yet, so the turn is given up for a newer revision or a removal that frees the way.
		if w.task.GetKind() != remove && w.superseded(world, waitingFor != "") {
			return "", errNothingToDo
		}
		return waitingFor, nil
	})
	if err == nil && overdue != "" {
		return finding.RolloutGated.Errorf("the %s of %s has waited %s for %s", verbs[w.task.GetKind()].noun, w.name, limit, overdue)
	}
	return err
}

func (w work) superseded(world core.World, blocked bool) bool {
	if w.task.GetKind() != reconfigure {
		return false
	}
	if w.task.GetToRevision() != world.Current().GetNumber() {
		return true
	}
	pending := Pending(world, w.Env.Self())
	return blocked && len(pending) > 0 && pending[0].GetKind() == remove && !serving(world, world.Node(pending[0].GetNode()))
}
