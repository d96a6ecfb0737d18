// Package daemon connects a controller to a real machine. It is apart from
// package controller because it links Helm and client-go.
package daemon

import (
	"context"
	"log/slog"
	"net"
	"net/http"
	"os"

	"github.com/hkctl/hkctl/controller"
	"github.com/hkctl/hkctl/controller/internal/adapter/kubeclient"
	"github.com/hkctl/hkctl/proto/layout"
	"github.com/hkctl/hkctl/proto/version"
)

// Options are those that hk-controller runs with.
func Options(logger *slog.Logger) controller.Options {
	return controller.Options{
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
	}
}
