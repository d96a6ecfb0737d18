package cli

import (
	"context"
	"slices"

	"github.com/hkctl/hkctl/controller/internal/adapter/provision"
	"github.com/hkctl/hkctl/controller/internal/model/config"
	"github.com/hkctl/hkctl/controller/internal/model/finding"
	"github.com/hkctl/hkctl/controller/internal/model/plan"
	"github.com/hkctl/hkctl/controller/internal/model/spec"
	"github.com/hkctl/hkctl/controller/internal/operator/home"
	"github.com/hkctl/hkctl/controller/internal/operator/preflight"
	hkctlv1 "github.com/hkctl/hkctl/proto/hkctl/v1"
	"github.com/hkctl/hkctl/proto/version"
)

// proposal is a cluster file on its way to a plan. plan and apply share it, and none of its steps writes to Hetzner.
type proposal struct {
	cluster *spec.Cluster
	// project is nil for a viewer who plans with no token.
	project *project
	// warnings are all that was found so far.
	warnings finding.List

	// saved is nil for a cluster that does not exist yet.
	saved *home.Cluster
	// session is nil until a controller holds the cluster.
	session *session

	revision *hkctlv1.Revision
	plan     *hkctlv1.Plan
	base     uint64
	// baseAuthor applied the revision that the plan starts from.
	baseAuthor string
	// checkBase, if set, is asked first, so that no refusal hides that another apply has come between.
	checkBase func(revision uint64) error
	// forViewer is set for a plan that compared no secret. unlessViewer is what is wrong with any other.
	forViewer    bool
	unlessViewer error
	// updates is set if the plan begins by bringing the cluster to this hkctl's programs.
	updates bool
}

func (p *proposal) close() {
	if p.session != nil {
		p.session.Close()
	}
}

// add keeps findings, and returns them all as a refusal once one is an error.
func (p *proposal) add(findings finding.List) error {
	for _, found := range findings {
		if !slices.ContainsFunc(p.warnings, func(f *hkctlv1.Finding) bool { return f.GetMessage() == found.GetMessage() }) {
			p.warnings = append(p.warnings, found)
		}
	}
	return refuseUnlessOutage(p.warnings.Err())
}

// readProposal does the part that needs no network.
func (a *app) readProposal() (*proposal, error) {
	cluster, warnings, err := a.load()
	if err != nil {
		return nil, err
	}
	p := &proposal{cluster: cluster, warnings: warnings}
	found := config.Resolve(cluster, a.path(a.file), a.env.LookupEnv)
	p.project, err = a.project()
	return p, p.add(append(found, finding.In(err)...))
}

// findCluster asks Hetzner whether the cluster exists. It opens a session if a controller holds it.
func (a *app) findCluster(ctx context.Context, p *proposal) error {
	id, err := provision.Find(ctx, p.project.Client, p.cluster.Name)
	if err != nil {
		return refuseUnlessOutage(err)
	}
	if id == "" && a.clusterID == "" {
		return nil
	}
	saved, err := a.savedClusters(p.cluster.Name)
	if err != nil {
		return err
	}
	if p.saved, err = a.clusterInProject(p.cluster.Name, id, saved, p.project); err != nil {
		return refuse(err)
	}
	if p.session, err = a.sessionOf(p.saved, p.project); err != nil {
		return err
	}
	// A first apply may have been killed before or after its claim; only the controller knows.
	if p.saved.Setup != nil {
		if _, err := p.session.Connect(ctx); err != nil {
			p.session = nil
		}
	}
	return nil
}

// makePlan checks the file against Hetzner, and works out what applying it would do.
func (a *app) makePlan(ctx context.Context, p *proposal) (err error) {
	input := preflight.Input{Cluster: p.cluster, Releases: a.releases()}
	if p.project != nil {
		input.Client, input.CheckRobot = p.project.Client, a.checkRobot
	}
	others := preflight.Others{Client: input.Client, Cluster: p.cluster}
	if p.saved != nil {
		others.ClusterID = p.saved.ID
	}
	var found finding.List
	if p.session != nil {
		if info, err := p.session.Connect(ctx); err == nil && version.Older(a.version(), info.GetVersion()) {
			return refuse(finding.TooOldFor(info.GetVersion()))
		}
		// With the live revision, channels and images stay as they were recorded.
		described, err := p.session.Describe(ctx, &hkctlv1.DescribeRequest{})
		if err != nil {
			return p.session.explain(ctx, err)
		}
		input.Previous = described.GetRevision()
		p.baseAuthor = input.Previous.GetAuthor()
		if p.checkBase != nil {
			if err := p.checkBase(input.Previous.GetNumber()); err != nil {
				return err
			}
		}
		others.Previous, others.Status = input.Previous, p.session.CurrentStatus
	} else {
		found = preflight.NewName(ctx, p.project.Client, p.cluster, others.ClusterID)
	}
	found = append(found, others.Check(ctx)...)
	revision, checked := preflight.Run(ctx, input)
	if err := p.add(a.locate(append(checked, found...))); err != nil {
		return err
	}
	p.revision = revision
	if p.session == nil {
		err = a.planFirst(ctx, p)
	} else {
		err = a.planLive(ctx, p, input.Previous)
	}
	if err != nil {
		return err
	}
	err = p.add(a.locate(p.plan.GetFindings()))
	p.plan.Findings = p.warnings
	return err
}

func (a *app) planFirst(ctx context.Context, p *proposal) error {
	if err := p.add(a.missingPrograms(p.revision)); err != nil {
		return err
	}
	prices, err := p.project.Prices(ctx)
	if err != nil {
		return refuseUnlessOutage(err)
	}
	if p.plan, err = plan.Make(plan.Input{Wanted: p.revision, Prices: prices}); err != nil {
		return err
	}
	p.plan.Changes = append(p.plan.Changes, plan.Programs("", a.version())...)
	if p.saved == nil {
		return nil
	}
	return p.noteResumed(ctx, prices)
}
