package agent

import (
	"context"
	"log/slog"
	"sync"

	"github.com/hkctl/hkctl/agent/internal/calls"
	"github.com/hkctl/hkctl/agent/internal/converge"
	"github.com/hkctl/hkctl/agent/internal/install"
	"github.com/hkctl/hkctl/agent/internal/link"
	"github.com/hkctl/hkctl/agent/internal/observe"
	"github.com/hkctl/hkctl/agent/internal/state"
	"github.com/hkctl/hkctl/agent/internal/status"
)

// Run is the agent. No fault of the machine or the controller ends it: it
// returns nil when ctx ends or the machine has left its cluster, or ErrUpdated.
func Run(ctx context.Context, options Options) error {
	log, alive := options.Log, options.Alive
	if log == nil {
		log = slog.New(slog.DiscardHandler)
	}
	if alive == nil {
		alive = func() {}
	}
	store := state.Open(options.StateDir)
	collector := status.NewCollector(options.Version, options.Host.OS, store, log)
	observer := observe.New(options.Host, store, collector)
	connection := &link.Link{Host: options.Host, Store: store, Status: collector, Log: log, Dial: options.Dial}
	server := calls.Server{Host: options.Host, Log: log, Download: connection.Download, ExecAllowed: func() bool { return store.Desired().GetExecAllowed() }}
	connection.Jobs = []link.Job{{Name: "calls", Run: server.Serve}, {Name: "journal", Run: server.PushJournal}, relayJob(store, options.Dial)}
	machine := install.Running(options.Host)
	config := converge.Config{
		Host: options.Host, Store: store, Status: collector, Log: log, Version: options.Version,
		HTTP: options.HTTP, Download: connection.Download, Controllers: connection, DenialOf: observer.DenialOf, Alive: alive, MayLeave: machine.Invited,
	}
	engine := converge.New(ctx, config)
	connection.OnJoin, connection.OnDesired = engine.Joined, engine.Answered

	ctx, cancel := context.WithCancel(ctx)
	var loops sync.WaitGroup
	defer loops.Wait()
	defer cancel()
	loops.Go(func() { observer.Run(ctx) })
	loops.Go(func() { connection.Run(ctx) })
	if !machine.Leaving() && engine.Run(ctx) {
		return ErrUpdated
	}
	if ctx.Err() == nil {
		loops.Go(func() { keepAlive(ctx, alive) })
		departure{config, machine}.lead(ctx, connection)
	}
	return nil
}
