package client

import (
	"context"
	"maps"
	"slices"

	"google.golang.org/grpc/codes"
	"google.golang.org/grpc/metadata"
	"google.golang.org/grpc/status"

	"github.com/hkctl/hkctl/controller/internal/model/finding"
	hkctlv1 "github.com/hkctl/hkctl/proto/hkctl/v1"
	"github.com/hkctl/hkctl/proto/identity"
)

// redials is how often one address is dialled in search of one controller. A load balancer gives each
// connection to the next control plane, and other callers take their turns in between.
const redials = 20

func forActive(ctx context.Context) context.Context {
	return metadata.AppendToOutgoingContext(ctx, identity.ForActiveHeader, "true")
}

func (c *controller) askInfo(ctx context.Context) (*hkctlv1.InfoResponse, error) {
	ctx, cancel := context.WithTimeout(ctx, probeTimeout)
	defer cancel()
	return hkctlv1.NewClusterServiceClient(c.conn).Info(ctx, &hkctlv1.InfoRequest{})
}

// pastStandby makes the best of a search that found only a standby, which forwards calls if it can.
func (c *Client) pastStandby(ctx context.Context, standby *controller) (*controller, error) {
	info, err := standby.askInfo(forActive(ctx))
	switch {
	case status.Code(err) == codes.Unauthenticated:
		standby.conn.Close()
		return nil, err
	case info.GetForwardedBy() != "":
		standby.info = info
	case len(standby.info.GetControllerAddresses()) == 1:
		// Nothing is forwarded until an update from a release without forwarding has reached the active controller.
		if active := c.redial(ctx, standby.address, (*hkctlv1.InfoResponse).GetActive); active != nil {
			standby.conn.Close()
			return active, nil
		}
	}
	return standby, nil
}

// probeBalancer tries again after a quick failure. A load balancer also deals out a
// new controller that has no record yet, and one that has only just stopped.
func (c *Client) probeBalancer(ctx context.Context, address string) outcome {
	const tries = 4
	result := c.probe(ctx, address)
	for try := 1; try < tries && status.Code(result.err) == codes.Unavailable && ctx.Err() == nil; try++ {
		if again := c.probe(ctx, address); ctx.Err() == nil || again.found != nil {
			result = again
		}
	}
	return result
}

// busiestBehind looks behind a load balancer for the controller that most agents have turned to, while none is active.
func (c *Client) busiestBehind(ctx context.Context, best *controller) *controller {
	ctx, cancel := context.WithTimeout(ctx, activeGrace)
	defer cancel()
	for tries := 0; tries < redials/2 && !best.info.GetActive(); tries++ {
		if other := c.probe(ctx, best.address).found; other != nil {
			if other.betterThan(best) {
				best, other = other, best
			}
			other.conn.Close()
		}
	}
	return best
}

// redial dials an address until the wanted controller answers there. It returns nil if none does.
func (c *Client) redial(ctx context.Context, address string, wanted func(*hkctlv1.InfoResponse) bool) *controller {
	ctx, cancel := context.WithTimeout(ctx, probeTimeout)
	defer cancel()
	for range redials {
		found := c.probe(ctx, address).found
		if found == nil {
			continue
		}
		if wanted(found.info) {
			return found
		}
		found.conn.Close()
	}
	return nil
}

// ConnectTo makes the controller on a node the one that is called, until it is lost.
func (c *Client) ConnectTo(ctx context.Context, node string) error {
	current, err := c.connect(ctx)
	if err != nil {
		return err
	}
	answering := map[string]bool{}
	isWanted := func(info *hkctlv1.InfoResponse) bool {
		answering[info.GetNode()] = true
		return info.GetNode() == node && info.GetForwardedBy() == ""
	}
	// It is asked again, since a connection that was idle may have been made anew, to another control plane.
	if info, err := current.askInfo(ctx); err == nil && isWanted(info) && !current.forwards() {
		return nil
	}
	for _, address := range current.info.GetControllerAddresses() {
		if found := c.redial(ctx, address, isWanted); found != nil {
			c.Close()
			c.mu.Lock()
			c.current = found
			c.lend(found)
			c.mu.Unlock()
			return nil
		}
	}
	f := finding.RecoveryRefused.Newf("no controller answers on %q", node)
	f.Evidence, f.Fix = slices.Sorted(maps.Keys(answering)), "Choose one of the control planes above, whose controllers answer."
	return finding.Refusal(f)
}
