package core

import (
	"context"
	"time"

	"github.com/hkctl/hkctl/controller/internal/base/sleep"
	"github.com/hkctl/hkctl/controller/internal/model/diagnose"
	"github.com/hkctl/hkctl/controller/internal/model/observed"
	"github.com/hkctl/hkctl/controller/internal/model/record"
	hkctlv1 "github.com/hkctl/hkctl/proto/hkctl/v1"
)

const (
	// Tick is the longest that a loop sleeps, so that it notices deadlines.
	Tick = time.Second
	// A loop rests after each pass, and longer in a large cluster, so that a burst of changes costs one pass.
	minRest     = 20 * time.Millisecond
	restPerNode = 250 * time.Microsecond
)

// World is the record and the observations at one moment.
type World struct {
	*record.View
	observed.Snapshot
	Now time.Time
}

// World returns the present one. Its View is nil before the controller has a record.
func (e *Env) World() World {
	return World{View: e.Store.View(), Snapshot: e.Live.Snapshot(), Now: time.Now()}
}

// Loop runs a pass at once, after every change, and every Tick, until the context ends.
func (e *Env) Loop(ctx context.Context, pass func(World)) {
	_ = e.Until(ctx, func(w World) (bool, error) { // It fails only with the context.
		pass(w)
		return false, nil
	})
}

// Until is Loop for a condition. It returns once that holds or fails, or the context ends.
func (e *Env) Until(ctx context.Context, condition func(World) (bool, error)) error {
	tick := time.NewTicker(Tick)
	defer tick.Stop()
	for ctx.Err() == nil {
		stored, observed := e.Store.Changed(), e.Live.Changed()
		rest := minRest
		if world := e.World(); world.View != nil {
			if done, err := condition(world); done || err != nil {
				return err
			}
			rest += time.Duration(len(world.GetNodes())) * restPerNode
		}
		sleep.For(ctx, rest)
		select {
		case <-stored:
		case <-observed:
		case <-tick.C:
		case <-ctx.Done():
		}
	}
	return context.Cause(ctx)
}

// Evidence returns a world as the rules of diagnosis take it.
func (e *Env) Evidence(w World) *diagnose.Evidence {
	desired := func(name string) *hkctlv1.DesiredState { return e.Desired.Of(w.View, name) }
	return &diagnose.Evidence{View: w.View, Snapshot: w.Snapshot, Now: w.Now, Desired: desired}
}
