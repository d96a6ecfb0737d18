// Package sleep waits for a time, but never beyond its context's end.
package sleep

import (
	"context"
	"time"
)

// For waits, and reports false if the context has ended.
func For(ctx context.Context, d time.Duration) bool { return Until(ctx, d, nil) }

// Until is For, cut short by wake.
func Until(ctx context.Context, limit time.Duration, wake <-chan struct{}) bool {
	timer := time.NewTimer(limit)
	defer timer.Stop()
	select {
	case <-ctx.Done():
	case <-timer.C:
	case <-wake:
	}
	return ctx.Err() == nil
}

// OrFail is For for a caller that passes on why the context ended.
func OrFail(ctx context.Context, d time.Duration) error {
	For(ctx, d)
	return context.Cause(ctx)
}
