package chaos

import (
	"context"
	"strings"
	"time"

	"github.com/hkctl/hkctl/proto/relay"
)

func isNAT(name string) bool { return strings.HasPrefix(name, clusterName+"-nat-") }

// checkWayOut holds that every server reaches the internet, and that the NAT servers are as the file says.
func (r *run) checkWayOut(wanted file, status outcome) {
	for _, server := range r.ourServers() {
		ctx, cancel := context.WithTimeout(r.t.Context(), time.Second)
		conn, err := r.Sim().DialFrom(ctx, server.ID, relay.AddressOf(r.Endpoint()))
		if cancel(); err != nil {
			r.breach(converges, "%s has no way out: %v", server.Name, err)
			continue
		}
		conn.Close()
		if is := status.Node(server.Name).ServerType; isNAT(server.Name) && is != wanted.natType {
			r.breach(converges, "%s is a %s, want a %s", server.Name, is, wanted.natType)
		}
	}
}
