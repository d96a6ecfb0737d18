package pause

import (
	"time"

	"github.com/cenkalti/backoff/v5"
)

// Doubling returns pauses that double from first to longest, for what is tried on this machine.
func Doubling(first, longest time.Duration) *backoff.ExponentialBackOff {
	return &backoff.ExponentialBackOff{InitialInterval: first, MaxInterval: longest, Multiplier: 2}
}

// Jittered returns growing pauses for what is asked of a controller, which all agents lose at
// once. Each is between half and the whole of a pause that grows from first to longest.
func Jittered(first, longest time.Duration, growth float64) *backoff.ExponentialBackOff {
	return &backoff.ExponentialBackOff{InitialInterval: first * 3 / 4, MaxInterval: longest * 3 / 4, Multiplier: growth, RandomizationFactor: 1.0 / 3}
}
