package pools

import (
	"context"
	"strings"

	"github.com/hkctl/hkctl/controller/internal/adapter/clusterstate"
	"github.com/hkctl/hkctl/controller/internal/model/node"
)

// asideJobPrefix starts the names of the chores that may overlap with other work on their machine.
const asideJobPrefix = "aside/"

// finishMachines does what orders leave undone, and deals with machines that never came up.
func (r *reconciler) finishMachines(w clusterstate.World) (waits []string) {
	for _, n := range w.SortedNodes() {
		if node.PhaseOf(n) == node.Lost && !node.HasEnrolled(n) {
			r.forgetFailedServer(n)
		}
	}
	chores, unfinished := r.Machines.Upkeep()
	for _, chore := range chores {
		job := serverJob(chore.Node)
		if chore.Aside {
			job = asideJobPrefix + chore.Node.GetName()
		}
		done := r.jobs.Once(job, chore.Version, func(ctx context.Context) error { return chore.Do(ctx, chore.Node) })
		unfinished = unfinished || chore.Awaited && !done
	}
	if unfinished {
		waits = append(waits, "volumes, addresses and labels of servers at Hetzner")
	}
	view := r.Store.View() // The chores may be of a newer record than the pass.
	r.jobs.Keep(func(job string) bool {
		if name, aside := strings.CutPrefix(job, asideJobPrefix); aside {
			return node.HasMachine(view.Node(name))
		}
		name, ofServer := strings.CutPrefix(job, serverJobPrefix)
		return !ofServer || view.Node(name) != nil
	})
	return waits
}
