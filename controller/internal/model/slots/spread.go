package slots

import (
	"slices"

	"github.com/hkctl/hkctl/controller/internal/model/spec"
)

// EmptiestLocation returns where a pool's n-th server goes, given how many it has in each location.
// Ties go by the server's number, so that the first three land in the file's order.
func EmptiestLocation(pool spec.Pool, n int, counts map[string]int) string {
	locations := pool.AllLocations()
	if len(locations) == 0 {
		return ""
	}
	start := max(n-1, 0) % len(locations)
	return slices.MinFunc(slices.Concat(locations[start:], locations[:start]), func(a, b string) int { return counts[a] - counts[b] })
}
