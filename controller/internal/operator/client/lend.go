package client

import (
	"context"

	"google.golang.org/grpc/metadata"

	hkctlv1 "github.com/hkctl/hkctl/proto/hkctl/v1"
	"github.com/hkctl/hkctl/proto/relay"
	"github.com/hkctl/hkctl/proto/version"
)

// lend offers a controller this machine's way to Hetzner's API, until the connection is closed.
func (c *Client) lend(to *controller) {
	if c.options.Lend == nil {
		return
	}
	ctx := metadata.AppendToOutgoingContext(context.Background(), version.Header, c.options.Version)
	// An older controller refuses the offer, as any does a viewer's. The command goes on without.
	go func() { _ = relay.Serve(ctx, hkctlv1.NewNodeServiceClient(to.conn), c.options.Lend) }()
}
