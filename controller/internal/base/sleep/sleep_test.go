package sleep

import (
	"context"
	"errors"
	"testing"
	"testing/synctest"
	"time"
)

func TestEndsAtTheFirstOfTimeWakeAndContext(t *testing.T) {
	synctest.Test(t, func(t *testing.T) {
		late := errors.New("late")
		ctx, cancel := context.WithTimeoutCause(t.Context(), time.Minute, late)
		defer cancel()
		start, wake := time.Now(), make(chan struct{})
		if !For(ctx, time.Second) || time.Since(start) != time.Second {
			t.Errorf("For failed, or took %s", time.Since(start))
		}
		close(wake)
		if !Until(ctx, time.Hour, wake) || time.Since(start) != time.Second {
			t.Errorf("Until failed, or was not woken before %s", time.Since(start))
		}
		if err := OrFail(ctx, time.Hour); !errors.Is(err, late) || time.Since(start) != time.Minute {
			t.Errorf("OrFail gave %v after %s", err, time.Since(start))
		}
	})
}
