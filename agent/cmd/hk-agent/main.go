//go:build linux

// Command hk-agent runs on every server of a cluster. It dials the controller,
// makes the machine match its desired state, and reports.
package main

import (
	"context"
	"errors"
	"fmt"
	"log/slog"
	"net"
	"net/http"
	"os"
	"os/signal"
	"runtime"
	"runtime/debug"
	"syscall"
	"time"

	"github.com/coreos/go-systemd/v22/daemon"

	"github.com/hkctl/hkctl/agent"
	"github.com/hkctl/hkctl/agent/host/linux"
	"github.com/hkctl/hkctl/proto/layout"
	"github.com/hkctl/hkctl/proto/version"
)

const usage = `usage: hk-agent version
       hk-agent join CA_FILE CONTROLLER...   what the command from hkctl node invite runs; the token is on standard input
       hk-agent leave                        removes k3s, the cluster's secrets and the agent from an invited machine
With no arguments, systemd runs it on a cluster's servers, as %s.
`

func main() {
	switch args := os.Args[1:]; {
	case len(args) == 0:
		os.Exit(serve())
	case len(args) == 1 && (args[0] == "version" || args[0] == "--version"):
		fmt.Println(layout.AgentProgram, version.Current())
	case len(args) > 2 && args[0] == "join":
		os.Exit(asRoot(func(ctx context.Context, options agent.Options) error { return join(ctx, options, args[1], args[2:]) }))
	case len(args) == 1 && args[0] == "leave":
		os.Exit(asRoot(func(ctx context.Context, options agent.Options) error { return agent.Leave(ctx, options, os.Stdout) }))
	default:
		fmt.Fprintf(os.Stderr, usage, layout.AgentUnit)
		os.Exit(2)
	}
}

func serve() int {
	// Started by hand, it would fight the real one, or take a laptop for a node.
	if os.Getenv("NOTIFY_SOCKET") == "" {
		fmt.Fprintf(os.Stderr, "hk-agent runs only under systemd; on a server, use: systemctl start %s\n", layout.AgentUnit)
		return 2
	}
	// A node's memory is for its pods: trade a little CPU for a small heap.
	debug.SetGCPercent(50)
	runtime.GOMAXPROCS(min(runtime.GOMAXPROCS(0), 2))
	ctx, stop := signal.NotifyContext(context.Background(), syscall.SIGTERM, syscall.SIGINT)
	defer stop()
	log := slog.New(slog.NewTextHandler(os.Stderr, &slog.HandlerOptions{ReplaceAttr: withoutTime}))
	log.Info("starting", "version", version.Current())
	notify(daemon.SdNotifyReady)

	dialer := &net.Dialer{Timeout: 8 * time.Second}
	var fed time.Time
	err := agent.Run(ctx, agent.Options{
		Host: linux.New(), StateDir: layout.AgentStateDir, Dial: dialer.DialContext, Log: log, Version: version.Current(),
		HTTP: &http.Transport{Proxy: http.ProxyFromEnvironment, DialContext: dialer.DialContext, TLSHandshakeTimeout: 10 * time.Second, DisableKeepAlives: true},
		Alive: func() {
			if time.Since(fed) > 5*time.Second {
				fed = time.Now()
				notify(daemon.SdNotifyWatchdog)
			}
		},
	})
	// After an update, only a clean exit keeps systemd from putting the old binary back.
	if err != nil && !errors.Is(err, agent.ErrUpdated) {
		log.Error("stopping", "err", err)
		return 1
	}
	return 0
}

// notify can fail only if systemd is not listening, which its own timeouts then report.
func notify(state string) { _, _ = daemon.SdNotify(false, state) }

// withoutTime leaves the time to the journal.
func withoutTime(groups []string, attr slog.Attr) slog.Attr {
	if len(groups) == 0 && attr.Key == slog.TimeKey {
		return slog.Attr{}
	}
	return attr
}
