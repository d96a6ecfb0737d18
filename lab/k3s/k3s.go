//go:build linux

// Package k3s is the lab's stand-in for the k3s program. It takes k3s's
// configuration and commands, and runs upstream's etcd, Kubernetes and
// containerd behind them.
package k3s

import (
	"context"
	"errors"
	"fmt"
	"os"
	"os/exec"
	"os/signal"
	"path/filepath"
	"runtime"
	"syscall"
	"time"

	"github.com/coreos/go-systemd/v22/daemon"

	"github.com/hkctl/hkctl/lab/internal/broadcast"
	"github.com/hkctl/hkctl/lab/k3s/config"
	"github.com/hkctl/hkctl/lab/k3s/node"
	"github.com/hkctl/hkctl/lab/k3s/proc"
	"github.com/hkctl/hkctl/lab/k3s/release"
	"github.com/hkctl/hkctl/lab/k3s/server"
	"github.com/hkctl/hkctl/lab/k3s/signature"
)

// k3s goes on for a while after the cause of a shutdown, and buries that under other errors.
const (
	shutdownTakes = 5 * time.Second
	shutdownLines = 20
)

// Main runs a command line, program name included, and returns the exit status.
func Main(args []string) int {
	ctx, stop := signal.NotifyContext(context.Background(), syscall.SIGTERM, syscall.SIGINT)
	defer stop()
	if name := filepath.Base(args[0]); name == "kubectl" || name == "ctr" {
		args = append([]string{"k3s", name}, args[1:]...)
	}
	err := run(ctx, args[1:])
	switch {
	case ctx.Err() != nil:
		proc.Infof("Shutdown request received")
	case errors.As(err, new(proc.Shutdown)):
		proc.Log(signature.Error, err.Error())
		for range shutdownLines {
			broadcast.Sleep(ctx, shutdownTakes/shutdownLines)
			proc.Log(signature.Error, signature.ShutdownNoise)
		}
	case err != nil:
		proc.Log(signature.Fatal, "Error: "+err.Error())
		return 1
	}
	return 0
}

func run(ctx context.Context, args []string) error {
	if len(args) == 0 {
		return errors.New("give a command: server, agent, kubectl, ctr, etcd-snapshot, token rotate or certificate rotate-ca")
	}
	version, err := release.OfFile("/proc/self/exe")
	if err != nil {
		return err
	}
	if args[0] == "--version" || args[0] == "-v" {
		fmt.Printf("k3s version %s (stand-in)\ngo version %s\n", version, runtime.Version())
		return nil
	}
	played := proc.Release{K3s: version}
	if played.Kubernetes, err = release.Kubernetes(version); err != nil {
		return err
	}
	switch command, rest := args[0], args[1:]; command {
	case "server", "agent":
		return runNode(ctx, config.Role(command), rest, played)
	case "etcd-snapshot":
		return etcdSnapshot(ctx, rest)
	case "token":
		return rotateToken(ctx, rest)
	case "certificate":
		return rotateCAs(ctx, rest)
	case "kubectl":
		return become(played.Program("kubectl"), rest, "KUBECONFIG", "/etc/rancher/k3s/k3s.yaml")
	case "ctr":
		return become("/usr/bin/ctr", append([]string{"-n", "k8s.io"}, rest...), "CONTAINERD_ADDRESS", node.Socket)
	default:
		return fmt.Errorf("the lab's k3s has no command %q", command)
	}
}

func runNode(ctx context.Context, role config.Role, args []string, played proc.Release) error {
	c, err := config.Load(role, config.Source{Root: os.DirFS("/"), Args: args, Getenv: os.Getenv})
	if err != nil {
		return err
	}
	if err := redirectLog(c); err != nil {
		return err
	}
	for _, warning := range c.Warnings {
		proc.Log(signature.Warning, warning)
	}
	if err := c.Check(); err != nil {
		return err
	}
	group, ctx := proc.NewGroup(ctx)
	group.Go(func() error {
		if role == config.Server {
			return server.Run(ctx, group, c, played)
		}
		self, err := node.New(group, c, played)
		if err != nil {
			return err
		}
		return self.RunAgent(ctx)
	})
	return group.Wait()
}

// redirectLog follows the log key. k3s then runs as a child, whose parent tells systemd at once that it is ready.
func redirectLog(c *config.Config) error {
	if c.String("log") == "" {
		return nil
	}
	if _, err := daemon.SdNotify(true, daemon.SdNotifyReady); err != nil {
		return err
	}
	return proc.LogTo(c.String("log"), c.Bool("alsologtostderr"))
}

// become replaces the process with a program, giving one variable a default.
func become(program string, args []string, variable, fallback string) error {
	if _, err := exec.LookPath(program); err != nil {
		return err
	}
	env := os.Environ()
	if os.Getenv(variable) == "" {
		env = append(env, variable+"="+fallback)
	}
	return syscall.Exec(program, append([]string{program}, args...), env)
}
