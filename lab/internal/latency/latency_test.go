package latency

import (
	"slices"
	"testing"
	"time"
)

func TestASeedFixesTimesThatVaryWithinTheRange(t *testing.T) {
	within := Range{time.Millisecond, time.Second}
	series := func(seed uint64) (times []time.Duration) {
		for source := New(seed); len(times) < 100; {
			times = append(times, source.Draw(within))
		}
		return times
	}
	first := series(1)
	if !slices.Equal(first, series(1)) || slices.Equal(first, series(2)) {
		t.Error("the seed does not decide the times")
	}
	if least, most := slices.Min(first), slices.Max(first); least < within.Min || most > within.Max || most < 100*least {
		t.Errorf("times are from %s to %s", least, most)
	}
	if most := slices.Max(series(0)); most != 0 {
		t.Errorf("with no seed, a step takes %s", most)
	}
}
