// Package libexec finds the node programs that are installed beside hkctl.
package libexec

import (
	"crypto/sha256"
	"encoding/hex"
	"errors"
	"fmt"
	"io"
	"io/fs"
	"os"
	"path/filepath"
	"slices"

	hkctlv1 "github.com/hkctl/hkctl/proto/hkctl/v1"
	"github.com/hkctl/hkctl/proto/layout"
)

// Dir is the folder libexec/hkctl, which need not exist.
type Dir string

// Locate returns the override, which is HKCTL_LIBEXEC, or else the folder beside the executable's own.
func Locate(override, executable string) Dir {
	if override != "" {
		return Dir(override)
	}
	if resolved, err := filepath.EvalSymlinks(executable); err == nil {
		executable = resolved
	}
	return Dir(filepath.Join(filepath.Dir(executable), "..", "libexec", "hkctl"))
}

// Path returns where a program belongs.
func (d Dir) Path(name string, arch hkctlv1.Arch) string {
	platform := "linux-amd64"
	if arch == hkctlv1.Arch_ARCH_ARM64 {
		platform = "linux-arm64"
	}
	return filepath.Join(string(d), platform, name)
}

// HasPrograms reports whether the folder has any of them.
func (d Dir) HasPrograms() bool {
	return slices.ContainsFunc([]hkctlv1.Arch{hkctlv1.Arch_ARCH_AMD64, hkctlv1.Arch_ARCH_ARM64}, func(arch hkctlv1.Arch) bool {
		_, agentErr := os.Stat(d.Path(layout.AgentProgram, arch))
		_, controllerErr := os.Stat(d.Path(layout.ControllerProgram, arch))
		return agentErr == nil || controllerErr == nil
	})
}

// Programs returns those of the node programs that are there, with their SHA-256.
func (d Dir) Programs() ([]*hkctlv1.Program, error) {
	var programs []*hkctlv1.Program
	for _, arch := range []hkctlv1.Arch{hkctlv1.Arch_ARCH_AMD64, hkctlv1.Arch_ARCH_ARM64} {
		for _, name := range []string{layout.AgentProgram, layout.ControllerProgram} {
			sum, err := hashFile(d.Path(name, arch))
			if errors.Is(err, fs.ErrNotExist) {
				continue
			} else if err != nil {
				return nil, fmt.Errorf("read the node programs: %w", err)
			}
			programs = append(programs, &hkctlv1.Program{Name: name, Arch: arch, Sha256: sum})
		}
	}
	return programs, nil
}

// SHA256 returns the hash of one of the programs, or "" if it is not among them.
func SHA256(programs []*hkctlv1.Program, name string, arch hkctlv1.Arch) string {
	for _, program := range programs {
		if program.GetName() == name && program.GetArch() == arch {
			return program.GetSha256()
		}
	}
	return ""
}

func hashFile(path string) (string, error) {
	file, err := os.Open(path)
	if err != nil {
		return "", err
	}
	defer file.Close()
	hash := sha256.New()
	_, err = io.Copy(hash, file)
	return hex.EncodeToString(hash.Sum(nil)), err
}
