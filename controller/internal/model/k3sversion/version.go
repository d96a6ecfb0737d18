// Package k3sversion reads and orders the names of k3s's releases, and gives the addresses of their files.
package k3sversion

import (
	"cmp"
	"regexp"
	"strconv"
)

// Version is a k3s release, such as v1.34.3+k3s1.
type Version struct {
	Major, Minor, Patch int
	// Candidate is N in -rcN, or 0 for a final release.
	Candidate int
	// Build is N in +k3sN, which semantic versioning would ignore.
	Build int
}

var versionPattern = regexp.MustCompile(`^v(\d{1,4})\.(\d{1,4})\.(\d{1,4})(?:-rc\.?(\d{1,4}))?\+k3s(\d{1,4})$`)

// Parse reads a release's name. It is false for anything else, a channel included.
func Parse(name string) (Version, bool) {
	match := versionPattern.FindStringSubmatch(name)
	if match == nil {
		return Version{}, false
	}
	number := func(i int) int {
		n, _ := strconv.Atoi(match[i]) // Digits, or nothing for 0.
		return n
	}
	return Version{Major: number(1), Minor: number(2), Patch: number(3), Candidate: number(4), Build: number(5)}, true
}

// Compare orders releases, oldest first.
func (v Version) Compare(w Version) int {
	candidates := cmp.Compare(v.Candidate, w.Candidate)
	if v.Candidate == 0 || w.Candidate == 0 {
		candidates = -candidates
	}
	return cmp.Or(cmp.Compare(v.Major, w.Major), cmp.Compare(v.Minor, w.Minor), cmp.Compare(v.Patch, w.Patch), candidates, cmp.Compare(v.Build, w.Build))
}
