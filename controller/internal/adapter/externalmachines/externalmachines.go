// Package externalmachines is the kind of machine that joins by invitation. It is the user's own, and no provider
// speaks for it: hkctl never orders, powers, resizes or cancels one, and reaches it only through its agent.
package externalmachines

import (
	"context"
	"fmt"
	"net/netip"

	"github.com/hkctl/hkctl/controller/internal/adapter/clusterstate"
	"github.com/hkctl/hkctl/controller/internal/model/node"
	hkctlv1 "github.com/hkctl/hkctl/proto/hkctl/v1"
)

// Machines are a cluster's external machines.
type Machines struct{ *clusterstate.Shared }

var _ node.Machines = Machines{}

func cannot(verb string, n *hkctlv1.NodeRecord) error {
	return fmt.Errorf("hkctl cannot %s %s, which is an external machine", verb, n.GetName())
}

// Attest goes by the addresses that the machine joined with.
func (Machines) Attest(n *hkctlv1.NodeRecord, source netip.Addr) bool {
	text := source.Unmap().String()
	return text == n.GetServer().GetPublicIpv4() || text == n.GetServer().GetPrivateIp()
}

// Observe has nobody to ask, so such a machine is never known to be off or gone.
func (Machines) Observe(context.Context) error { return nil }

// Upkeep is its owner's.
func (Machines) Upkeep() (chores []node.Chore, unfinished bool) { return nil, false }

// WhyFailed has nobody to ask.
func (Machines) WhyFailed(context.Context, *hkctlv1.NodeRecord) ([]string, error) { return nil, nil }

// Order fails.
func (Machines) Order(_ context.Context, n *hkctlv1.NodeRecord, _ string) error {
	return cannot("order", n)
}

// Withdraw fails.
func (Machines) Withdraw(_ context.Context, n *hkctlv1.NodeRecord) error {
	return cannot("cancel", n)
}

// Fence fails.
func (Machines) Fence(_ context.Context, n *hkctlv1.NodeRecord) (exists bool, err error) {
	return true, cannot("power off", n)
}

// Unfence fails.
func (Machines) Unfence(_ context.Context, n *hkctlv1.NodeRecord) error { return cannot("power on", n) }

// Start fails.
func (m Machines) Start(ctx context.Context, n *hkctlv1.NodeRecord) error { return m.Unfence(ctx, n) }

// Resize fails.
func (Machines) Resize(_ context.Context, n *hkctlv1.NodeRecord, _ []string) error {
	return cannot("resize", n)
}
