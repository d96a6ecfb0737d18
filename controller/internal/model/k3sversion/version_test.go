package k3sversion

import (
	"slices"
	"testing"
)

func TestVersionsAreOrdered(t *testing.T) {
	ordered := []string{"v1.9.9+k3s1", "v1.33.7-rc1+k3s1", "v1.33.7-rc2+k3s1", "v1.33.7+k3s1", "v1.33.7+k3s3", "v1.33.7+k3s10", "v1.33.13+k3s1"}
	for pair := range len(ordered) - 1 {
		older, okOlder := Parse(ordered[pair])
		newer, okNewer := Parse(ordered[pair+1])
		if !okOlder || !okNewer || older.Compare(newer) >= 0 || newer.Compare(older) <= 0 {
			t.Errorf("%s is not before %s", ordered[pair], ordered[pair+1])
		}
	}
	if slices.ContainsFunc([]string{"", "stable", "v1.34", "v1.34.3", "v1.34.3+k3s1/.."}, func(name string) bool { _, ok := Parse(name); return ok }) {
		t.Error("something that is not a release was read as one")
	}
}
