package agent

import (
	"context"
	"time"

	"github.com/hkctl/hkctl/agent/internal/link"
	"github.com/hkctl/hkctl/agent/internal/pause"
	"github.com/hkctl/hkctl/agent/internal/state"
	pb "github.com/hkctl/hkctl/proto/hkctl/v1"
	"github.com/hkctl/hkctl/proto/relay"
)

// relayJob has a NAT server carry the controller's connections to Hetzner's API. On any other it does nothing.
func relayJob(store *state.Store, dial relay.Dialer) link.Job {
	return link.Job{Name: "relay", Run: func(ctx context.Context, client pb.NodeServiceClient) error {
		for store.Desired().GetRole() == pb.Role_ROLE_UNSPECIFIED {
			if !pause.For(ctx, 250*time.Millisecond) {
				return ctx.Err()
			}
		}
		if store.Desired().GetRole() != pb.Role_ROLE_NAT {
			<-ctx.Done()
			return ctx.Err()
		}
		return relay.Serve(ctx, client, dial)
	}}
}
