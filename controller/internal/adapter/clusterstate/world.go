package clusterstate

import (
	"time"

	"github.com/hkctl/hkctl/controller/internal/model/diagnose"
	"github.com/hkctl/hkctl/controller/internal/model/node"
	"github.com/hkctl/hkctl/controller/internal/model/nodespec"
	"github.com/hkctl/hkctl/controller/internal/model/observed"
	"github.com/hkctl/hkctl/controller/internal/model/record"
	hkctlv1 "github.com/hkctl/hkctl/proto/hkctl/v1"
)

// World is the record and the observations at one moment.
type World struct {
	*record.View
	observed.Snapshot
	*node.Roster
	Now time.Time
	// Self is the node that this controller runs on.
	Self string

	desired *nodespec.Cache
}

// NewWorld puts a world together. The view may be nil.
func NewWorld(view *record.View, seen observed.Snapshot, now time.Time, self string, desired *nodespec.Cache) World {
	w := World{View: view, Snapshot: seen, Now: now, Self: self, desired: desired}
	if view != nil {
		restartKey := func(n *hkctlv1.NodeRecord) string {
			return nodespec.RecordedRestartKey(view, n.GetRevision(), n.GetPool())
		}
		w.Roster = node.NewRoster(view.Record, view.Spec, view.SortedNodes(), restartKey, seen, now)
	}
	return w
}

// Desired returns a node's desired state, or nil if there is no such node.
func (w World) Desired(name string) *hkctlv1.DesiredState { return w.desired.Of(w.View, name) }

// HasApplied reports whether a node's agent last said that it runs its desired state.
func (w World) HasApplied(name string) bool {
	return w.Agents[name].Health.GetAppliedDigest() == w.Desired(name).GetDigest()
}

// Evidence returns the world as the rules of diagnosis take it.
func (w World) Evidence() *diagnose.Evidence {
	return &diagnose.Evidence{View: w.View, Snapshot: w.Snapshot, Roster: w.Roster, Now: w.Now, Desired: w.Desired}
}
