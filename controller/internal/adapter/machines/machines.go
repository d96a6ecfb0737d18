// Package machines hands each call about a node's machine to its kind, so that no workflow needs to know which that is.
package machines

import (
	"context"
	"net/netip"

	"github.com/hkctl/hkctl/controller/internal/model/loss"
	"github.com/hkctl/hkctl/controller/internal/model/node"
	hkctlv1 "github.com/hkctl/hkctl/proto/hkctl/v1"
)

// Join returns both kinds as one.
func Join(cloud, external node.Machines) node.Machines { return kinds{cloud, external} }

type kinds struct{ cloud, external node.Machines }

func (k kinds) of(n *hkctlv1.NodeRecord) node.Machines {
	if node.IsExternal(n) {
		return k.external
	}
	return k.cloud
}

func (k kinds) Observe(ctx context.Context) error {
	if err := k.cloud.Observe(ctx); err != nil {
		return err
	}
	return k.external.Observe(ctx)
}

func (k kinds) Upkeep() (chores []node.Chore, unfinished bool) {
	for _, kind := range []node.Machines{k.cloud, k.external} {
		due, pending := kind.Upkeep()
		chores, unfinished = append(chores, due...), unfinished || pending
	}
	return chores, unfinished
}

func (k kinds) Order(ctx context.Context, n *hkctlv1.NodeRecord, token string) error {
	return k.of(n).Order(ctx, n, token)
}

func (k kinds) Withdraw(ctx context.Context, n *hkctlv1.NodeRecord) error {
	return k.of(n).Withdraw(ctx, n)
}

func (k kinds) Attest(n *hkctlv1.NodeRecord, source netip.Addr) bool {
	return k.of(n).Attest(n, source)
}

func (k kinds) Fence(ctx context.Context, n *hkctlv1.NodeRecord) (exists bool, err error) {
	return k.of(n).Fence(ctx, n)
}

func (k kinds) Unfence(ctx context.Context, n *hkctlv1.NodeRecord) error {
	return k.of(n).Unfence(ctx, n)
}

func (k kinds) Start(ctx context.Context, n *hkctlv1.NodeRecord) error {
	return k.of(n).Start(ctx, n)
}

func (k kinds) WhyFailed(ctx context.Context, n *hkctlv1.NodeRecord) (evidence []string, err error) {
	return k.of(n).WhyFailed(ctx, n)
}

func (k kinds) Resize(ctx context.Context, n *hkctlv1.NodeRecord, types []string) error {
	return k.of(n).Resize(ctx, n, types)
}

func (k kinds) Release(ctx context.Context, n *hkctlv1.NodeRecord, approval loss.Approval) error {
	return k.of(n).Release(ctx, n, approval)
}
