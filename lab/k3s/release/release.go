// Package release lets one build of the k3s stand-in serve as every release:
// the version is a trailer on the file, so each has its own checksum.
package release

import (
	"bytes"
	"fmt"
	"io"
	"os"
	"regexp"
	"slices"
)

// The releases whose Kubernetes programs the lab has.
const (
	Previous = "v1.33.4+k3s1"
	Latest   = "v1.34.3+k3s1"
)

const (
	marker = "\nk3s-stand-in-version="
	// tailSize is more than any trailer takes.
	tailSize = 128
)

var versionForm = regexp.MustCompile(`^(v1\.\d+)\.\d+(-rc\d+)?\+k3s\d+$`)

// Trailer returns the bytes that, appended to the stand-in, make it that version.
func Trailer(version string) []byte { return []byte(marker + version + "\n") }

// Stamp returns a copy of the stand-in that is the given version.
func Stamp(binary []byte, version string) []byte { return slices.Concat(binary, Trailer(version)) }

// Version returns the version stamped on a binary, of which the end suffices.
func Version(binary []byte) (version string, stamped bool) {
	tail := binary[max(0, len(binary)-tailSize):]
	i := bytes.LastIndex(tail, []byte(marker))
	if i < 0 {
		return "", false
	}
	return string(bytes.TrimSpace(tail[i+len(marker):])), true
}

// OfFile returns the version of the stand-in at path. One with no stamp is Latest.
func OfFile(path string) (string, error) {
	f, err := os.Open(path)
	if err != nil {
		return "", err
	}
	defer f.Close()
	if _, err := f.Seek(-tailSize, io.SeekEnd); err != nil {
		return "", err
	}
	tail, err := io.ReadAll(f)
	if version, ok := Version(tail); ok {
		return version, err
	}
	return Latest, err
}

// Kubernetes returns the version of the programs that run a release: the lab's only patch of that minor.
func Kubernetes(version string) (string, error) {
	if match := versionForm.FindStringSubmatch(version); match != nil {
		switch match[1] {
		case "v1.33":
			return "v1.33.4", nil
		case "v1.34":
			return "v1.34.3", nil
		}
	}
	return "", fmt.Errorf("the lab has no Kubernetes for k3s %s; use %s or %s", version, Previous, Latest)
}
