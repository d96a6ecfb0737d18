package controller

import (
	"context"
	"maps"
	"slices"
	"sync"

	"github.com/hkctl/hkctl/controller/internal/core"
	"github.com/hkctl/hkctl/controller/internal/fleet"
	"github.com/hkctl/hkctl/controller/internal/live"
	"github.com/hkctl/hkctl/controller/internal/membership"
	"github.com/hkctl/hkctl/controller/internal/rollout"
)

// workflowSet is what only the active controller does, by the name of each one's report.
type workflowSet map[live.Source]func(context.Context)

func workflows(env *core.Env, servers *fleet.Fleet) workflowSet {
	return workflowSet{
		fleet.Source:          servers.Run,
		membership.Source:     func(ctx context.Context) { membership.Run(ctx, env) },
		rollout.Source:        rollout.Engine{Env: env}.Run,
		fleet.BalancersSource: servers.WatchBalancers,
		addonsSource:          func(ctx context.Context) { runAddons(ctx, env) },
	}
}

func (set workflowSet) sources() []live.Source { return slices.Collect(maps.Keys(set)) }

// run runs them all until the context ends, except while the cluster is being destroyed.
func (set workflowSet) run(ctx context.Context, env *core.Env) {
	until := func(destroying bool) error {
		return env.Until(ctx, func(w core.World) (bool, error) { return w.GetDestroying() == destroying, nil })
	}
	for until(false) == nil {
		working, stop := context.WithCancel(ctx)
		var running sync.WaitGroup
		for _, workflow := range set {
			running.Go(func() { workflow(working) })
		}
		_ = until(true) // If the context has ended, so does the loop.
		stop()
		running.Wait()
	}
}
