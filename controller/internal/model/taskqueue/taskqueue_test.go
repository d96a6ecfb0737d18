package taskqueue_test

import (
	"slices"
	"testing"

	ct "github.com/hkctl/hkctl/controller/internal/adapter/clusterstate/clustertest"
	"github.com/hkctl/hkctl/controller/internal/model/node"
	"github.com/hkctl/hkctl/controller/internal/model/taskqueue"
	hkctlv1 "github.com/hkctl/hkctl/proto/hkctl/v1"
)

const (
	reboot   = hkctlv1.TaskKind_TASK_KIND_REBOOT
	updateOS = hkctlv1.TaskKind_TASK_KIND_UPDATE_OS
	remove   = hkctlv1.TaskKind_TASK_KIND_REMOVE
)

func start(s *ct.Scene, name string, kind hkctlv1.TaskKind) string {
	taskqueue.Start(s.Record, &hkctlv1.Task{Node: name, Kind: kind, Change: "change"}, s.Now)
	id := taskqueue.Running(s.Record, name).GetId()
	node.Ask(s.Nodes[name], &hkctlv1.Operation{Id: id + "-act"})
	return id
}

func nodesOf(tasks []*hkctlv1.Task) (names []string) {
	for _, task := range tasks {
		names = append(names, task.GetNode())
	}
	return names
}

func TestOperatorsTasksGoFirstAndNoneIsQueuedTwice(t *testing.T) {
	r := new(hkctlv1.Record)
	taskqueue.Add(r, &hkctlv1.Task{Node: "a", Kind: updateOS, Unattended: true}, &hkctlv1.Task{Node: "b", Kind: updateOS, Unattended: true},
		&hkctlv1.Task{Node: "c", Kind: reboot}, &hkctlv1.Task{Node: "c", Kind: reboot}, &hkctlv1.Task{Node: "b", Kind: remove})
	if got := nodesOf(r.GetRollout().GetQueue()); !slices.Equal(got, []string{"b", "c", "a"}) || taskqueue.Queued(r, "b").GetKind() != remove {
		t.Errorf("the queue is %v", r.GetRollout().GetQueue())
	}
}

func TestOnlyATaskThatDisruptedAndPassedProvesItsChange(t *testing.T) {
	for name, c := range map[string]struct {
		reached hkctlv1.TaskStep
		failure *hkctlv1.Finding
		proven  bool
		queued  int
	}{
		"passed":           {hkctlv1.TaskStep_TASK_STEP_VERIFY, nil, true, 1},
		"left at the gate": {hkctlv1.TaskStep_TASK_STEP_GATE, nil, false, 1},
		"failed":           {hkctlv1.TaskStep_TASK_STEP_PUT_BACK, &hkctlv1.Finding{}, false, 0},
	} {
		s := ct.New(t, 1, 2)
		taskqueue.Add(s.Record, &hkctlv1.Task{Node: ct.Web2, Kind: updateOS})
		id := start(s, ct.Web1, updateOS)
		taskqueue.Advance(s.Record, id, c.reached, nil, s.Now)
		taskqueue.Advance(s.Record, id, hkctlv1.TaskStep_TASK_STEP_RELEASE, c.failure, s.Now)
		taskqueue.Finish(s.Record, id)
		if proven := !taskqueue.IsCanary(s.Record, &hkctlv1.Task{Change: "change"}); proven != c.proven || s.Rollout.Halt != c.failure ||
			len(s.Rollout.Queue) != c.queued || len(s.Rollout.Tasks) > 0 || node.HasOperation(s.Nodes[ct.Web1], id) {
			t.Errorf("%s: the rollout is %v, and the node has %v", name, s.Rollout, s.Nodes[ct.Web1].GetOperations())
		}
	}
}

func TestOnlyAHaltedRemovalThatDidNoHarmIsCancelled(t *testing.T) {
	for name, c := range map[string]struct {
		edit      ct.Edit
		deletable []string
		want      node.Phase
	}{
		"halted":          {nil, nil, node.InService},
		"not halted":      {func(s *ct.Scene) { taskqueue.ClearHalt(s.Record) }, nil, node.Retiring},
		"still unwanted":  {nil, []string{ct.CP2}, node.Retiring},
		"still under way": {func(s *ct.Scene) { start(s, ct.CP2, remove) }, nil, node.Retiring},
		"k3s was stopped": {func(s *ct.Scene) { node.Stop(s.Nodes[ct.CP2]) }, nil, node.Stopped},
		"already deleted": {ct.Gone(ct.CP2), nil, node.Deleted},
	} {
		s := ct.New(t, 3, 0, ct.Leaving(ct.CP2), func(s *ct.Scene) { s.Rollout.Halt = &hkctlv1.Finding{} }, c.edit)
		if taskqueue.CancelRemovals(s.Record, c.deletable); node.PhaseOf(s.Nodes[ct.CP2]) != c.want {
			t.Errorf("%s: the node is %s, want %s", name, node.PhaseOf(s.Nodes[ct.CP2]), c.want)
		}
	}
}

func TestRecoveryDropsOnlyTheTasksOfControlPlanes(t *testing.T) {
	s := ct.New(t, 3, 2)
	id := start(s, ct.CP2, reboot)
	start(s, ct.Web1, reboot)
	taskqueue.Add(s.Record, &hkctlv1.Task{Node: ct.CP3, Kind: reboot}, &hkctlv1.Task{Node: ct.Web2, Kind: reboot})
	taskqueue.DropControlPlanes(s.Record)
	if got := nodesOf(slices.Concat(s.Rollout.Tasks, s.Rollout.Queue)); !slices.Equal(got, []string{ct.Web1, ct.Web2}) || node.HasOperation(s.Nodes[ct.CP2], id) {
		t.Errorf("tasks are left on %v, and the operations %v", got, s.Nodes[ct.CP2].GetOperations())
	}
}
