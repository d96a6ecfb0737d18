// Package jobs runs a loop's slow work in the background, by name. Two runs of one name never overlap.
package jobs

import (
	"context"
	"maps"
	"slices"
	"sync"
	"time"

	"github.com/hkctl/hkctl/controller/internal/base/sleep"
)

const (
	firstRetry = time.Second
	lastRetry  = time.Minute
)

// Set is one loop's jobs.
type Set struct {
	ctx       context.Context
	ended     func()
	permanent func(error) bool
	running   sync.WaitGroup

	mu   sync.Mutex
	jobs map[string]*job
}

// job is one version of the work under a name, across its tries.
type job struct {
	version string
	cancel  context.CancelFunc
	// returned is closed once the latest run, and all before it, have returned.
	returned  chan struct{}
	running   bool
	succeeded bool
	failure   Failure
	retryAt   time.Time
	pauses    *sleep.Backoff
}

// Failure is the last error of a job that has not succeeded since.
type Failure struct {
	Err   error
	Tries int
}

// New returns jobs that end with the context. Ended is called after each run, and
// must not block. A job whose error is permanent is not tried again until Forgive.
func New(ctx context.Context, ended func(), permanent func(error) bool) *Set {
	return &Set{ctx: ctx, ended: ended, permanent: permanent, jobs: map[string]*job{}}
}

// Once starts the work unless it is running, pausing after a failure, or has
// succeeded for this version. It reports whether it has succeeded.
func (s *Set) Once(name, version string, work func(context.Context) error) bool {
	s.mu.Lock()
	defer s.mu.Unlock()
	j := s.jobs[name]
	if j == nil || j.version != version && !j.running {
		j = s.add(name, version)
	}
	if !j.running && !j.succeeded && !time.Now().Before(j.retryAt) && (j.failure.Err == nil || !s.permanent(j.failure.Err)) {
		s.start(j, nil, work)
	}
	return j.succeeded && j.version == version
}

// Restart cancels the job of a name, if there is one, and starts the work once that has returned.
func (s *Set) Restart(name string, work func(context.Context) error) {
	s.mu.Lock()
	defer s.mu.Unlock()
	previous := s.cancel(name)
	s.start(s.add(name, ""), previous, work)
}

// Cancel ends a job. The channel closes once it has returned, and is nil if the name has no job.
func (s *Set) Cancel(name string) <-chan struct{} {
	s.mu.Lock()
	defer s.mu.Unlock()
	return s.cancel(name)
}

func (s *Set) cancel(name string) <-chan struct{} {
	j := s.jobs[name]
	if j == nil {
		return nil
	}
	j.cancel()
	return j.returned
}

func (s *Set) add(name, version string) *job {
	s.jobs[name] = &job{version: version, pauses: sleep.Doubling(firstRetry, lastRetry)}
	return s.jobs[name]
}

func (s *Set) start(j *job, after <-chan struct{}, work func(context.Context) error) {
	ctx, cancel := context.WithCancel(s.ctx)
	returned := make(chan struct{})
	j.running, j.cancel, j.returned = true, cancel, returned
	s.running.Go(func() {
		defer s.ended()
		defer close(returned)
		defer cancel()
		if after != nil {
			<-after
		}
		err := context.Cause(ctx)
		if err == nil {
			err = work(ctx)
		}
		s.mu.Lock()
		defer s.mu.Unlock()
		if j.running, j.succeeded = false, err == nil; err == nil {
			j.failure = Failure{}
		} else {
			j.failure, j.retryAt = Failure{err, j.failure.Tries + 1}, time.Now().Add(j.pauses.NextBackOff())
		}
	})
}

// Forgive lets every failed job be tried again at once.
func (s *Set) Forgive() {
	s.mu.Lock()
	defer s.mu.Unlock()
	maps.DeleteFunc(s.jobs, func(_ string, j *job) bool { return !j.running && !j.succeeded })
}

// Keep forgets the finished jobs that are no longer wanted.
func (s *Set) Keep(wanted func(name string) bool) {
	s.mu.Lock()
	defer s.mu.Unlock()
	maps.DeleteFunc(s.jobs, func(name string, j *job) bool { return !j.running && !wanted(name) })
}

// Failures returns those of all jobs, in the order of their names.
func (s *Set) Failures() []Failure {
	s.mu.Lock()
	defer s.mu.Unlock()
	var failed []string
	for name, j := range s.jobs {
		if j.failure.Err != nil {
			failed = append(failed, name)
		}
	}
	slices.Sort(failed)
	failures := make([]Failure, len(failed))
	for i, name := range failed {
		failures[i] = s.jobs[name].failure
	}
	return failures
}

// Wait returns once no job runs.
func (s *Set) Wait() { s.running.Wait() }
