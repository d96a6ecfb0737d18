package chaos

import (
	"cmp"
	"fmt"
	"os"
	"reflect"
	"strconv"
	"strings"
	"testing"
	"testing/synctest"
)

const (
	seedsVariable = "HKCTL_CHAOS_SEEDS"
	quickSeeds    = "1-40"
	longSeeds     = "1-300"
)

func TestSeeds(t *testing.T) {
	fallback := quickSeeds
	if os.Getenv("HKCTL_TEST_LONG") != "" {
		fallback = longSeeds
	}
	seeds, err := parseSeeds(cmp.Or(os.Getenv(seedsVariable), fallback))
	if err != nil {
		t.Fatal(err)
	}
	for _, seed := range seeds {
		t.Run(fmt.Sprint(seed), func(t *testing.T) {
			t.Parallel()
			synctest.Test(t, func(t *testing.T) { play(t, newSchedule(seed), len(seeds) == 1) })
		})
	}
}

// parseSeeds reads a list such as 3,7,100-200.
func parseSeeds(text string) (seeds []uint64, err error) {
	for part := range strings.SplitSeq(text, ",") {
		from, to, _ := strings.Cut(part, "-")
		first, firstErr := strconv.ParseUint(from, 10, 32)
		last, lastErr := strconv.ParseUint(cmp.Or(to, from), 10, 32)
		if firstErr != nil || lastErr != nil || last < first {
			return nil, fmt.Errorf("%s has %q; give seeds and ranges, such as 3,7,100-200", seedsVariable, part)
		}
		for seed := first; seed <= last; seed++ {
			seeds = append(seeds, seed)
		}
	}
	return seeds, nil
}

func TestASeedIsAlwaysTheSameSchedule(t *testing.T) {
	for seed := range uint64(50) {
		if first := newSchedule(seed); !reflect.DeepEqual(first, newSchedule(seed)) || reflect.DeepEqual(first.rounds, newSchedule(seed+1).rounds) {
			t.Errorf("seed %d varies, or is like the next:\n%s", seed, first)
		}
	}
}
