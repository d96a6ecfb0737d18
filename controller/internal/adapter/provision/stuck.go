package provision

import (
	"context"
	"time"

	"github.com/hkctl/hkctl/controller/internal/adapter/hetznerapi"
	"github.com/hkctl/hkctl/controller/internal/model/hetznerdata"
	"github.com/hkctl/hkctl/controller/internal/model/loss"
	"github.com/hkctl/hkctl/controller/internal/model/spec"
	hkctlv1 "github.com/hkctl/hkctl/proto/hkctl/v1"
)

// OffLimit outlasts the moment for which a new server is off before Hetzner starts it.
// One that is created stopped waits for Unstick instead.
func OffLimit(cluster *spec.Cluster) time.Duration {
	if hetznerdata.ChoosesSubnet(cluster) {
		return 0
	}
	return 15 * time.Second
}

// Unstick deals with a new server that stays off. It starts the server, in the file's subnet, or, if Hetzner
// lists it although its creation failed, gives it back. Such a one can never start.
func (c *Creator) Unstick(ctx context.Context, cluster *spec.Cluster, networkID int64, n *hkctlv1.NodeRecord) (givenBack bool, err error) {
	if givenBack, err = c.GiveBackIfFailed(ctx, n); givenBack || err != nil {
		return givenBack, err
	}
	if hetznerdata.ChoosesSubnet(cluster) {
		if err := joinSubnet(ctx, c.client, cluster, networkID, n.GetServer().GetId()); err != nil {
			return false, err
		}
	}
	return false, PowerOn(ctx, c.client, n.GetServer().GetId())
}

// GiveBackIfFailed deletes a new server whose creation failed.
func (c *Creator) GiveBackIfFailed(ctx context.Context, n *hkctlv1.NodeRecord) (givenBack bool, err error) {
	failed, err := c.client.FailedServerActions(ctx)
	if err != nil || failed[n.GetServer().GetId()].Command != "create_server" {
		return false, err
	}
	return true, DeleteServer(ctx, c.client, n, loss.Approve(loss.Server(n.GetServer().GetId()))) // It has never held anything.
}

// WhyFailed returns the action of a new server that failed, if Hetzner names one. Hetzner may
// find only after the create call that it has no room; the next orders then try that place last.
func (c *Creator) WhyFailed(ctx context.Context, server *hkctlv1.Server) (hetznerapi.ServerAction, error) {
	failed, err := c.client.FailedServerActions(ctx)
	action := failed[server.GetId()]
	if hetznerapi.IsSoldOut(action.Err) {
		c.stock.markSoldOut(spec.Placement{Type: server.GetType(), Location: server.GetLocation()})
	}
	return action, err
}
