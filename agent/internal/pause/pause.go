// Package pause holds the agent's ways of waiting.
package pause

import (
	"context"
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
