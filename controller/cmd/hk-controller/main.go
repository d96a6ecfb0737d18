// Command hk-controller runs on a cluster's control planes, as a systemd unit.
package main

import (
	"context"
	"fmt"
	"log/slog"
	"os"
	"os/signal"
	"runtime/debug"
	"syscall"

	"github.com/hkctl/hkctl/controller"
	"github.com/hkctl/hkctl/controller/daemon"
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
	return controller.Run(ctx, daemon.Options(logger))
}

// withoutTime leaves the time to the journal.
func withoutTime(_ []string, attribute slog.Attr) slog.Attr {
	if attribute.Key == slog.TimeKey {
		return slog.Attr{}
	}
	return attribute
}
