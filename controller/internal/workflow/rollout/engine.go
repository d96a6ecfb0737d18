// Package rollout makes every change that disrupts a node: a restart of k3s, a
// reboot, an OS update, a replacement, a removal. Each is a task that goes
// through gate, drain, act and verify, and all share one disruption budget.
//
// A task's step is in the record before it is taken, and every step can be
// repeated, so any controller can carry on where another stopped.
package rollout

import (
	"context"
	"crypto/rand"
	"fmt"
	"maps"
	"slices"
	"strings"
	"sync"

	"google.golang.org/protobuf/proto"
	"google.golang.org/protobuf/types/known/timestamppb"

	"github.com/hkctl/hkctl/controller/internal/adapter/core"
	"github.com/hkctl/hkctl/controller/internal/adapter/provision"
	"github.com/hkctl/hkctl/controller/internal/model/finding"
	"github.com/hkctl/hkctl/controller/internal/model/observed"
	"github.com/hkctl/hkctl/controller/internal/model/record"
	"github.com/hkctl/hkctl/controller/internal/workflow/machines"
	hkctlv1 "github.com/hkctl/hkctl/proto/hkctl/v1"
)

// Source names the engine's report.
const Source observed.Source = "rollout"

// Engine rolls changes out. Only the active controller runs it.
type Engine struct {
	Env *core.Env
	// Snapshot saves etcd before a k3s upgrade.
	Snapshot func(ctx context.Context) error
}

// run is the state of one Run.
type run struct {
	Engine
	jobs     *core.Jobs
	schedule schedule

	mu sync.Mutex
	// doing says what each task is at, by node.
	doing map[string]string
}

// Run works until the context ends.
func (e Engine) Run(ctx context.Context) {
	defer e.Env.Live.Withdraw(Source)
	r := &run{Engine: e, jobs: core.NewJobs(ctx, e.Env, finding.RecordUnsaved), doing: map[string]string{}}
	defer r.jobs.Wait()
	e.Env.Loop(ctx, func(w core.World) { e.Env.Live.Report(Source, r.pass(ctx, w)) })
}

func (r *run) pass(ctx context.Context, w core.World) observed.Report {
	report := observed.Report{Attempt: w.GetAttempt()}
	// A restart may need what the fleet makes first, such as a load balancer's address.
	if w.Reports[machines.Source].Attempt == w.GetAttempt() {
		report.Findings = finding.Explain(r.advance(ctx, w), finding.RecordUnsaved)
		r.queueUnattended(ctx, w)
	} else {
		report.Attempt--
	}
	w = r.Env.World()
	state, pending := w.GetRollout(), Pending(w, r.Env.Self())
	for _, task := range state.GetTasks() {
		r.jobs.Once(task.GetId(), "", func(ctx context.Context) error { return r.carryOut(ctx, task.GetId()) })
	}
	r.jobs.Keep(func(name string) bool { return !strings.HasPrefix(name, taskPrefix) || findTask(w.Record, name) != nil })
	waits := returnRecovered(ctx, w)
	report.Busy = r.busy(state.GetTasks())

	due := slices.DeleteFunc(pending, func(t *hkctlv1.Task) bool { return t.GetUnattended() && !w.Spec.Rollout.Window.Open(w.Now) })
	asked := slices.ContainsFunc(due, func(t *hkctlv1.Task) bool { return !t.GetUnattended() && !isCleanUp(w, t) })
	switch {
	case state.GetHalt() != nil:
		report.Findings = append(report.Findings, state.GetHalt())
	case state.GetPaused() && asked && len(state.GetTasks()) == 0:
		report.Findings = append(report.Findings, finding.RolloutPaused.Newf("the rollout is paused, with %s to go", nodesToGo(due)))
	}
	if len(due) > 0 && (asked || !state.GetPaused()) {
		report.WaitingFor = []string{fmt.Sprintf("the rollout, with %s to go", nodesToGo(due))}
	}
	report.Changing = len(report.WaitingFor)+len(state.GetTasks()) > 0
	report.WaitingFor = append(report.WaitingFor, waits...)
	if len(liveMoves(w)) > 0 {
		report.WaitingFor = append(report.WaitingFor, "the new revision to reach the nodes")
	}
	if len(pending)+len(state.GetTasks()) == 0 && !r.prune(w) {
		report.WaitingFor = append(report.WaitingFor, "what is no longer needed at Hetzner to be deleted")
	}
	report.Findings = append(report.Findings, r.jobs.Findings()...)
	return report
}

func nodesToGo(due []*hkctlv1.Task) string {
	if len(due) == 1 {
		return due[0].GetNode()
	}
	return fmt.Sprintf("%d more nodes", len(due))
}

const taskPrefix = "task-"

// advance gives live changes to all nodes at once, and starts the tasks whose turn has come.
func (r *run) advance(ctx context.Context, w core.World) error {
	moves, starts := liveMoves(w), admit(w, Pending(w, r.Env.Self()))
	if len(moves)+len(starts) == 0 {
		return nil
	}
	return r.Env.Store.Update(ctx, func(next *hkctlv1.Record) error {
		// An apply, a pause or a failure since the choice was made voids it.
		if next.GetAttempt() != w.GetAttempt() || record.Current(next).GetNumber() != w.Current().GetNumber() || !proto.Equal(next.GetRollout(), w.GetRollout()) {
			return nil
		}
		for _, node := range record.Named(next, moves) {
			node.Revision = w.Current().GetNumber()
		}
		state := stateOf(next)
		for _, task := range starts {
			state.Queue = slices.DeleteFunc(state.Queue, func(queued *hkctlv1.Task) bool {
				return queued.GetNode() == task.GetNode() && (queued.GetKind() == task.GetKind() || task.GetKind() == remove)
			})
			task = proto.CloneOf(task)
			task.Id, task.Step, task.StepStartedAt = taskPrefix+strings.ToLower(rand.Text()[:12]), hkctlv1.TaskStep_TASK_STEP_PREPARE, timestamppb.Now()
			task.WasCordoned = cordonedByAnother(w.Kubernetes.Nodes[task.GetNode()])
			state.Tasks = append(state.Tasks, task)
			if node := next.GetNodes()[task.GetNode()]; node != nil && task.GetKind() == remove {
				node.Retiring = true
			}
		}
		return nil
	})
}

func stateOf(r *hkctlv1.Record) *hkctlv1.Rollout {
	if r.Rollout == nil {
		r.Rollout = new(hkctlv1.Rollout)
	}
	return r.Rollout
}

func findTask(r *hkctlv1.Record, id string) *hkctlv1.Task {
	tasks := r.GetRollout().GetTasks()
	if i := slices.IndexFunc(tasks, func(t *hkctlv1.Task) bool { return t.GetId() == id }); i >= 0 {
		return tasks[i]
	}
	return nil
}

// prune reports whether the placement groups and the load balancer that an apply left unused are gone.
func (r *run) prune(w core.World) bool {
	// A server that is yet to be created may have been given a group that looks empty.
	if w.GetAttempt() == 1 || w.Short() || len(w.Reports[machines.Source].WaitingFor) > 0 ||
		slices.ContainsFunc(w.SortedNodes(), func(n *hkctlv1.NodeRecord) bool { return n.GetJoinedAt() == nil && n.GetNodeGroup() == "" }) {
		return true
	}
	return r.jobs.Once("prune", fmt.Sprint(w.GetAttempt()), func(ctx context.Context) error {
		return provision.Prune(ctx, r.Env.Cloud(), w.Spec, w.GetClusterId())
	})
}

func (r *run) say(node, format string, args ...any) {
	r.mu.Lock()
	defer r.mu.Unlock()
	if text := fmt.Sprintf(format, args...); r.doing[node] != text {
		r.doing[node] = text
		r.Env.Live.Wake()
	}
}

func (r *run) busy(tasks []*hkctlv1.Task) map[string]string {
	r.mu.Lock()
	defer r.mu.Unlock()
	maps.DeleteFunc(r.doing, func(node, _ string) bool { return taskOn(tasks, node) == nil })
	for _, task := range tasks {
		if r.doing[task.GetNode()] == "" {
			r.doing[task.GetNode()] = "about to be " + verbs[task.GetKind()].done
		}
	}
	return maps.Clone(r.doing)
}

var verbs = map[hkctlv1.TaskKind]struct{ noun, done string }{
	reconfigure: {"change", "reconfigured"},
	restart:     {"restart", "restarted"},
	reboot:      {"reboot", "rebooted"},
	updateOS:    {"OS update", "updated"},
	remove:      {"removal", "removed"},
}
