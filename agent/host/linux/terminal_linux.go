package linux

import (
	"fmt"
	"io"
	"os"
	"os/exec"

	"github.com/creack/pty"
	"golang.org/x/sys/unix"

	"github.com/hkctl/hkctl/agent/host"
)

func (s *streams) attachTerminal(cmd *exec.Cmd, command host.Command) error {
	blocking, theirs, err := pty.Open()
	if err != nil {
		return fmt.Errorf("open a pseudo-terminal: %w", err)
	}
	defer blocking.Close()
	s.childEnds = append(s.childEnds, theirs)
	// The library's file is in blocking mode, where deadlines have no effect.
	fd, err := unix.FcntlInt(blocking.Fd(), unix.F_DUPFD_CLOEXEC, 0)
	if err != nil {
		return err
	}
	if err := unix.SetNonblock(fd, true); err != nil {
		_ = unix.Close(fd)
		return err
	}
	ours := os.NewFile(uintptr(fd), "terminal")
	to := command.Stdout
	if to == nil {
		to = io.Discard
	}
	s.stdin, s.terminal, s.outputs = ours, true, []output{{ours, to}}
	cmd.Stdin, cmd.Stdout, cmd.Stderr, cmd.SysProcAttr.Setctty = theirs, theirs, theirs, true
	resize(ours, command.Terminal.Size)
	return nil
}

func resize(terminal *os.File, size host.Size) {
	if raw, err := terminal.SyscallConn(); err == nil {
		_ = raw.Control(func(fd uintptr) {
			_ = unix.IoctlSetWinsize(int(fd), unix.TIOCSWINSZ, &unix.Winsize{Col: size.Columns, Row: size.Rows})
		})
	}
}

func followResizes(terminal *os.File, sizes <-chan host.Size, exited <-chan struct{}) {
	for {
		select {
		case size := <-sizes:
			resize(terminal, size)
		case <-exited:
			return
		}
	}
}
