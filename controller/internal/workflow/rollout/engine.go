// Package rollout makes every change that disrupts a node: a restart of k3s, a
// reboot, an OS update, a replacement, a removal. Each is a task that goes
// through gate, drain, act and verify, and all share one disruption budget.
//
// A task's step is in the record before it is taken, and every step can be
// repeated, so any controller can carry on where another stopped.
package rollout

import (
	"context"
	"errors"
	"fmt"
	"maps"
	"net/http"
	"slices"
	"strings"
	"sync"
	"time"

	"google.golang.org/protobuf/proto"

	"github.com/hkctl/hkctl/controller/internal/adapter/clusterstate"
	"github.com/hkctl/hkctl/controller/internal/model/finding"
	"github.com/hkctl/hkctl/controller/internal/model/node"
	"github.com/hkctl/hkctl/controller/internal/model/observed"
	"github.com/hkctl/hkctl/controller/internal/model/record"
	"github.com/hkctl/hkctl/controller/internal/model/taskqueue"
	hkctlv1 "github.com/hkctl/hkctl/proto/hkctl/v1"
)

// Source names the engine's report.
const Source observed.Source = "rollout"

// Engine rolls changes out. Only the active controller runs it.
type Engine struct {
	*clusterstate.Shared
	Machines node.Machines
	// Transport reaches k3s's channel server.
	Transport http.RoundTripper
	// Answers reports whether a control plane's machine can be reached at this moment.
	Answers func(context.Context, *hkctlv1.NodeRecord) bool
	// BackUp saves etcd before a k3s upgrade.
	BackUp func(context.Context) error
	// CheckStock fails if Hetzner lists no server that could fill a node's slot.
	CheckStock func(context.Context, *hkctlv1.NodeRecord) error
	// Prune deletes what no machine needs any more.
	Prune func(context.Context, *record.View) error
	// PlanRemoval says what removing nodes would lose.
	PlanRemoval func(ctx context.Context, names ...string) (*hkctlv1.Plan, error)
}

// run is the state of one Run.
type run struct {
	Engine
	jobs clusterstate.Jobs

	mu sync.Mutex
	// doing says what each task is at, by node.
	doing map[string]string
}

// Run works until the context ends.
func (e Engine) Run(ctx context.Context) {
	r := &run{Engine: e, jobs: e.NewJobs(ctx, finding.RecordUnsaved), doing: map[string]string{}}
	defer r.jobs.Wait()
	e.Reconcile(ctx, Source, func(w clusterstate.World) observed.Report { return r.pass(ctx, w) })
}

func (r *run) pass(ctx context.Context, w clusterstate.World) observed.Report {
	// A restart may need what is made at Hetzner first, such as a load balancer's address.
	report, checked := observed.Report{Attempt: w.HetznerChecked}, w.HetznerChecked == w.GetAttempt()
	if checked {
		report.Findings = finding.Explain(errors.Join(r.advance(ctx, w), r.queueUnattended(ctx, w)), finding.RecordUnsaved)
	}
	w = r.World()
	state := w.GetRollout()
	pending, held := pendingAndHeld(w)
	for _, task := range state.GetTasks() {
		r.jobs.Set.Once(task.GetId(), "", func(ctx context.Context) error { return r.carryOut(ctx, task.GetId()) })
	}
	r.jobs.Keep(func(name string) bool {
		return !strings.HasPrefix(name, taskqueue.IDPrefix) || taskqueue.ByID(w.Record, name) != nil
	})
	waits := uncordonRecovered(ctx, w)
	report.Busy, report.Findings = r.busy(w), append(report.Findings, beingUndone(state.GetTasks())...)
	due := slices.DeleteFunc(pending, func(t *hkctlv1.Task) bool { return t.GetUnattended() && !w.Spec.Rollout.Window.Open(w.Now) })
	asked := slices.ContainsFunc(due, func(t *hkctlv1.Task) bool { return !t.GetUnattended() && !isCleanUp(w, t) })
	switch {
	case state.GetHalt() != nil:
		report.Findings = append(report.Findings, state.GetHalt())
	case state.GetPaused() && asked && len(state.GetTasks()) == 0:
		report.Findings = append(report.Findings, finding.RolloutPaused.Newf("the rollout is paused, with %s to go", nodesToGo(due)))
	case len(held) > 0:
		report.Findings = append(report.Findings, cancelled(w, held))
	default:
		report.Findings = append(report.Findings, spareServers(w)...)
	}
	if len(due) > 0 && (asked || !state.GetPaused()) {
		report.Queued = map[string]string{}
		for _, task := range due {
			report.Queued[task.GetNode()] = kinds[task.GetKind()].done
		}
		report.WaitingFor = []string{fmt.Sprintf("the rollout, with %s to go", nodesToGo(due))}
	}
	// Or the cluster would be ready between the end of the last task and the next pass.
	if len(report.WaitingFor) == 0 && len(state.GetTasks()) > 0 {
		report.WaitingFor = []string{"the rollout to finish"}
	}
	report.Changing = len(report.WaitingFor) > 0
	report.WaitingFor = append(report.WaitingFor, waits...)
	if len(liveMoves(w)) > 0 {
		report.WaitingFor = append(report.WaitingFor, "the new revision to reach the nodes")
	}
	if w.HetznerChecked == w.GetAttempt() && w.HetznerSound && len(pending)+len(held)+len(state.GetTasks()) == 0 && !r.prune(w) {
		report.WaitingFor = append(report.WaitingFor, "what is no longer needed at Hetzner to be deleted")
	}
	report.Findings = slices.Concat(report.Findings, r.jobs.Findings(), waitingForUpdates(w))
	return report
}

// beingUndone returns the failures of tasks that have yet to end. They stop no command, which waits to hear what became of the node.
func beingUndone(tasks []*hkctlv1.Task) (found finding.List) {
	for _, task := range tasks {
		if task.GetStep() == stepPutBack {
			f := proto.CloneOf(task.GetFailure())
			f.Message, f.Fix, f.Blocking = f.GetMessage()+"; the node is being put back", "Nothing yet.", false
			found = append(found, f)
		}
	}
	return found
}

func nodesToGo(due []*hkctlv1.Task) string {
	if len(due) == 1 {
		return due[0].GetNode()
	}
	return fmt.Sprintf("%d more nodes", len(due))
}

// advance gives live changes to all nodes at once, and starts the tasks whose turn has come.
func (r *run) advance(ctx context.Context, w clusterstate.World) error {
	moves, starts := liveMoves(w), admit(w, Pending(w))
	if len(moves)+len(starts) == 0 {
		return nil
	}
	return r.Store.Update(ctx, func(next *hkctlv1.Record) error {
		// An apply, a pause or a failure since the choice was made voids it.
		if next.GetAttempt() != w.GetAttempt() || record.Current(next).GetNumber() != w.Current().GetNumber() || !proto.Equal(next.GetRollout(), w.GetRollout()) {
			return nil
		}
		for _, name := range moves {
			node.Pin(next.GetNodes()[name], w.Current().GetNumber())
		}
		for _, task := range starts {
			task = proto.CloneOf(task)
			task.WasCordoned, task.WasUp = cordonedByAnother(w.Kubernetes.Nodes[task.GetNode()]), w.Health(w.Node(task.GetNode())) != node.Down
			taskqueue.Start(next, task, time.Now())
		}
		return nil
	})
}

// prune reports whether the placement groups and the load balancer that an apply left unused are gone.
func (r *run) prune(w clusterstate.World) bool {
	// A server that is yet to be created may have been given a group that looks empty.
	if w.GetAttempt() == 1 || len(w.Shortfalls()) > 0 ||
		slices.ContainsFunc(w.SortedNodes(), func(n *hkctlv1.NodeRecord) bool { return !node.HasJoined(n) && node.IsStatic(n) }) {
		return true
	}
	return r.jobs.Once("prune", fmt.Sprint(w.GetAttempt()), func(ctx context.Context) error { return r.Prune(ctx, w.View) })
}

func (r *run) say(name, format string, args ...any) {
	r.mu.Lock()
	defer r.mu.Unlock()
	if text := fmt.Sprintf(format, args...); r.doing[name] != text {
		r.doing[name] = text
		r.Observed.Wake()
	}
}

func (r *run) busy(w clusterstate.World) map[string]string {
	r.mu.Lock()
	defer r.mu.Unlock()
	maps.DeleteFunc(r.doing, func(name, _ string) bool { return taskqueue.Running(w.Record, name) == nil })
	for _, task := range w.GetRollout().GetTasks() {
		if r.doing[task.GetNode()] == "" {
			r.doing[task.GetNode()] = "about to be " + kinds[task.GetKind()].done
		}
	}
	return maps.Clone(r.doing)
}
