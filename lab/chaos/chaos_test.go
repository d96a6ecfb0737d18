package chaos

import (
	"fmt"
	"reflect"
	"testing"
	"testing/synctest"

	"github.com/hkctl/hkctl/lab/labtest"
)

const (
	seedsVariable = "HKCTL_CHAOS_SEEDS"
	quickSeeds    = "1-40"
	longSeeds     = "1-300"
)

func TestSeeds(t *testing.T) {
	seeds := labtest.Seeds(t, seedsVariable, quickSeeds, longSeeds)
	for _, seed := range seeds {
		t.Run(fmt.Sprint(seed), func(t *testing.T) {
			t.Parallel()
			synctest.Test(t, func(t *testing.T) { play(t, newSchedule(seed), len(seeds) == 1) })
		})
	}
}

func TestASeedIsAlwaysTheSameSchedule(t *testing.T) {
	for seed := range uint64(50) {
		if first := newSchedule(seed); !reflect.DeepEqual(first, newSchedule(seed)) || reflect.DeepEqual(first.rounds, newSchedule(seed+1).rounds) {
			t.Errorf("seed %d varies, or is like the next:\n%s", seed, first)
		}
	}
}
