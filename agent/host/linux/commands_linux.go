package linux

import (
	"context"
	"errors"
	"fmt"
	"io"
	"io/fs"
	"os"
	"os/exec"
	"path/filepath"
	"strings"
	"sync"
	"syscall"
	"time"

	"github.com/hkctl/hkctl/agent/host"
)

const searchPath = "/usr/local/sbin:/usr/local/bin:/usr/sbin:/usr/bin:/sbin:/bin"

type commands struct{}

// lookPath searches a root shell's PATH, whatever the agent's own is.
func lookPath(name string) (string, error) {
	if strings.Contains(name, "/") {
		return name, nil
	}
	for _, dir := range filepath.SplitList(searchPath) {
		if found, err := exec.LookPath(filepath.Join(dir, name)); err == nil {
			return found, nil
		}
	}
	return "", fmt.Errorf("%s is not installed: %w", name, fs.ErrNotExist)
}

func (commands) Run(ctx context.Context, command host.Command) (int, error) {
	program, err := lookPath(command.Argv[0])
	if err != nil {
		return 0, err
	}
	cmd := exec.CommandContext(ctx, program)
	cmd.Args, cmd.Dir = command.Argv, "/"
	// The agent's own environment holds systemd's sockets, which are not for its children.
	cmd.Env = append([]string{"PATH=" + searchPath, "HOME=/root", "USER=root", "LANG=C.UTF-8"}, command.Env...)
	cmd.SysProcAttr = &syscall.SysProcAttr{Setsid: true}
	cmd.Cancel = func() error { return syscall.Kill(-cmd.Process.Pid, syscall.SIGKILL) }

	var s streams
	defer s.close()
	if command.Terminal != nil {
		err = s.attachTerminal(cmd, command)
	} else {
		err = s.attachPipes(cmd, command)
	}
	if err == nil {
		err = cmd.Start()
	}
	closeAll(s.childEnds)
	if err != nil {
		return 0, err
	}
	s.copy(command)
	if err := cmd.Wait(); cmd.ProcessState == nil {
		return 0, err
	}
	if status := cmd.ProcessState.Sys().(syscall.WaitStatus); status.Signaled() {
		return 128 + int(status.Signal()), nil
	}
	return cmd.ProcessState.ExitCode(), nil
}

// streams copies a command's input and output. os/exec would either wait for
// ever on a daemon that the command left behind, or cut off a slow reader.
type streams struct {
	childEnds []*os.File
	stdin     *os.File
	terminal  bool
	outputs   []output
	copying   sync.WaitGroup
	exited    chan struct{}
}

type output struct {
	from *os.File
	to   io.Writer
}

func (s *streams) attachPipes(cmd *exec.Cmd, command host.Command) error {
	if command.Stdin != nil {
		theirs, ours, err := os.Pipe()
		if err != nil {
			return err
		}
		cmd.Stdin, s.stdin, s.childEnds = theirs, ours, append(s.childEnds, theirs)
	}
	pipeTo := func(to io.Writer) (io.Writer, error) {
		if to == nil {
			return nil, nil
		}
		ours, theirs, err := os.Pipe()
		if err != nil {
			return nil, err
		}
		s.childEnds, s.outputs = append(s.childEnds, theirs), append(s.outputs, output{ours, to})
		return theirs, nil
	}
	var err error
	if cmd.Stdout, err = pipeTo(command.Stdout); err != nil {
		return err
	}
	// One pipe keeps the order of lines that go to one place.
	if cmd.Stderr = cmd.Stdout; command.Stderr != command.Stdout {
		cmd.Stderr, err = pipeTo(command.Stderr)
	}
	return err
}

func (s *streams) copy(command host.Command) {
	s.exited = make(chan struct{})
	for _, o := range s.outputs {
		s.copying.Go(o.copy)
	}
	if s.terminal {
		s.copying.Go(func() { followResizes(s.stdin, command.Terminal.Resizes, s.exited) })
	}
	if command.Stdin == nil {
		return
	}
	// Nothing can interrupt a read of the caller's input, so this ends when that does.
	go func() {
		_, _ = io.Copy(s.stdin, command.Stdin)
		if s.terminal {
			_, _ = s.stdin.WriteString("\x04")
		} else {
			_ = s.stdin.Close()
		}
	}()
}

// drainLimit is more than a pipe holds.
const drainLimit = 1 << 20

// copy passes output on until the command has exited, and then what it left in the pipe.
func (o output) copy() {
	buffer := make([]byte, 32<<10)
	for {
		n, err := o.from.Read(buffer)
		if n > 0 {
			if _, err := o.to.Write(buffer[:n]); err != nil {
				_ = o.from.Close() // The command gets SIGPIPE.
				return
			}
		}
		if errors.Is(err, os.ErrDeadlineExceeded) {
			break
		}
		if err != nil {
			return
		}
	}
	raw, err := o.from.SyscallConn()
	if err != nil {
		return
	}
	_ = raw.Control(func(fd uintptr) {
		for total := 0; total < drainLimit; {
			n, _ := syscall.Read(int(fd), buffer)
			if n <= 0 {
				return
			}
			if _, err := o.to.Write(buffer[:n]); err != nil {
				return
			}
			total += n
		}
	})
}

func (s *streams) close() {
	if s.exited != nil {
		close(s.exited)
	}
	for _, o := range s.outputs {
		_ = o.from.SetReadDeadline(time.Now())
	}
	s.copying.Wait()
	for _, o := range s.outputs {
		_ = o.from.Close()
	}
	if s.stdin != nil {
		_ = s.stdin.Close()
	}
}

func closeAll(files []*os.File) {
	for _, file := range files {
		_ = file.Close()
	}
}
