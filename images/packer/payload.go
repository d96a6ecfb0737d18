// Package packer carries the Packer template and the scripts that make hkctl's snapshots, so that
// an installed hkctl can build them with no checkout.
package packer

import (
	_ "embed" // For the install script.
	"errors"
	"fmt"
	"os"
	"path/filepath"

	"github.com/hkctl/hkctl/proto/layout"
)

// InstallScript is the payload's script. It installs the rest into the root folder that it is
// given, or else into the running system.
const InstallScript = "install.sh"

//go:embed install.sh
var installScript []byte

// WritePayload fills dir with all that hkctl adds to an image: the agent and the controller from
// the folder programs, their units, and [InstallScript].
func WritePayload(dir, programs string) error {
	if err := errors.Join(os.MkdirAll(filepath.Join(dir, "bin"), 0o755), os.MkdirAll(filepath.Join(dir, "units"), 0o755)); err != nil {
		return err
	}
	for _, name := range []string{layout.AgentProgram, layout.ControllerProgram} {
		program, err := os.ReadFile(filepath.Join(programs, name))
		if err != nil {
			return fmt.Errorf("read %s for the image: %w; run make build, or set HKCTL_LIBEXEC", name, err)
		}
		if err := os.WriteFile(filepath.Join(dir, "bin", name), program, 0o755); err != nil {
			return err
		}
	}
	for _, unit := range layout.Units() {
		if err := os.WriteFile(filepath.Join(dir, "units", unit.Name), []byte(unit.Text), 0o644); err != nil {
			return err
		}
	}
	return os.WriteFile(filepath.Join(dir, InstallScript), installScript, 0o755)
}
