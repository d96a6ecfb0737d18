package addons

import (
	"context"
	"slices"
	"sync"
	"time"

	"github.com/hkctl/hkctl/controller/internal/base/sleep"
	"github.com/hkctl/hkctl/controller/internal/model/spec"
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
	// current is the only run whose reports count. The supervisor starts one if it is nil.
	current *run
	stop    context.CancelFunc
	// done is closed once the last run, and all before it, have returned.
	done chan struct{}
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
	// specSecrets are those of the spec secretsFrom. Finding them copies the spec, so it is done once.
	secretsFrom *spec.Cluster
	specSecrets []string

	*Workflow
	cluster kube.Cluster
	// session lasts as long as the cluster is the same.
	session    context.Context
	endSession context.CancelFunc
	goroutines sync.WaitGroup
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
	jobs := s.plan(in)
	secrets := s.secretsOf(in)

	s.mu.Lock()
	s.secrets = secrets
	s.nodes.expected = in.Spec.ControlPlaneCount() + in.Spec.StaticWorkerCount()
	s.nodes.elastic = len(in.Spec.AutoscaledPools()) > 0
	s.nodes.settle(time.Now())
	changed := s.adopt(jobs, in.Record.GetAttempt())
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
	}
	s.goroutines.Wait()
	s.mu.Lock()
	s.tasks, s.nodes, s.leaving = nil, nodeSummary{}, map[string]chan struct{}{}
	s.mu.Unlock()
	s.cluster, s.endSession = cluster, nil
	if cluster != nil {
		session, end := context.WithCancel(ctx)
		s.session, s.endSession = session, end
		s.goroutines.Go(func() { s.watchNodes(session, cluster) })
	}
}

// adopt makes the tasks match the jobs. It needs the lock, so that the new
// attempt is never shown together with the old attempt's results.
func (s *supervisor) adopt(jobs []job, attempt uint64) (changed bool) {
	reapplied := attempt != s.attempt
	changed = reapplied || len(jobs) != len(s.tasks)
	tasks := make([]*task, 0, len(jobs))
	for _, next := range jobs {
		t := s.find(next.key)
		if t == nil {
			t = &task{done: s.leaving[next.key], state: state{detail: "waiting for the Kubernetes API"}}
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
		if !slices.Contains(tasks, t) && t.stop != nil {
			t.stop()
			t.current, s.leaving[t.job.key], changed = nil, t.done, true
		}
	}
	s.tasks, s.attempt = tasks, attempt
	return changed
}

func (s *supervisor) start(t *task, retry bool) {
	if t.stop != nil {
		t.stop()
	}
	ctx, stop := context.WithCancel(s.session)
	r := &run{workflow: s.Workflow, task: t, job: t.job, cluster: s.cluster, retry: retry}
	previous, done := t.done, make(chan struct{})
	t.current, t.stop, t.done, t.busy = r, stop, done, false
	t.state = state{detail: "checking"}
	s.goroutines.Go(func() {
		defer close(done)
		if previous != nil {
			<-previous
		}
		if ctx.Err() == nil {
			r.job.run(ctx, r)
		}
	})
}
