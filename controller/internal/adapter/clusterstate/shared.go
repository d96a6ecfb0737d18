// Package clusterstate is where a controller's loops meet: the record, the observations and the events.
package clusterstate

import (
	"context"
	"log/slog"
	"sync/atomic"
	"time"

	"github.com/hkctl/hkctl/controller/internal/adapter/history"
	"github.com/hkctl/hkctl/controller/internal/adapter/store"
	"github.com/hkctl/hkctl/controller/internal/base/sleep"
	"github.com/hkctl/hkctl/controller/internal/model/nodespec"
	"github.com/hkctl/hkctl/controller/internal/model/observed"
	hkctlv1 "github.com/hkctl/hkctl/proto/hkctl/v1"
)

const (
	// Tick is the longest that a loop sleeps, so that it notices deadlines.
	Tick = time.Second
	// A loop rests after each pass, and longer in a large cluster, so that a burst of changes costs one pass.
	minRest     = 20 * time.Millisecond
	restPerNode = 250 * time.Microsecond
)

// Shared is one controller's knowledge of its cluster. It reaches nothing outside the controller.
type Shared struct {
	Store    *store.Store
	Observed *observed.State
	Events   *history.Events
	Log      *slog.Logger

	self    atomic.Pointer[string]
	desired nodespec.Cache
}

// Self returns the name of the node that this controller runs on, or "" before it is known.
func (s *Shared) Self() string {
	if name := s.self.Load(); name != nil {
		return *name
	}
	return ""
}

// SetSelf records the name of this controller's node.
func (s *Shared) SetSelf(name string) { s.self.Store(&name) }

// Desired returns a node's present desired state, or nil if there is no such node.
func (s *Shared) Desired(name string) *hkctlv1.DesiredState {
	return s.desired.Of(s.Store.View(), name)
}

// World returns the present one. Its View is nil before the controller has a record.
func (s *Shared) World() World {
	return NewWorld(s.Store.View(), s.Observed.Snapshot(), time.Now(), s.Self(), &s.desired)
}

// Loop runs a pass at once, after every change, and every Tick, until the context ends.
func (s *Shared) Loop(ctx context.Context, pass func(World)) {
	_ = s.Until(ctx, func(w World) (bool, error) { // It fails only with the context.
		pass(w)
		return false, nil
	})
}

// Reconcile is Loop for a workflow. It publishes each pass's report, and withdraws the last.
func (s *Shared) Reconcile(ctx context.Context, source observed.Source, pass func(World) observed.Report) {
	defer s.Observed.Withdraw(source)
	s.Loop(ctx, func(w World) { s.Observed.Report(source, pass(w)) })
}

// Until is Loop for a condition. It returns once that holds or fails, or the context ends.
func (s *Shared) Until(ctx context.Context, condition func(World) (bool, error)) error {
	tick := time.NewTicker(Tick)
	defer tick.Stop()
	for ctx.Err() == nil {
		stored, seen := s.Store.Changed(), s.Observed.Changed()
		rest := minRest
		if world := s.World(); world.View != nil {
			if done, err := condition(world); done || err != nil {
				return err
			}
			rest += time.Duration(len(world.GetNodes())) * restPerNode
		}
		sleep.For(ctx, rest)
		select {
		case <-stored:
		case <-seen:
		case <-tick.C:
		case <-ctx.Done():
		}
	}
	return context.Cause(ctx)
}
