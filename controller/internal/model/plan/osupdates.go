package plan

import (
	"slices"

	"github.com/hkctl/hkctl/controller/internal/model/record"
	"github.com/hkctl/hkctl/controller/internal/model/spec"
)

const kindDefault = "default"

// osUpdates says that unattended updates begin, on a cluster that was made before they were the default.
func (p *planner) osUpdates() {
	canRollBack := func(pool spec.Pool) bool { return !p.wanted.OSOf(pool).Stock() }
	if p.old != nil && !record.KnowsOSUpdateDefault(p.view.Record) && p.wanted.Rollout.OSUpdates == spec.Unset && slices.ContainsFunc(p.wanted.Pools(), canRollBack) {
		p.add(live, kindDefault, "rollout.os_updates", "nodes that can roll back and have a second are now updated and rebooted unattended; set it to false to stop that")
	}
}
