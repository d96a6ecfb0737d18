// Package controller is hk-controller: it creates a cluster's servers, enrols
// their agents, hands out desired state, and says what is wrong.
package controller

import (
	"context"
	"io/fs"
	"log/slog"
	"net"
	"net/http"

	"github.com/hkctl/hkctl/controller/kube"
	hkctlv1 "github.com/hkctl/hkctl/proto/hkctl/v1"
)

// GCPercent is the garbage collector's setting for a controller's process. It shares
// a small server with etcd, so it spends some CPU to hold less garbage.
const GCPercent = 40

// Options connect a controller to the world. All but NoSync and AroundSave are required.
type Options struct {
	// Root is the machine's file system, for the boot files and for what k3s writes.
	Root fs.FS
	// StateDir holds the record, events, logs and node programs.
	StateDir string
	// NoSync skips fsync, for state that need not survive a power cut.
	NoSync bool
	// AroundSave wraps each write of the record to disk, so that a test can watch it or make it fail.
	AroundSave func(record *hkctlv1.Record, save func() error) error
	// Listen opens a TCP port, given as ":7443", on every address of the machine.
	Listen func(ctx context.Context, address string) (net.Listener, error)
	// Dial reaches the other controllers.
	Dial func(ctx context.Context, address string) (net.Conn, error)
	// Transport reaches Hetzner, the k3s releases and S3.
	Transport http.RoundTripper
	Kube      kube.Connector
	Logger    *slog.Logger
	Version   string
}
