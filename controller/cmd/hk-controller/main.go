// Command hk-controller runs on a cluster's control planes, as a systemd unit.
package main

import (
	"context"
	"fmt"
	"log/slog"
	"net"
	"net/http"
	"os"
	"os/signal"
	"runtime/debug"
	"syscall"

	"github.com/hkctl/hkctl/controller"
	"github.com/hkctl/hkctl/controller/internal/adapter/kubeclient"
	"github.com/hkctl/hkctl/proto/layout"
	"github.com/hkctl/hkctl/proto/version"
)

func main() {
	if len(os.Args) > 1 {
		fmt.Println(layout.ControllerProgram, version.Current())
		if os.Args[1] != "version" && os.Args[1] != "--version" {
			fmt.Fprintln(os.Stderr, "hk-controller takes no arguments; systemd starts it on a control plane")
			os.Exit(2)
		}
		return
	}
	logger := slog.New(slog.NewTextHandler(os.Stderr, &slog.HandlerOptions{ReplaceAttr: withoutTime}))
	if err := run(logger); err != nil {
		logger.Error("the controller stopped", "err", err)
		os.Exit(1)
	}
}

func run(logger *slog.Logger) error {
	debug.SetGCPercent(controller.GCPercent)
	ctx, stop := signal.NotifyContext(context.Background(), syscall.SIGINT, syscall.SIGTERM)
	defer stop()
	return controller.Run(ctx, controller.Options{
		Root:     os.DirFS("/"),
		StateDir: layout.ControllerStateDir,
		Records:  controller.RecordsIn(layout.ControllerStateDir),
		Listen: func(ctx context.Context, address string) (net.Listener, error) {
			return new(net.ListenConfig).Listen(ctx, "tcp", address)
		},
		Dial: func(ctx context.Context, address string) (net.Conn, error) {
			return new(net.Dialer).DialContext(ctx, "tcp", address)
		},
		Transport:     http.DefaultTransport,
		TransportOver: controller.TransportOver,
		Kube:          kubeclient.Connector{},
		Logger:        logger,
		Version:       version.Current(),
	})
}

// withoutTime leaves the time to the journal.
func withoutTime(_ []string, attribute slog.Attr) slog.Attr {
	if attribute.Key == slog.TimeKey {
		return slog.Attr{}
	}
	return attribute
}
