package controller

import (
	"context"
	"maps"
	"slices"
	"sync"

	"github.com/hkctl/hkctl/controller/internal/adapter/core"
	"github.com/hkctl/hkctl/controller/internal/model/observed"
	"github.com/hkctl/hkctl/controller/internal/model/record"
	"github.com/hkctl/hkctl/controller/internal/workflow/access"
	"github.com/hkctl/hkctl/controller/internal/workflow/backup"
	"github.com/hkctl/hkctl/controller/internal/workflow/machines"
	"github.com/hkctl/hkctl/controller/internal/workflow/membership"
	"github.com/hkctl/hkctl/controller/internal/workflow/recovery"
	"github.com/hkctl/hkctl/controller/internal/workflow/rollout"
	"github.com/hkctl/hkctl/controller/internal/workflow/rotation"
)

// workflowSet is what only the active controller does, by the name of each one's report.
type workflowSet map[observed.Source]func(context.Context)

func workflows(env *core.Env, servers *machines.Fleet, recoveries *recovery.Manager) workflowSet {
	return workflowSet{
		machines.Source:          servers.Run,
		membership.Source:        func(ctx context.Context) { membership.Run(ctx, env) },
		rollout.Source:           rollout.Engine{Env: env, Snapshot: recoveries.Backups.BeforeUpgrade}.Run,
		backup.Source:            recoveries.Backups.Run,
		recovery.Source:          recoveries.Tend,
		access.Source:            func(ctx context.Context) { access.Run(ctx, env) },
		rotation.Source:          func(ctx context.Context) { rotation.Run(ctx, env) },
		machines.BalancersSource: servers.WatchBalancers,
		addonsSource:             func(ctx context.Context) { runAddons(ctx, env) },
	}
}

func (set workflowSet) sources() []observed.Source { return slices.Collect(maps.Keys(set)) }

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
