package controller

import (
	"context"
	"sync"

	"github.com/hkctl/hkctl/controller/internal/adapter/core"
	"github.com/hkctl/hkctl/controller/internal/adapter/provision"
	"github.com/hkctl/hkctl/controller/internal/model/finding"
	"github.com/hkctl/hkctl/controller/internal/model/observed"
	"github.com/hkctl/hkctl/controller/internal/model/record"
	"github.com/hkctl/hkctl/controller/internal/model/spec"
	"github.com/hkctl/hkctl/controller/internal/server/overview"
	"github.com/hkctl/hkctl/controller/internal/workflow/addons"
	"github.com/hkctl/hkctl/controller/internal/workflow/machines"
	hkctlv1 "github.com/hkctl/hkctl/proto/hkctl/v1"
)

const addonsSource = overview.AddonsSource

// runAddons feeds the add-on workflow from the record, and reports for it.
func runAddons(ctx context.Context, env *core.Env) {
	defer env.Live.Withdraw(addonsSource)
	workflow := addons.New(addons.Options{
		Version: env.Version,
		Event:   env.Events.Add,
		Changed: env.Live.Wake,
		PoolUserData: func(r *hkctlv1.Record, pool string) (string, error) {
			view, err := record.NewView(r, env.Store.View())
			if err != nil {
				return "", err
			}
			return machines.UserData(view, pool, r.GetPoolTokens()[pool])
		},
		Targets: func(ctx context.Context, addon spec.AddonName, serviceUID string) (addons.Targets, error) {
			view := env.Store.View()
			targets, err := provision.IngressTargets(ctx, env.Cloud(), view.Spec, view.Record, addon, serviceUID)
			return addons.Targets(targets), err
		},
		TokenRejected: func() bool { return env.Live.Reported(finding.TokenRejected) },
	})
	var running sync.WaitGroup
	defer running.Wait()
	running.Go(func() { workflow.Run(ctx) })
	env.Loop(ctx, func(w core.World) {
		// The fleet gives a new pool its token in a moment.
		for _, pool := range w.Spec.AutoscaledPools() {
			if w.GetPoolTokens()[pool.Name] == "" {
				env.Live.Report(addonsSource, observed.Report{Attempt: w.GetAttempt(), WaitingFor: []string{"the join token of the pool " + pool.Name}})
				return
			}
		}
		workflow.Set(addons.Inputs{Record: w.Record, Spec: w.Spec, Cluster: w.Kubernetes.Cluster})
		status := workflow.Status()
		report := observed.Report{Attempt: status.Attempt, Findings: status.Findings, WaitingFor: status.WaitingFor, Addons: status.Addons}
		if !status.Ready && len(report.WaitingFor) == 0 {
			report.WaitingFor = []string{"the add-ons"}
		}
		env.Live.Report(addonsSource, report)
	})
}
