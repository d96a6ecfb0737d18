package sleep

import (
	"time"

	"github.com/cenkalti/backoff/v5"
)

// jitter keeps callers that failed together from trying again together.
const jitter = 0.2

// Backoff gives the pauses between the tries of one thing.
type Backoff = backoff.ExponentialBackOff

// Doubling returns pauses that double from first, each varied by a fifth and none over longest.
func Doubling(first, longest time.Duration) *Backoff {
	return &Backoff{InitialInterval: first, MaxInterval: time.Duration(float64(longest) / (1 + jitter)), Multiplier: 2, RandomizationFactor: jitter}
}
