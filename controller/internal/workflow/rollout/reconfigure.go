package rollout

import (
	"context"
	"fmt"

	"golang.org/x/mod/semver"

	"github.com/hkctl/hkctl/controller/internal/model/node"
	"github.com/hkctl/hkctl/controller/internal/model/nodespec"
	"github.com/hkctl/hkctl/controller/internal/model/taskqueue"
	hkctlv1 "github.com/hkctl/hkctl/proto/hkctl/v1"
)

func (w work) backUpBeforeUpgrade(ctx context.Context) error {
	world := w.World()
	from, _ := world.Revision(w.task.GetFromRevision())
	to, _ := world.Revision(w.task.GetToRevision())
	if !node.IsControlPlane(world.Node(w.name)) || from.GetK3S().GetVersion() == to.GetK3S().GetVersion() ||
		world.GetRollout().GetSnapshotRevision() == to.GetNumber() || !world.Agents[w.name].K3sActive() {
		return nil
	}
	w.say(w.name, "backing up before the upgrade")
	if err := w.BackUp(ctx); err != nil {
		return err
	}
	return w.Store.Update(ctx, func(r *hkctlv1.Record) error { taskqueue.NoteUpgradeBackup(r, to.GetNumber()); return nil })
}

func (w work) moveToNewRevision(ctx context.Context) error { return w.pin(ctx, w.task.GetToRevision()) }

func (w work) moveToOldRevision(ctx context.Context) error {
	world := w.World()
	n := world.Node(w.name)
	from, fromSpec := world.Revision(w.task.GetFromRevision())
	to, _ := world.Revision(w.task.GetToRevision())
	if node.IsControlPlane(n) && semver.MajorMinor(from.GetK3S().GetVersion()) != semver.MajorMinor(to.GetK3S().GetVersion()) &&
		world.Agents[w.name].K3s().GetRestartKey() != nodespec.RestartKey(from, fromSpec, n.GetPool()) {
		return fmt.Errorf("%w: a server that has run a newer minor release needs `hkctl restore` of the backup taken before the upgrade", errNoWayBack)
	}
	return w.pin(ctx, w.task.GetFromRevision())
}

func (w work) pin(ctx context.Context, revision uint64) error {
	return w.Store.UpdateNode(ctx, w.name, func(n *hkctlv1.NodeRecord) { node.Pin(n, revision) })
}
