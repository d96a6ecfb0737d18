package osimage

import (
	"bufio"
	"cmp"
	"context"
	"errors"
	"io"
	"os"
	"os/exec"
	"strings"
	"syscall"
	"time"

	"github.com/hkctl/hkctl/controller/internal/model/finding"
)

// Packer is the packer program, set up for one Hetzner project.
type Packer struct {
	path, token, endpoint string
}

// FindPacker looks for program, or for packer on the PATH if that is empty.
func FindPacker(program, token, endpoint string) (Packer, error) {
	path, err := exec.LookPath(cmp.Or(program, "packer"))
	if err != nil {
		return Packer{}, finding.PackerMissing.Errorf("building a snapshot needs Packer: %v", err)
	}
	return Packer{path: path, token: token, endpoint: endpoint}, nil
}

// run passes each line of Packer's output to progress. A failure carries the last of them.
func (p Packer) run(ctx context.Context, doing string, progress func(string), args ...string) error {
	cmd := exec.CommandContext(ctx, p.path, args...)
	cmd.Env = append(os.Environ(), "HCLOUD_TOKEN="+p.token, "HCLOUD_ENDPOINT="+p.endpoint, "CHECKPOINT_DISABLE=1")
	// Packer deletes its server when interrupted. In a group of its own it hears that once, from us.
	cmd.SysProcAttr = &syscall.SysProcAttr{Setpgid: true}
	cmd.Cancel = func() error { return cmd.Process.Signal(os.Interrupt) }
	cmd.WaitDelay = 2 * time.Minute
	output, input := io.Pipe()
	cmd.Stdout, cmd.Stderr = input, input

	const evidenceLines = 15
	tail := make(chan []string)
	go func() {
		var last []string
		for lines := bufio.NewScanner(output); lines.Scan(); {
			if line := strings.TrimSpace(strings.ReplaceAll(lines.Text(), p.token, "<token>")); line != "" {
				progress(line)
				last = append(last[max(0, len(last)+1-evidenceLines):], line)
			}
		}
		_, _ = io.Copy(io.Discard, output) // After a line too long to scan, Packer must not block.
		tail <- last
	}()
	err := errors.Join(cmd.Run(), input.Close())
	evidence := <-tail
	if err == nil {
		return nil
	}
	failure := finding.ImageBuildFailed.Newf("%s: %v", doing, cmp.Or(context.Cause(ctx), err))
	failure.Evidence = evidence
	return finding.List{failure}.Err()
}
