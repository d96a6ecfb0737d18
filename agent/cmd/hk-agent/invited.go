//go:build linux

package main

import (
	"context"
	"errors"
	"fmt"
	"io"
	"net"
	"os"
	"os/signal"
	"path"
	"runtime"
	"strings"
	"syscall"

	"github.com/hkctl/hkctl/agent"
	"github.com/hkctl/hkctl/agent/host/linux"
	"github.com/hkctl/hkctl/proto/layout"
	"github.com/hkctl/hkctl/proto/version"
)

const maxToken = 4096

// asRoot runs a command that a person gave on an invited machine, and returns its exit status.
func asRoot(command func(context.Context, agent.Options) error) int {
	ctx, stop := signal.NotifyContext(context.Background(), syscall.SIGTERM, syscall.SIGINT)
	defer stop()
	lock, err := lockMachine()
	if err == nil {
		defer lock.Close()
		err = command(ctx, agent.Options{Host: linux.New(), StateDir: layout.AgentStateDir, Dial: new(net.Dialer).DialContext, Version: version.Current()})
	}
	if err != nil {
		fmt.Fprintf(os.Stderr, "%s: %v\n", layout.AgentProgram, err)
		return 1
	}
	return 0
}

// lockMachine keeps two commands from making two keys. It locks a folder, so that it leaves no file.
func lockMachine() (*os.File, error) {
	if os.Geteuid() != 0 {
		return nil, errors.New("run this command as root")
	}
	dir, err := os.Open(path.Dir(layout.AgentBinary))
	if err != nil {
		return nil, err
	}
	if err := syscall.Flock(int(dir.Fd()), syscall.LOCK_EX|syscall.LOCK_NB); errors.Is(err, syscall.EWOULDBLOCK) {
		dir.Close()
		return nil, errors.New("another join or leave is running on this machine; wait for it")
	}
	return dir, nil
}

func join(ctx context.Context, options agent.Options, caFile string, controllers []string) error {
	ca, caErr := os.ReadFile(caFile)
	token, tokenErr := io.ReadAll(io.LimitReader(os.Stdin, maxToken))
	self, err := os.Executable()
	if err != nil {
		self = os.Args[0] // An installer's chroot may have no /proc.
	}
	program, programErr := os.ReadFile(self)
	if err := errors.Join(caErr, tokenErr, programErr); err != nil {
		return err
	}
	return agent.Join(ctx, options, agent.Invitation{
		Controllers: controllers, CA: string(ca), Token: strings.TrimSpace(string(token)), Program: program, Arch: runtime.GOARCH,
	}, os.Stdout)
}
