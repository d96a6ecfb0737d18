package controller

import (
	"context"
	"sync"

	"github.com/hkctl/hkctl/controller/internal/adapter/clusterstate"
	"github.com/hkctl/hkctl/controller/internal/model/observed"
	"github.com/hkctl/hkctl/controller/internal/model/record"
)

// workflows is what only the active controller does.
type workflows struct {
	*clusterstate.Shared
	// usual are by the name of each one's report. A recovery runs in their place.
	usual    map[observed.Source]func(context.Context)
	recovery func(context.Context)
	// running is held, as a semaphore, from reading the mode until all its work has returned.
	running chan struct{}
}

// mode is what a cluster is going through.
type mode struct{ destroying, recovering bool }

func modeOf(view *record.View) mode { return mode{view.GetDestroying(), view.Recovering()} }

// run runs them all until the context ends. Nothing runs while the cluster is being destroyed.
func (f workflows) run(ctx context.Context) {
	for ctx.Err() == nil {
		f.running <- struct{}{}
		current := modeOf(f.Store.View())
		working, stop := context.WithCancel(ctx)
		var started sync.WaitGroup
		started.Go(func() {
			defer func() { <-f.running }()
			f.runIn(working, current)
		})
		_ = f.Until(ctx, func(w clusterstate.World) (bool, error) { return modeOf(w.View) != current, nil }) // If the context has ended, so does the loop.
		stop()
		started.Wait()
	}
}

func (f workflows) runIn(ctx context.Context, current mode) {
	switch {
	case current.destroying:
	case current.recovering:
		f.recovery(ctx)
	default:
		var all sync.WaitGroup
		for _, workflow := range f.usual {
			all.Go(func() { workflow(ctx) })
		}
		all.Wait()
	}
}

// awaitStopped returns at a moment when no workflow runs.
func (f workflows) awaitStopped(ctx context.Context) error {
	select {
	case f.running <- struct{}{}:
		<-f.running
		return nil
	case <-ctx.Done():
		return context.Cause(ctx)
	}
}
