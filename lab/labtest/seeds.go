package labtest

import (
	"cmp"
	"os"
	"strconv"
	"strings"
	"testing"
)

// Seeds returns the seeds that a variable lists, such as 3,7,100-200.
// If it is not set they are those of quick, or of long under `make test-long`.
func Seeds(t testing.TB, variable, quick, long string) (seeds []uint64) {
	t.Helper()
	if os.Getenv("HKCTL_TEST_LONG") != "" {
		quick = long
	}
	for part := range strings.SplitSeq(cmp.Or(os.Getenv(variable), quick), ",") {
		from, to, _ := strings.Cut(part, "-")
		first, firstErr := strconv.ParseUint(from, 10, 32)
		last, lastErr := strconv.ParseUint(cmp.Or(to, from), 10, 32)
		if firstErr != nil || lastErr != nil || last < first {
			t.Fatalf("%s has %q; give seeds and ranges, such as 3,7,100-200", variable, part)
		}
		for seed := first; seed <= last; seed++ {
			seeds = append(seeds, seed)
		}
	}
	return seeds
}
