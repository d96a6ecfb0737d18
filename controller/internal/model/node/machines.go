package node

import (
	"context"
	"net/netip"

	"github.com/hkctl/hkctl/controller/internal/model/loss"
	hkctlv1 "github.com/hkctl/hkctl/proto/hkctl/v1"
)

// Machines is all that differs between kinds of machine. Each call can be repeated.
type Machines interface {
	// Order asks for the machine of a node that has none, and records it. The machine enrols with the token.
	Order(ctx context.Context, n *hkctlv1.NodeRecord, token string) error
	// Observe returns once the record and the observations reflect a look at the machines that began after the call.
	Observe(ctx context.Context) error
	// Attest reports whether a connection from an address comes from the node's machine.
	Attest(n *hkctlv1.NodeRecord, source netip.Addr) bool
	// Fence returns once the node's machine runs nothing, and reports whether it still exists. Unfence starts it again.
	Fence(ctx context.Context, n *hkctlv1.NodeRecord) (exists bool, err error)
	Unfence(ctx context.Context, n *hkctlv1.NodeRecord) error
	// Resize restarts the node's machine as the first of the types that is in stock, unless it is one of
	// them. It starts the machine again even if that fails.
	Resize(ctx context.Context, n *hkctlv1.NodeRecord, types []string) error
	// Release gives up the node's machine, and returns once the record has it as gone.
	Release(ctx context.Context, n *hkctlv1.NodeRecord, approval loss.Approval) error
	// Withdraw forgets a node whose order is no longer wanted, unless that made its machine after all.
	Withdraw(ctx context.Context, n *hkctlv1.NodeRecord) error
	// Start starts a machine that a look found off.
	Start(ctx context.Context, n *hkctlv1.NodeRecord) error
	// WhyFailed returns the provider's reason for a machine that never came up, if it gives one.
	WhyFailed(ctx context.Context, n *hkctlv1.NodeRecord) (evidence []string, err error)
	// Upkeep returns what is due on the machines, and whether one lacks something that no chore gives it yet.
	Upkeep() (chores []Chore, unfinished bool)
}

// Chore is work on a machine that its order could not do. It is done once for each version.
type Chore struct {
	Node    *hkctlv1.NodeRecord
	Version string
	Do      func(context.Context, *hkctlv1.NodeRecord) error
	// Awaited is set if the machine is unfinished until this is done.
	Awaited bool
	// Aside is set if it may run beside other work on the machine.
	Aside bool
}
