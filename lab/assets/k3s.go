package assets

import (
	"context"
	"debug/elf"
	"fmt"
	"os"
	"os/exec"
	"path/filepath"
	"regexp"
	"runtime"
	"strings"
	"syscall"
	"time"
)

// versionPatience outlasts the start of a large program on a busy host.
const versionPatience = time.Minute

var k3sVersionLine = regexp.MustCompile(`(?m)^\S+ version (v\d+\.\d+\.\d+(?:-rc\d+)?\+k3s\d+)(?:\s|$)`)

// K3sVersion checks that a file is a k3s release for this host, and asks it for its version.
func K3sVersion(ctx context.Context, file string) (string, error) {
	f, err := openRegular(file)
	if err != nil {
		return "", fmt.Errorf("read the k3s binary: %w", err)
	}
	defer f.Close()
	wantMachine, download := elf.EM_X86_64, "k3s"
	if runtime.GOARCH == "arm64" {
		wantMachine, download = elf.EM_AARCH64, "k3s-arm64"
	}
	advice := fmt.Sprintf("give the file %q of a k3s release", download)
	header, err := elf.NewFile(f)
	if err != nil {
		return "", fmt.Errorf("%s is not a whole Linux program; %s", file, advice)
	}
	if header.Machine != wantMachine {
		return "", fmt.Errorf("%s is for %s, but the lab's machines are %s like this host; %s",
			file, strings.ToLower(strings.TrimPrefix(header.Machine.String(), "EM_")), runtime.GOARCH, advice)
	}

	// A download is not executable, and k3s acts on the name that it is run by.
	dir, err := os.MkdirTemp("", "hk-lab-k3s-")
	if err != nil {
		return "", err
	}
	defer os.RemoveAll(dir)
	program := filepath.Join(dir, "k3s")
	// A process that forks while the copy is open for writing would make it "text file busy".
	syscall.ForkLock.RLock()
	err = save(program, f, 0o700)
	syscall.ForkLock.RUnlock()
	if err != nil {
		return "", fmt.Errorf("copy %s: %w", file, err)
	}
	ctx, cancel := context.WithTimeout(ctx, versionPatience)
	defer cancel()
	cmd := exec.CommandContext(ctx, program, "--version")
	cmd.WaitDelay = time.Second
	said, err := cmd.Output()
	if err != nil {
		return "", fmt.Errorf("run %s --version: %w; %s", file, err, advice)
	}
	match := k3sVersionLine.FindSubmatch(said)
	if match == nil {
		line, _, _ := strings.Cut(string(said), "\n")
		return "", fmt.Errorf("%s is not a k3s release: its version is %.80q; %s", file, line, advice)
	}
	return string(match[1]), nil
}
