package main

import (
	"context"
	"errors"
	"fmt"
	"os"
	"os/exec"
	"os/signal"
	"strconv"
	"strings"
	"syscall"
	"time"

	"github.com/spf13/cobra"
	"golang.org/x/sys/unix"

	"github.com/hkctl/hkctl/lab"
	"github.com/hkctl/hkctl/lab/systemd"
)

// killAfter is how long a command may take to heed a request to end.
const killAfter = 10 * time.Second

func runCommand() *cobra.Command {
	var options lab.Options
	var exposed []string
	cmd := &cobra.Command{
		Use:     "run [flags] -- COMMAND...",
		Short:   "Start a fresh lab, run a command in it, and remove everything",
		Example: "  hk-lab run -- hkctl apply --yes\n  hk-lab run --machines sim --create-delay 10s -- bash\n  hk-lab run --k3s k3s --images k3s-airgap-images-amd64.tar.zst -- bash",
		Args:    cobra.MinimumNArgs(1),
		RunE: func(_ *cobra.Command, args []string) error {
			status, err := run(options, args)
			if err != nil && status == 0 {
				status = statusFailed
			}
			return exit{status, err}
		},
		PreRunE: func(*cobra.Command, []string) error {
			if kind := options.Machines; kind != "" && kind != lab.Sim && kind != lab.Systemd {
				return fmt.Errorf("--machines is %q; use sim or systemd", kind)
			}
			for _, text := range exposed {
				port, err := strconv.ParseUint(text, 10, 16)
				if err != nil || port == 0 {
					return fmt.Errorf("--expose is %q; give a port from 1 to 65535", text)
				}
				options.Expose = append(options.Expose, uint16(port))
			}
			return nil
		},
	}
	flags := cmd.Flags()
	flags.SetInterspersed(false)
	flags.StringVar((*string)(&options.Machines), "machines", "", "sim or systemd (default: systemd where this host can run it)")
	flags.StringArrayVar(&options.K3s, "k3s", nil, "run this real k3s `binary` in place of the stand-in; repeat for more releases (default: $"+lab.K3sVariable+")")
	flags.StringArrayVar(&options.Images, "images", nil, "give every machine this image `archive`, such as k3s's air-gap one; repeatable (default: $"+lab.ImagesVariable+")")
	flags.StringSliceVar(&exposed, "expose", nil, "let machines reach this `port` of your loopback as services.lab.test:PORT; repeatable")
	flags.BoolVar(&options.NoSnapshots, "no-snapshots", false, "start the project with stock images only")
	flags.BoolVar(&options.Proxy, "proxy", false, "listen only on 127.0.0.1, as on macOS; implies sim machines")
	flags.IntVar(&options.RateLimit, "rate-limit", 3600, "API `requests` an hour; -1 for no limit")
	flags.DurationVar(&options.Delays.Request, "request-delay", 0, "time added to every API reply")
	flags.DurationVar(&options.Delays.Create, "create-delay", 0, "time from a create call to the server's power-on")
	flags.DurationVar(&options.Delays.Action, "action-delay", 0, "time that every other API action takes")
	flags.DurationVar(&options.Delays.Boot, "boot-delay", 0, "time that a sim machine takes to boot")
	flags.DurationVar(&options.Delays.K3sStart, "k3s-delay", 0, "time that k3s takes to start on a sim machine")
	_ = cmd.RegisterFlagCompletionFunc("machines", cobra.FixedCompletions([]string{string(lab.Sim), string(lab.Systemd)}, cobra.ShellCompDirectiveNoFileComp))
	return cmd
}

func run(options lab.Options, args []string) (status int, err error) {
	bin, libexec, err := lab.Installation()
	if err != nil {
		return 0, err
	}
	options.Path, options.Libexec, options.Progress = []string{bin}, libexec, os.Stderr
	if options.Machines == "" {
		options.Machines = chooseMachines(options.WithVariables())
	}
	// Caught until the very end, so that no signal cuts the clean-up short.
	signals := make(chan os.Signal, 4)
	ending := []os.Signal{syscall.SIGINT, syscall.SIGTERM, syscall.SIGHUP, syscall.SIGQUIT}
	signal.Notify(signals, ending...)
	signal.Notify(make(chan os.Signal, 1), syscall.SIGPIPE)

	setUp, done := signal.NotifyContext(context.Background(), ending...)
	defer done()
	l, err := lab.Start(setUp, options.WithVariables())
	if err == nil {
		defer func() { err = errors.Join(err, l.Close()) }()
	}
	if setUp.Err() != nil {
		return signalStatus((<-signals).(syscall.Signal)), nil
	}
	if err != nil {
		return 0, err
	}
	if l.RealK3s() {
		fmt.Fprintln(os.Stderr, "hk-lab: serving the real k3s", strings.Join(l.Releases.Versions, " and "))
	}
	cmd := l.Command(context.Background(), args[0], args[1:]...)
	cmd.Stdin, cmd.Stdout, cmd.Stderr = os.Stdin, os.Stdout, os.Stderr
	if err := l.StartCommand(cmd); err != nil {
		return statusNotFound, fmt.Errorf("start %s: %w", args[0], err)
	}
	return supervise(cmd, signals), nil
}

func chooseMachines(options lab.Options) lab.Kind {
	if options.Delays.Boot > 0 || options.Delays.K3sStart > 0 || options.Proxy {
		fmt.Fprintln(os.Stderr, "hk-lab: using sim machines, which these flags are for")
		return lab.Sim
	}
	if err := systemd.Available(); err != nil && len(options.K3s)+len(options.Images) == 0 {
		fmt.Fprintf(os.Stderr, "hk-lab: using sim machines, since systemd machines cannot run here: %v\n", err)
		return lab.Sim
	}
	return lab.Systemd
}

// supervise passes signals on to the command until it ends, and returns its status.
func supervise(cmd *exec.Cmd, signals <-chan os.Signal) int {
	ended := make(chan struct{})
	go func() {
		_ = cmd.Wait() // ProcessState says how it went.
		close(ended)
	}()
	var deadline <-chan time.Time
	for {
		select {
		case received := <-signals:
			// A terminal sends its keys' signals to the command too, and a shell outlives them.
			if (received == syscall.SIGINT || received == syscall.SIGQUIT) && inForeground() {
				continue
			}
			_ = cmd.Process.Signal(received) // It may just have ended.
			if deadline == nil {
				deadline = time.After(killAfter)
			}
		case <-deadline:
			_ = cmd.Process.Kill()
		case <-ended:
			if status := cmd.ProcessState.Sys().(syscall.WaitStatus); status.Signaled() {
				return signalStatus(status.Signal())
			}
			return cmd.ProcessState.ExitCode()
		}
	}
}

// inForeground reports whether a terminal's keys reach this process's group.
func inForeground() bool {
	group, err := unix.IoctlGetInt(int(os.Stdin.Fd()), unix.TIOCGPGRP)
	return err == nil && int32(group) == int32(syscall.Getpgrp())
}

func signalStatus(s syscall.Signal) int { return 128 + int(s) }
