package systemd

import (
	"context"
	"errors"
	"fmt"
	"io"
	"os"
	"os/exec"
	"path"
	"slices"
	"strconv"
	"strings"
	"syscall"
	"time"

	"github.com/hkctl/hkctl/lab/machine"
)

// Exec implements [machine.Backend]. It waits for systemd to answer, not for the boot to finish.
func (b *Backend) Exec(ctx context.Context, id int64, c machine.Command) (int, error) {
	g, err := b.guest(id)
	if err != nil {
		return 0, err
	}
	return g.exec(ctx, c)
}

func (g *guest) exec(ctx context.Context, c machine.Command) (int, error) {
	if len(c.Args) == 0 {
		return 0, errors.New("no command was given")
	}
	pid, err := g.awaitSystemd(ctx)
	if err != nil {
		return 0, err
	}
	if !slices.Contains([]string{"kubectl", "journalctl", "systemctl", "cat"}, path.Base(c.Args[0])) {
		defer g.byTheTest()()
	}
	args := []string{"--target", strconv.Itoa(pid), "--mount", "--uts", "--ipc", "--net", "--pid", "--cgroup", "--root", "--wd", "--"}
	cmd := exec.CommandContext(ctx, "nsenter", append(args, c.Args...)...)
	cmd.Env = []string{"HOME=/root", "LANG=C.UTF-8",
		"PATH=/usr/local/sbin:/usr/local/bin:/usr/sbin:/usr/bin:/opt/lab/bin:/opt/lab/kubernetes/" + newestKubernetes()}
	cmd.Stdout, cmd.Stderr = c.Stdout, c.Stderr
	cmd.SysProcAttr = &syscall.SysProcAttr{Setsid: true}
	cmd.Cancel = func() error { return syscall.Kill(-cmd.Process.Pid, syscall.SIGKILL) }
	cmd.WaitDelay = 5 * time.Second // A program left in the background may keep the output open.
	if c.Stdin != nil {
		stdin, err := cmd.StdinPipe()
		if err != nil {
			return 0, err
		}
		go func() {
			_, _ = io.Copy(stdin, c.Stdin)
			stdin.Close()
		}()
	}
	err = runAwake(cmd)
	if cmd.ProcessState == nil || ctx.Err() != nil {
		return 0, errors.Join(ctx.Err(), err)
	}
	if status, ok := cmd.ProcessState.Sys().(syscall.WaitStatus); ok && status.Signaled() {
		return 128 + int(status.Signal()), nil
	}
	return cmd.ProcessState.ExitCode(), nil
}

// runAwake runs nsenter, which stops itself when its child is stopped, as a shutdown does to every process.
// Nothing in the machine can wake it, and the machine cannot go down until it has reaped that child.
func runAwake(nsenter *exec.Cmd) error {
	if err := nsenter.Start(); err != nil {
		return err
	}
	ended := make(chan error, 1)
	go func() { ended <- nsenter.Wait() }()
	for {
		select {
		case err := <-ended:
			return err
		case <-time.After(250 * time.Millisecond):
			_ = nsenter.Process.Signal(syscall.SIGCONT) // It fails only if nsenter has just ended.
		}
	}
}

// shell runs a script in the machine, with args as its parameters.
func (g *guest) shell(ctx context.Context, script string, args ...string) error {
	var out strings.Builder
	status, err := g.exec(ctx, machine.Command{Args: append([]string{"sh", "-ec", script, "sh"}, args...), Stdout: &out, Stderr: &out})
	if err == nil && status != 0 {
		return fmt.Errorf("%s (exit status %d)", strings.TrimSpace(out.String()), status)
	}
	return err
}

// awaitSystemd returns the host's pid for the machine's systemd, once that takes requests.
func (g *guest) awaitSystemd(ctx context.Context) (int, error) {
	ctx, cancel := context.WithTimeout(ctx, 2*time.Minute)
	defer cancel()
	for {
		g.mu.Lock()
		life, name := g.boot, g.server.Name
		g.mu.Unlock()
		if life == nil {
			return 0, fmt.Errorf("machine %s is off", name)
		}
		if _, err := os.Stat(life.root() + "/run/systemd/private"); err == nil {
			return life.process.Pid, nil
		}
		select {
		case <-ctx.Done():
			return 0, fmt.Errorf("wait for systemd on machine %s: %w", name, ctx.Err())
		case <-time.After(25 * time.Millisecond):
		}
	}
}

// root is the machine's root folder as the host sees it.
func (b *boot) root() string { return fmt.Sprintf("/proc/%d/root", b.process.Pid) }
