package controller

import (
	"context"
	"maps"
	"slices"
	"sync"

	"github.com/hkctl/hkctl/controller/internal/access"
	"github.com/hkctl/hkctl/controller/internal/backup"
	"github.com/hkctl/hkctl/controller/internal/core"
	"github.com/hkctl/hkctl/controller/internal/fleet"
	"github.com/hkctl/hkctl/controller/internal/live"
	"github.com/hkctl/hkctl/controller/internal/membership"
	"github.com/hkctl/hkctl/controller/internal/record"
	"github.com/hkctl/hkctl/controller/internal/recovery"
	"github.com/hkctl/hkctl/controller/internal/rollout"
	"github.com/hkctl/hkctl/controller/internal/rotation"
)

// workflowSet is what only the active controller does, by the name of each one's report.
type workflowSet map[live.Source]func(context.Context)

func workflows(env *core.Env, servers *fleet.Fleet, recoveries *recovery.Manager) workflowSet {
	return workflowSet{
		fleet.Source:          servers.Run,
		membership.Source:     func(ctx context.Context) { membership.Run(ctx, env) },
		rollout.Source:        rollout.Engine{Env: env, Snapshot: recoveries.Backups.BeforeUpgrade}.Run,
		backup.Source:         recoveries.Backups.Run,
		recovery.Source:       recoveries.Tend,
		access.Source:         func(ctx context.Context) { access.Run(ctx, env) },
		rotation.Source:       func(ctx context.Context) { rotation.Run(ctx, env) },
		fleet.BalancersSource: servers.WatchBalancers,
		addonsSource:          func(ctx context.Context) { runAddons(ctx, env) },
	}
}

func (set workflowSet) sources() []live.Source { return slices.Collect(maps.Keys(set)) }

// mode is what a cluster is going through.
type mode struct{ destroying, recovering bool }

func modeOf(view *record.View) mode { return mode{view.GetDestroying(), view.Recovering()} }

// run runs them all until the context ends. A recovery runs in their place, and nothing runs while the cluster is being destroyed.
func (set workflowSet) run(ctx context.Context, env *core.Env, recoveries *recovery.Manager) {
	for ctx.Err() == nil {
		current := modeOf(env.Store.View())
		working, stop := context.WithCancel(ctx)
		var running sync.WaitGroup
		switch {
		case current.destroying:
		case current.recovering:
			running.Go(func() { recoveries.Run(working) })
		default:
			for _, workflow := range set {
				running.Go(func() { workflow(working) })
			}
		}
		_ = env.Until(ctx, func(w core.World) (bool, error) { return modeOf(w.View) != current, nil }) // If the context has ended, so does the loop.
		stop()
		running.Wait()
	}
}
