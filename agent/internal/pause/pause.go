// Package pause holds the agent's ways of waiting.
package pause

import (
	"context"
	"math/rand/v2"
	"time"
)

// For waits, and reports false if ctx ended first.
func For(ctx context.Context, d time.Duration) bool { return Until(ctx, nil, d) }

// Until waits for a signal or for d to pass, and reports false if ctx ended first.
func Until(ctx context.Context, signal Signal, d time.Duration) bool {
	timer := time.NewTimer(d)
	defer timer.Stop()
	select {
	case <-signal:
	case <-timer.C:
	case <-ctx.Done():
	}
	return ctx.Err() == nil
}

// Signal wakes one waiter. Raising it many times wakes it once.
type Signal chan struct{}

// NewSignal returns a signal that is not raised.
func NewSignal() Signal { return make(Signal, 1) }

// Raise never blocks.
func (s Signal) Raise() {
	select {
	case s <- struct{}{}:
	default:
	}
}

// Jitter returns between half of d and d.
func Jitter(d time.Duration) time.Duration { return d/2 + rand.N(d/2+1) }

// Doubling returns first for attempt 1, and twice as much for each later one, up to limit.
func Doubling(first, limit time.Duration, attempt int) time.Duration {
	return min(first<<min(max(attempt-1, 0), 20), limit)
}
