package sim

import (
	"bytes"
	"context"
	"errors"
	"fmt"
	"log/slog"
	"net"
	"net/http"
	"net/netip"
	"os"
	"path/filepath"
	"strconv"
	"strings"
	"syscall"

	"github.com/hkctl/hkctl/agent"
	"github.com/hkctl/hkctl/agent/host/memhost"
	"github.com/hkctl/hkctl/controller"
	"github.com/hkctl/hkctl/proto/layout"
)

const (
	// execFailed is systemd's status for a program that it could not run.
	execFailed = 203
	killed     = 128 + int(syscall.SIGKILL)
)

var errKilled = errors.New("killed")

// serve sets the program behind a unit, and makes it possible to kill.
func (g *guest) serve(unit string, service memhost.Service) {
	g.host.Service(unit, func(stopped context.Context, p *memhost.Process) int {
		ctx, kill := context.WithCancelCause(stopped)
		defer kill(nil)
		var networked <-chan struct{}
		g.locked(func() { g.kill[unit], networked = kill, g.boot.networked })
		select {
		case <-networked:
		case <-ctx.Done():
		}
		status := 0
		if ctx.Err() == nil {
			status = service(ctx, p)
		}
		if errors.Is(context.Cause(ctx), errKilled) {
			return killed
		}
		return status
	})
}

// process is a start of one of hkctl's own programs.
type process struct {
	version, stateDir string
	log               *slog.Logger
}

func (g *guest) runProgram(p *memhost.Process, name string, run func(process) error) int {
	version, executable := g.versionOf(name, p.Binary)
	if !executable {
		p.Log("Failed at step EXEC spawning " + p.Argv[0] + ": Exec format error")
		return execFailed
	}
	if bytes.HasSuffix(p.Binary, []byte(crashMark)) {
		p.Log("panic: this build cannot start")
		return 2
	}
	stateDir := filepath.Join(g.dir, name)
	err := os.MkdirAll(stateDir, 0o700)
	if err == nil {
		p.Ready()
		err = run(process{version, stateDir, slog.New(slog.NewTextHandler(p, &slog.HandlerOptions{ReplaceAttr: withoutTime}))})
	}
	if err != nil {
		p.Log(err.Error())
		return 1
	}
	return 0
}

// withoutTime leaves the time to the journal.
func withoutTime(_ []string, a slog.Attr) slog.Attr {
	if a.Key == slog.TimeKey {
		return slog.Attr{}
	}
	return a
}

func (g *guest) agentOptions() agent.Options {
	return agent.Options{
		Host: g.disk.Host(), StateDir: filepath.Join(g.dir, layout.AgentProgram), HTTP: downloads{g},
		Dial: func(ctx context.Context, _, address string) (net.Conn, error) { return g.dialController(ctx, address) },
	}
}

func (g *guest) runAgent(ctx context.Context, p *memhost.Process) int {
	return g.runProgram(p, layout.AgentProgram, func(self process) error {
		options := g.agentOptions()
		options.Log, options.Version = self.log, self.version
		err := agent.Run(ctx, options)
		if errors.Is(err, agent.ErrUpdated) {
			return nil
		}
		return err
	})
}

func (g *guest) runController(ctx context.Context, p *memhost.Process) int {
	return g.runProgram(p, layout.ControllerProgram, func(self process) error {
		return g.backend.options.Controller(ctx, controller.Options{
			Root: rootFS{g.host}, StateDir: self.stateDir, Logger: self.log, Version: self.version,
			Listen: g.listen, Dial: g.dial, Transport: tappedTransport{mortal{ctx, g}, g.Transport()}, Kube: mortal{ctx, g},
			TransportOver: func(dial controller.Dialer) http.RoundTripper {
				return tappedTransport{mortal{ctx, g}, controller.TransportOver(dial)}
			},
			Records: tappedRecords{controller.RecordsIn(self.stateDir), mortal{ctx, g}},
		})
	})
}

func (g *guest) listen(_ context.Context, address string) (net.Listener, error) {
	port, err := strconv.ParseUint(address[strings.LastIndex(address, ":")+1:], 10, 16)
	if err != nil {
		return nil, fmt.Errorf("listen on %q: %w", address, err)
	}
	return g.net.Listen(uint16(port))
}

func (g *guest) dialController(ctx context.Context, address string) (net.Conn, error) {
	if g.currentFaults().neverDials {
		<-ctx.Done()
		return nil, &net.OpError{Op: "dial", Net: "tcp", Err: os.ErrDeadlineExceeded}
	}
	return g.dial(ctx, address)
}

// dial needs a resolver for all but the cluster's own ports.
func (g *guest) dial(ctx context.Context, address string) (net.Conn, error) {
	if to, err := netip.ParseAddrPort(address); err == nil && (to.Port() == layout.ControllerPort || to.Port() == layout.APIPort) {
		return g.net.Dial(ctx, address)
	}
	return g.dialSite(ctx, "tcp", address)
}

// downloads is the agent's way to k3s's releases.
type downloads struct{ *guest }

func (d downloads) RoundTrip(r *http.Request) (*http.Response, error) {
	if d.currentFaults().noDownloads {
		return nil, &net.OpError{Op: "dial", Net: "tcp", Err: os.NewSyscallError("connect", syscall.ECONNREFUSED)}
	}
	return d.Transport().RoundTrip(r)
}
