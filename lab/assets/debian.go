package assets

import (
	"context"
	"crypto/sha256"
	"fmt"
	"os"
	"os/exec"
	"slices"
	"strings"
)

const debianSuite = "bookworm"

// Tool is a program that the host needs, and the Debian package that has it.
type Tool struct{ Program, Package string }

// Mmdebstrap is the tool that [Cache.Debian] needs.
var Mmdebstrap = Tool{"mmdebstrap", "mmdebstrap"}

// MissingPackages returns the packages of those tools that are not on the PATH.
func MissingPackages(tools ...Tool) []string {
	var missing []string
	for _, t := range tools {
		if _, err := exec.LookPath(t.Program); err != nil && !slices.Contains(missing, t.Package) {
			missing = append(missing, t.Package)
		}
	}
	return missing
}

// CanInstall says why [Cache.Install] could not provide the tools, or returns nil.
func CanInstall(tools ...Tool) error {
	missing := MissingPackages(tools...)
	if _, err := exec.LookPath("apt-get"); err != nil && len(missing) > 0 {
		return fmt.Errorf("this machine has no apt-get to install %s; install them yourself", strings.Join(missing, ", "))
	}
	return nil
}

// Install installs on the host, with apt-get, those tools that it lacks.
func (c Cache) Install(ctx context.Context, tools ...Tool) error {
	if len(MissingPackages(tools...)) == 0 {
		return nil
	}
	if err := CanInstall(tools...); err != nil {
		return err
	}
	unlock, err := c.lock(ctx, "apt")
	if err != nil {
		return err
	}
	defer unlock()
	missing := MissingPackages(tools...)
	if len(missing) == 0 {
		return nil
	}
	if slices.Contains(missing, Mmdebstrap.Package) {
		missing = append(missing, "debian-archive-keyring") // Ubuntu lacks it.
	}
	fmt.Fprintf(c.Progress, "lab: installing %s with apt-get\n", strings.Join(missing, ", "))
	// One unreachable third-party source fails the update, yet the install may well succeed.
	_ = Run(exec.CommandContext(ctx, "apt-get", "update"))
	install := exec.CommandContext(ctx, "apt-get", append([]string{
		"install", "--yes", "--no-install-recommends", "-o", "DPkg::Lock::Timeout=300"}, missing...)...)
	install.Env = append(os.Environ(), "DEBIAN_FRONTEND=noninteractive")
	return Run(install)
}

// Debian returns a Debian 12 root filesystem with the given packages. It needs root.
func (c Cache) Debian(ctx context.Context, name string, packages []string) (string, error) {
	include := strings.Join(packages, ",")
	sum := sha256.Sum256([]byte(debianSuite + " " + include))
	return c.Ensure(ctx, fmt.Sprintf("%s-%x", name, sum[:4]), "a Debian root filesystem for "+name, func(dir string) error {
		if err := c.Install(ctx, Mmdebstrap); err != nil {
			return err
		}
		// A mount namespace of its own takes mmdebstrap's mounts with it, however it ends.
		args := []string{"--mount", "mmdebstrap", "--mode=root", "--variant=apt", "--include=" + include,
			"--dpkgopt=force-unsafe-io"}
		for _, skip := range []string{"doc", "man", "locale"} {
			args = append(args, "--dpkgopt=path-exclude=/usr/share/"+skip+"/*")
		}
		args = append(args, debianSuite, dir)
		args = append(args, hostSources("/etc/apt/sources.list.d/debian.sources", "/etc/apt/sources.list")...)
		cmd := exec.CommandContext(ctx, "unshare", args...)
		cmd.Env = append(os.Environ(), "INITRD=No")
		return Run(cmd)
	})
}

// hostSources picks the host's own apt sources, and so its mirror, if they are for our suite.
// With none, mmdebstrap uses Debian's default mirror.
func hostSources(candidates ...string) []string {
	for _, path := range candidates {
		text, err := os.ReadFile(path)
		if err != nil {
			continue
		}
		for line := range strings.Lines(string(text)) {
			words := strings.Fields(line)
			if slices.Contains(words, debianSuite) && !strings.HasPrefix(words[0], "#") {
				return []string{path}
			}
		}
	}
	return nil
}
