// Package scenarios holds hkctl's black-box tests, which run the built programs
// in a lab and see only what a user would, and the few helpers that they share.
//
// The programs are built once for each run. HKCTL_TEST_BUILD names a folder
// that `scripts/build.sh` has filled, to be used in their place.
package scenarios

import (
	"errors"
	"fmt"
	"os"
	"os/exec"
	"path/filepath"
	"strings"
	"sync"
	"testing"

	"github.com/hkctl/hkctl/lab"
	"github.com/hkctl/hkctl/proto/version"
)

// programs are those of this run. Main sets them.
var programs struct {
	// dir has bin/ and libexec/.
	dir                string
	forSim, forSystemd func() error
}

// Main is the body of TestMain in a package that calls Start.
func Main(m *testing.M) int {
	scratch, err := os.MkdirTemp("", "hkctl-scenarios-")
	if err != nil {
		fmt.Fprintln(os.Stderr, err)
		return 1
	}
	defer os.RemoveAll(scratch)
	programs.dir = scratch
	build := inRepository
	if built := os.Getenv("HKCTL_TEST_BUILD"); built != "" {
		programs.dir, build = built, func(string, ...string) error { return nil }
	}
	programs.forSim = sync.OnceValue(func() error {
		return build("go", "build", "-ldflags=-s -w", "-o", scratch+"/bin/", "./controller/cmd/hkctl", "./lab/cmd/hk-lab")
	})
	programs.forSystemd = sync.OnceValue(func() error {
		return errors.Join(programs.forSim(), build("scripts/build.sh", "--quick", scratch))
	})
	return m.Run()
}

func inRepository(program string, args ...string) error {
	module, err := exec.Command("go", "env", "GOMOD").Output()
	if err != nil {
		return fmt.Errorf("find the repository: %w", err)
	}
	cmd := exec.Command(program, args...)
	cmd.Dir = filepath.Dir(strings.TrimSpace(string(module)))
	// The lab in this process labels its snapshots with this version.
	cmd.Env = append(os.Environ(), "VERSION="+version.Current())
	if output, err := cmd.CombinedOutput(); err != nil {
		return fmt.Errorf("%s: %w\n%s", cmd, err, output)
	}
	return nil
}

// Installation builds what a kind of machine needs, and returns its bin and libexec/hkctl folders.
// Sim machines bring their own node programs, so for them libexec may not exist.
func Installation(t testing.TB, kind lab.Kind) (bin, libexec string) {
	t.Helper()
	build := programs.forSim
	if kind == lab.Systemd {
		build = programs.forSystemd
	}
	if err := build(); err != nil {
		t.Fatal(err)
	}
	return filepath.Join(programs.dir, "bin"), filepath.Join(programs.dir, "libexec", "hkctl")
}
