package addons

import (
	"context"
	"slices"
	"time"

	"github.com/hkctl/hkctl/controller/internal/base/jobs"
	"github.com/hkctl/hkctl/controller/internal/base/sleep"
	"github.com/hkctl/hkctl/controller/kube"
)

// job is one thing to keep true.
type job struct {
	key     string
	name    string
	version string
	// listed jobs appear among the add-ons of the status.
	listed bool
	// fingerprint differs whenever run would do something else.
	fingerprint string
	// after holds the keys of jobs that must be ready before this one changes anything.
	after []string
	// run returns when its context ends, or when nothing is left to watch.
	run func(context.Context, *run)
}

// task is a job and its state, across its runs. The Workflow's lock guards it.
type task struct {
	job   job
	state state
	// inheritedVersion is that of a release which is left as another version of hkctl installed it.
	inheritedVersion string
	// balancer is an ingress controller's, as last seen.
	balancer balancer
	// current is the only run whose reports count. The supervisor starts one if it is nil.
	current *run
	// busy is set while a run changes the cluster.
	busy               bool
	startedAt, readyAt time.Time
}

// Run works until the context ends, and then forgets its state. Only a
// controller that may change things runs it. It may be run again.
func (w *Workflow) Run(ctx context.Context) {
	s := supervisor{Workflow: w}
	defer s.reset(context.Background(), nil)
	for {
		woken := w.wake.Next()
		s.reconcile(ctx)
		if !sleep.For(ctx, replanPause) || !sleep.Until(ctx, time.Minute, woken) {
			return
		}
	}
}

// supervisor belongs to the goroutine of Run.
type supervisor struct {
	*Workflow
	cluster kube.Cluster
	// running lasts as long as the cluster is the same.
	running    *jobs.Set
	endSession context.CancelFunc
}

func (s *supervisor) reconcile(ctx context.Context) {
	s.mu.Lock()
	in := s.inputs
	s.mu.Unlock()
	if in.Spec == nil || in.Record.GetDestroying() {
		s.reset(ctx, nil)
		return
	}
	if in.Cluster != s.cluster {
		s.reset(ctx, in.Cluster)
	}
	wanted := s.plan(in)

	s.mu.Lock()
	s.nodes.expected = in.Spec.ControlPlaneCount() + in.Spec.StaticWorkerCount()
	s.nodes.elastic = len(in.Spec.AutoscaledPools()) > 0
	s.nodes.settle(time.Now())
	changed := s.adopt(wanted, in.Record.GetAttempt())
	s.mu.Unlock()
	if changed {
		s.progress.Notify()
		s.options.Changed()
	}
}

// reset ends all work on the old cluster, and starts watching the new one if there is one.
func (s *supervisor) reset(ctx context.Context, cluster kube.Cluster) {
	if s.endSession != nil {
		s.endSession()
		s.running.Wait()
	}
	s.mu.Lock()
	s.tasks, s.nodes, s.leaving = nil, nodeSummary{}, map[string]<-chan struct{}{}
	s.mu.Unlock()
	s.cluster, s.endSession = cluster, nil
	if cluster != nil {
		session, end := context.WithCancel(ctx)
		// No job returns an error: each reports its own.
		s.running, s.endSession = jobs.New(session, func() {}, func(error) bool { return false }), end
		s.running.Restart("nodes", func(ctx context.Context) error { s.watchNodes(ctx, cluster); return nil })
	}
}

// adopt makes the tasks match the jobs. It needs the lock, so that the new
// attempt is never shown together with the old attempt's results.
func (s *supervisor) adopt(wanted []job, attempt uint64) (changed bool) {
	reapplied := attempt != s.attempt
	changed = reapplied || len(wanted) != len(s.tasks)
	tasks := make([]*task, 0, len(wanted))
	for _, next := range wanted {
		t := s.find(next.key)
		if t == nil {
			t = &task{state: state{detail: "waiting for the Kubernetes API"}}
			delete(s.leaving, next.key)
		}
		tasks = append(tasks, t)
		differs := t.job.fingerprint != next.fingerprint
		failed := t.state.findings.HasError()
		if differs {
			t.startedAt, t.readyAt, t.inheritedVersion = time.Time{}, time.Time{}, ""
		}
		t.job = next
		// An apply looks at everything afresh, but does not interrupt a change that is going well.
		if s.cluster != nil && (differs || t.current == nil || reapplied && (failed || !t.busy)) {
			s.start(t, reapplied && failed)
			changed = true
		}
	}
	for _, t := range s.tasks {
		if !slices.Contains(tasks, t) && s.cluster != nil {
			t.current, s.leaving[t.job.key], changed = nil, s.running.Cancel(t.job.key), true
		}
	}
	s.tasks, s.attempt = tasks, attempt
	return changed
}

func (s *supervisor) start(t *task, retry bool) {
	r := &run{workflow: s.Workflow, task: t, job: t.job, cluster: s.cluster, retry: retry}
	t.current, t.busy, t.state = r, false, state{detail: "checking"}
	s.running.Restart(t.job.key, func(ctx context.Context) error { r.job.run(ctx, r); return nil })
}
