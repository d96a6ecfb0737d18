// Package version names the release that a program was built from.
package version

import "golang.org/x/mod/semver"

// build is set by the linker.
var build = "v0.0.0-dev"

// Current returns this program's version.
func Current() string { return build }

// Older reports whether a is an earlier release than b. A version that is not
// semantic is older than every one that is.
func Older(a, b string) bool { return semver.Compare(a, b) < 0 }

// Header is the gRPC metadata in which hkctl names its version.
const Header = "hkctl-version"
