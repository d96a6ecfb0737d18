package controller

import (
	"context"
	"maps"
	"slices"

	"github.com/hkctl/hkctl/controller/internal/adapter/apipath"
	"github.com/hkctl/hkctl/controller/internal/adapter/blobs"
	"github.com/hkctl/hkctl/controller/internal/adapter/cloudservers"
	"github.com/hkctl/hkctl/controller/internal/adapter/clusterstate"
	"github.com/hkctl/hkctl/controller/internal/adapter/externalmachines"
	"github.com/hkctl/hkctl/controller/internal/adapter/history"
	"github.com/hkctl/hkctl/controller/internal/adapter/hostfs"
	"github.com/hkctl/hkctl/controller/internal/adapter/machines"
	"github.com/hkctl/hkctl/controller/internal/adapter/peers"
	"github.com/hkctl/hkctl/controller/internal/adapter/provision"
	"github.com/hkctl/hkctl/controller/internal/model/loss"
	"github.com/hkctl/hkctl/controller/internal/model/observed"
	"github.com/hkctl/hkctl/controller/internal/model/record"
	"github.com/hkctl/hkctl/controller/internal/model/redact"
	"github.com/hkctl/hkctl/controller/internal/server/api"
	"github.com/hkctl/hkctl/controller/internal/server/change"
	"github.com/hkctl/hkctl/controller/internal/server/kubewatch"
	"github.com/hkctl/hkctl/controller/internal/server/leader"
	"github.com/hkctl/hkctl/controller/internal/server/metrics"
	"github.com/hkctl/hkctl/controller/internal/server/overview"
	"github.com/hkctl/hkctl/controller/internal/workflow/access"
	"github.com/hkctl/hkctl/controller/internal/workflow/alerts"
	"github.com/hkctl/hkctl/controller/internal/workflow/backup"
	"github.com/hkctl/hkctl/controller/internal/workflow/egress"
	"github.com/hkctl/hkctl/controller/internal/workflow/membership"
	"github.com/hkctl/hkctl/controller/internal/workflow/pools"
	"github.com/hkctl/hkctl/controller/internal/workflow/recovery"
	"github.com/hkctl/hkctl/controller/internal/workflow/rollout"
	"github.com/hkctl/hkctl/controller/internal/workflow/rotation"
)

// assemble hands each part of a controller what it uses. It returns the API, and the loops that every controller runs.
func assemble(options Options, shared *clusterstate.Shared, redactor *redact.Redactor) (api.Server, []func(context.Context)) {
	files, held, journals := hostfs.Files{Root: options.Root}, blobs.In(options.StateDir), history.NewJournals(options.StateDir)
	paths := apipath.New(shared, apipath.Options{Transport: options.Transport, Dial: options.Dial, TransportOver: options.TransportOver})
	others, cloud := peers.New(shared, options.Dial), cloudservers.New(shared, paths)
	external := externalmachines.Machines{Shared: shared}
	fleet := machines.Join(cloud, external)

	election := leader.Election{Shared: shared, Peers: others, Blobs: held, Files: files}
	backups := backup.New(shared, backup.Options{Files: files, Blobs: held, Peers: others, Transport: options.Transport})
	recoveries := &recovery.Manager{
		Shared: shared, Machines: fleet, Cloud: cloud, Backups: backups, Peers: others, Files: files, Blobs: held, RecordIsShared: election.RecordIsShared,
		SweepAccounts: func(ctx context.Context) error { return access.Sweep(ctx, shared) },
	}
	servers := pools.Workflow{Shared: shared, Machines: fleet, GiveBack: cloud.GiveBack, Hetzner: cloud.Client, ObserveBalancers: cloud.ObserveBalancers}
	planner := change.Planner{Shared: shared, Machines: fleet, Hetzner: cloud.Client, Servers: cloud.All, Version: options.Version}
	engine := rollout.Engine{
		Shared: shared, Machines: fleet, Transport: options.Transport, Answers: others.Answers, BackUp: backups.BeforeUpgrade, PlanRemoval: planner.PlanRemoval,
		CheckStock: cloud.CheckStock,
		Prune: func(ctx context.Context, view *record.View) error {
			return provision.Prune(ctx, cloud.Client(), view.Spec, view.GetClusterId(), loss.ApprovedIn(view.Record))
		},
	}
	work := workflows{Shared: shared, recovery: recoveries.Run, running: make(chan struct{}, 1), usual: map[observed.Source]func(context.Context){
		pools.Source:          servers.Run,
		pools.BalancersSource: servers.WatchBalancers,
		pools.KeptSource:      servers.WatchKept,
		membership.Source:     func(ctx context.Context) { membership.Run(ctx, shared, files) },
		egress.Source:         egress.Workflow{Shared: shared, Machines: fleet, Hetzner: cloud.Client, Reach: paths.Health}.Run,
		rollout.Source:        engine.Run,
		backup.Source:         backups.Run,
		recovery.Source:       recoveries.AwaitLatecomers,
		access.Source:         func(ctx context.Context) { access.Run(ctx, shared) },
		rotation.Source:       rotation.Workflow{Shared: shared, BackUp: backups.AfterRotation}.Run,
		observed.AddonsSource: func(ctx context.Context) { runAddons(ctx, shared, options.Version, redactor, cloud.Client) },
	}}
	builder := overview.New(shared, overview.Options{Version: options.Version, Redactor: redactor, Hetzner: cloud.Client, Workflows: slices.Collect(maps.Keys(work.usual))})
	// It comes after the builder's list of workflows, so that no apply waits for it.
	alerting := alerts.Workflow{Shared: shared, Transport: options.Transport, Version: options.Version, Redactor: redactor, Status: builder.Whole, Pending: rollout.Pending}
	work.usual[alerts.Source] = alerting.Run

	server := api.Server{
		Shared: shared, Version: options.Version, Certificate: others.Certificate, Files: files, Blobs: held, Journals: journals, Redactor: redactor,
		Paths: paths, Machines: fleet, Cloud: cloud, External: external, Planner: planner, Overview: builder, Backups: backups, Recovery: recoveries, AwaitWorkflowsStopped: work.awaitStopped,
		Connect: others.Connect, Dial: options.Dial, Transport: options.Transport,
	}
	return server, []func(context.Context){
		paths.Watch,
		cloud.Watch,
		builder.Run,
		backups.Mirror,
		alerting.WatchLeader,
		metrics.Server{Shared: shared, Listen: options.Listen, Status: builder.Latest, Hetzner: cloud.Client}.Run,
		func(ctx context.Context) { kubewatch.Run(ctx, shared, files, options.Kube) },
		func(ctx context.Context) { election.Run(ctx, work.run) },
		func(ctx context.Context) { tidy(ctx, shared, journals, held) },
	}
}
