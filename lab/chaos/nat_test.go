package chaos

import (
	"context"
	"strings"
	"time"

	"github.com/hkctl/hkctl/proto/relay"
)

func isNAT(name string) bool { return strings.HasPrefix(name, clusterName+"-nat-") }

func (f file) typeOf(server string) string {
	switch {
	case isControlPlane(server):
		return f.controlPlaneType
	case isNAT(server):
		return f.natType
	}
	return f.workerType
}

func (r *run) checkWayOut() {
	for _, server := range r.ourServers() {
		ctx, cancel := context.WithTimeout(r.t.Context(), time.Second)
		conn, err := r.Sim().DialFrom(ctx, server.ID, relay.AddressOf(r.Endpoint()))
		if cancel(); err != nil {
			r.breach(converges, "%s has no way out: %v", server.Name, err)
			continue
		}
		conn.Close()
	}
}
