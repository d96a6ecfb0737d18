package core

import (
	"context"
	"maps"
	"slices"
	"sync"
	"time"

	"github.com/hkctl/hkctl/controller/internal/model/finding"
	hkctlv1 "github.com/hkctl/hkctl/proto/hkctl/v1"
)

const (
	firstRetry = time.Second
	lastRetry  = time.Minute
	// jobTimeout is a last resort. The calls that a job makes have shorter ones, with better messages.
	jobTimeout = 2 * time.Hour
)

// Jobs runs a loop's slow calls in the background, by name. A job that failed
// is tried again after a growing pause or, if waiting cannot help, after Forgive.
type Jobs struct {
	ctx       context.Context
	env       *Env
	otherwise finding.Kind
	running   sync.WaitGroup

	mu   sync.Mutex
	jobs map[string]*job
}

type job struct {
	version  string
	running  bool
	done     bool
	findings finding.List
	retryAt  time.Time
	pause    time.Duration
}

// NewJobs returns jobs that end with the context. An error with no finding is reported as the given kind.
func NewJobs(ctx context.Context, env *Env, otherwise finding.Kind) *Jobs {
	return &Jobs{ctx: ctx, env: env, otherwise: otherwise, jobs: map[string]*job{}}
}

// Once starts the work unless it is running, pausing, or has succeeded for this
// version, and reports whether it has.
func (j *Jobs) Once(name, version string, work func(context.Context) error) bool {
	j.mu.Lock()
	defer j.mu.Unlock()
	state := j.jobs[name]
	if state == nil || state.version != version && !state.running {
		state = &job{version: version, pause: firstRetry}
		j.jobs[name] = state
	}
	if state.running || state.done || state.findings.Blocks() || time.Now().Before(state.retryAt) {
		return state.done && state.version == version
	}
	state.running = true
	j.running.Go(func() {
		ctx, cancel := context.WithTimeout(j.ctx, jobTimeout)
		defer cancel()
		j.finish(state, work(ctx))
	})
	return false
}

func (j *Jobs) finish(state *job, err error) {
	defer j.env.Live.Wake()
	j.mu.Lock()
	defer j.mu.Unlock()
	state.running, state.done, state.findings = false, err == nil, finding.Explain(err, j.otherwise)
	if err != nil {
		state.retryAt, state.pause = time.Now().Add(state.pause), min(2*state.pause, lastRetry)
	}
}

// Forgive lets every failed job be tried again at once.
func (j *Jobs) Forgive() {
	j.mu.Lock()
	defer j.mu.Unlock()
	maps.DeleteFunc(j.jobs, func(_ string, state *job) bool { return !state.running && !state.done })
}

// Keep forgets the finished jobs that are no longer wanted.
func (j *Jobs) Keep(wanted func(name string) bool) {
	j.mu.Lock()
	defer j.mu.Unlock()
	maps.DeleteFunc(j.jobs, func(name string, state *job) bool { return !state.running && !wanted(name) })
}

// Findings returns why jobs failed: the first of each code, since one cause may fail a thousand.
// A first failure that a retry may cure is left out.
func (j *Jobs) Findings() finding.List {
	j.mu.Lock()
	defer j.mu.Unlock()
	var failed []string
	for name, state := range j.jobs {
		if state.findings.Blocks() || len(state.findings) > 0 && state.pause > 2*firstRetry {
			failed = append(failed, name)
		}
	}
	slices.Sort(failed)
	var all finding.List
	for _, name := range failed {
		for _, f := range j.jobs[name].findings {
			if !slices.ContainsFunc(all, func(known *hkctlv1.Finding) bool { return known.GetCode() == f.GetCode() }) {
				all = append(all, f)
			}
		}
	}
	return all
}

// Wait returns once no job runs.
func (j *Jobs) Wait() { j.running.Wait() }
