package controller

import (
	"context"
	"sync"

	"github.com/hkctl/hkctl/controller/internal/adapter/clusterstate"
	"github.com/hkctl/hkctl/controller/internal/adapter/hetznerapi"
	"github.com/hkctl/hkctl/controller/internal/adapter/provision"
	"github.com/hkctl/hkctl/controller/internal/model/finding"
	"github.com/hkctl/hkctl/controller/internal/model/nodespec"
	"github.com/hkctl/hkctl/controller/internal/model/observed"
	"github.com/hkctl/hkctl/controller/internal/model/record"
	"github.com/hkctl/hkctl/controller/internal/model/redact"
	"github.com/hkctl/hkctl/controller/internal/model/spec"
	"github.com/hkctl/hkctl/controller/internal/workflow/addons"
	hkctlv1 "github.com/hkctl/hkctl/proto/hkctl/v1"
)

// runAddons feeds the add-on workflow from the record, and reports for it.
func runAddons(ctx context.Context, shared *clusterstate.Shared, version string, redactor *redact.Redactor, hetzner func() *hetznerapi.Client) {
	workflow := addons.New(addons.Options{
		Version: version,
		Redact:  redactor.Text,
		Event:   shared.Events.Add,
		Changed: shared.Observed.Wake,
		PoolUserData: func(r *hkctlv1.Record, pool string) (string, error) {
			view, err := record.NewView(r, shared.Store.View())
			if err != nil {
				return "", err
			}
			return nodespec.UserData(view, pool, r.GetPoolTokens()[pool])
		},
		Targets: func(ctx context.Context, addon spec.AddonName, serviceUID string) (addons.Targets, error) {
			view := shared.Store.View()
			targets, err := provision.IngressTargets(ctx, hetzner(), view.Spec, view.Record, addon, serviceUID)
			return addons.Targets(targets), err
		},
		BalancerID: func(ctx context.Context, serviceUID string) (int64, error) {
			balancers, err := provision.ServiceBalancers(ctx, hetzner(), serviceUID)
			if len(balancers) == 0 {
				return 0, err
			}
			return balancers[0].ID, nil
		},
		Claim: func(ctx context.Context, serviceUID string) error {
			view := shared.Store.View()
			if view.Spec.ServiceLB() {
				return nil
			}
			_, err := provision.ServiceTargets(ctx, hetzner(), view.Spec, view.Record, serviceUID)
			return err
		},
		TokenRejected: func() bool { return shared.Observed.Reported(finding.TokenRejected) },
	})
	var running sync.WaitGroup
	defer running.Wait()
	running.Go(func() { workflow.Run(ctx) })
	shared.Reconcile(ctx, observed.AddonsSource, func(w clusterstate.World) observed.Report {
		// A new pool gets its token in a moment.
		for _, pool := range w.Spec.AutoscaledPools() {
			if w.GetPoolTokens()[pool.Name] == "" {
				return observed.Report{Attempt: w.GetAttempt(), WaitingFor: []string{"the join token of the pool " + pool.Name}}
			}
		}
		workflow.Set(addons.Inputs{Record: w.Record, Spec: w.Spec, Cluster: w.Kubernetes.Cluster})
		status := workflow.Status()
		report := observed.Report{Attempt: status.Attempt, Findings: status.Findings, WaitingFor: status.WaitingFor, Addons: status.Addons}
		if !status.Ready && len(report.WaitingFor) == 0 {
			report.WaitingFor = []string{"the add-ons"}
		}
		return report
	})
}
