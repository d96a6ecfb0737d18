// Package broadcast wakes any number of goroutines, and lets them also wait for other things.
package broadcast

import (
	"context"
	"sync"
	"time"
)

// Signal is a condition variable for select. The zero one is ready for use.
type Signal struct {
	mu   sync.Mutex
	next chan struct{}
}

// Next returns a channel that the next Notify closes. Take it before looking at the state.
func (s *Signal) Next() <-chan struct{} {
	s.mu.Lock()
	defer s.mu.Unlock()
	if s.next == nil {
		s.next = make(chan struct{})
	}
	return s.next
}

// Notify wakes all who wait.
func (s *Signal) Notify() {
	s.mu.Lock()
	defer s.mu.Unlock()
	if s.next != nil {
		close(s.next)
		s.next = nil
	}
}

// Wait ends after d or once wake, which may be nil, is closed. It reports whether ctx still runs.
func Wait(ctx context.Context, d time.Duration, wake <-chan struct{}) bool {
	timer := time.NewTimer(d)
	defer timer.Stop()
	select {
	case <-ctx.Done():
	case <-timer.C:
	case <-wake:
	}
	return ctx.Err() == nil
}

// Sleep waits for d, and reports whether ctx still runs.
func Sleep(ctx context.Context, d time.Duration) bool { return Wait(ctx, d, nil) }
