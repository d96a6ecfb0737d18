package k3sversion

import (
	"cmp"
	"net/url"
	"strings"

	hkctlv1 "github.com/hkctl/hkctl/proto/hkctl/v1"
)

const defaultDownloads = "https://github.com/k3s-io/k3s/releases/download"

// Binary returns the name of the program among a release's files.
func Binary(arch hkctlv1.Arch) string {
	if arch == hkctlv1.Arch_ARCH_ARM64 {
		return "k3s-arm64"
	}
	return "k3s"
}

// FileURL returns <downloads>/<version>/<file>. An empty downloads is k3s's own.
func FileURL(downloads, version, file string) string {
	// PathEscape leaves a plus sign alone.
	escaped := strings.ReplaceAll(url.PathEscape(version), "+", "%2B")
	return strings.TrimRight(cmp.Or(downloads, defaultDownloads), "/") + "/" + escaped + "/" + file
}
