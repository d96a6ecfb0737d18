// Package controller is hk-controller: it creates a cluster's servers, enrols
// their agents, hands out desired state, and says what is wrong.
package controller

import (
	"context"
	"io/fs"
	"log/slog"
	"net"
	"net/http"
	"time"

	"github.com/hkctl/hkctl/controller/internal/adapter/store"
	"github.com/hkctl/hkctl/controller/kube"
)

// GCPercent is the garbage collector's setting for a controller's process. It shares
// a small server with etcd, so it spends some CPU to hold less garbage.
const GCPercent = 30

// Options connect a controller to the world. All are required.
type Options struct {
	// Root is the machine's file system, for the boot files and for what k3s writes.
	Root fs.FS
	// StateDir holds events, logs and node programs.
	StateDir string
	// Records keeps the cluster record. Run opens and closes it.
	Records RecordStorage
	// Listen opens a TCP port, given as ":7443", on every address of the machine.
	Listen func(ctx context.Context, address string) (net.Listener, error)
	// Dial reaches the other controllers, and this node's API server.
	Dial func(ctx context.Context, address string) (net.Conn, error)
	// Transport reaches Hetzner, the k3s releases and S3.
	Transport http.RoundTripper
	// TransportOver is Transport with a new connection for each request, which the dialer opens.
	TransportOver func(Dialer) http.RoundTripper
	Kube          kube.Connector
	Logger        *slog.Logger
	Version       string
}

// Dialer opens a TCP connection to host:port.
type Dialer = func(ctx context.Context, address string) (net.Conn, error)

// TransportOver is the usual value of the option of that name.
func TransportOver(dial Dialer) http.RoundTripper {
	return &http.Transport{
		DialContext:         func(ctx context.Context, _, address string) (net.Conn, error) { return dial(ctx, address) },
		TLSHandshakeTimeout: 10 * time.Second,
		DisableKeepAlives:   true,
	}
}

// RecordStorage keeps the cluster record from one start of a controller to the next.
type RecordStorage = store.Storage

// RecordsIn returns the storage in a folder.
func RecordsIn(dir string) RecordStorage { return store.InFolder(dir) }
