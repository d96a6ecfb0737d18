// Package agent is hk-agent's main loop: it enrols with the controller, makes
// the machine match its desired state, and reports what it sees.
package agent

import (
	"context"
	"errors"
	"log/slog"
	"net"
	"net/http"

	"github.com/hkctl/hkctl/agent/host"
)

// Options is all that an agent can reach.
type Options struct {
	Host host.Host
	// StateDir is a folder of the real file system, for the database, key and certificate.
	StateDir string
	// Dial connects to a controller, and on a NAT server to Hetzner's API; network is "tcp".
	Dial func(ctx context.Context, network, address string) (net.Conn, error)
	// HTTP downloads releases.
	HTTP    http.RoundTripper
	Log     *slog.Logger
	Version string
	// Alive, if set, is called every few seconds for as long as the agent is converging.
	Alive func()
}

// ErrUpdated is what Run returns once it has replaced the agent's own binary,
// which must now be started in its place.
var ErrUpdated = errors.New("the agent was updated and must start again")
