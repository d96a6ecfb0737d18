// Package latency draws the varying times that the stand-ins take to answer.
package latency

import (
	"context"
	"math"
	"math/rand/v2"
	"sync"
	"time"

	"github.com/hkctl/hkctl/lab/internal/broadcast"
)

// Range is how long one kind of step takes. Min must be above zero.
type Range struct{ Min, Max time.Duration }

// Source is a seeded series of times. A nil Source takes no time.
type Source struct {
	mu   sync.Mutex
	dice *rand.Rand
}

// New returns the series of a seed, or nil for the seed 0.
func New(seed uint64) *Source {
	if seed == 0 {
		return nil
	}
	return &Source{dice: rand.New(rand.NewPCG(seed, 0))}
}

// Draw is even on a logarithmic scale: most times are short, and a few are long.
func (s *Source) Draw(r Range) time.Duration {
	if s == nil {
		return 0
	}
	s.mu.Lock()
	defer s.mu.Unlock()
	return time.Duration(float64(r.Min) * math.Pow(float64(r.Max)/float64(r.Min), s.dice.Float64()))
}

// Wait lets a drawn time pass, and reports whether ctx still runs.
func (s *Source) Wait(ctx context.Context, r Range) bool {
	if s == nil {
		return ctx.Err() == nil
	}
	return broadcast.Sleep(ctx, s.Draw(r))
}
