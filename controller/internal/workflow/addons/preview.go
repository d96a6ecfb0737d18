package addons

import (
	"context"
	"reflect"
	"slices"
	"strings"
	"sync"

	"github.com/hkctl/hkctl/controller/internal/model/catalogue"
	"github.com/hkctl/hkctl/controller/internal/model/finding"
	"github.com/hkctl/hkctl/controller/internal/model/plan"
	"github.com/hkctl/hkctl/controller/internal/model/record"
	"github.com/hkctl/hkctl/controller/internal/model/spec"
	"github.com/hkctl/hkctl/controller/kube"
	hkctlv1 "github.com/hkctl/hkctl/proto/hkctl/v1"
)

// Proposal is a revision that has yet to be applied.
type Proposal struct {
	Record   *hkctlv1.Record
	Revision *hkctlv1.Revision
	Spec     *spec.Cluster
	// Findings are the Workflow's. An apply installs again whatever has an error.
	Findings finding.List
	// Running is set for a viewer's proposal. Both it and Spec have their secrets hidden.
	Running *spec.Cluster
}

// Preview returns what the Workflow would lose under a proposal, and changes nothing.
func Preview(ctx context.Context, cluster kube.Cluster, proposal Proposal) (seen plan.Kubernetes, err error) {
	installed, err := cluster.ListReleases(ctx)
	if err != nil {
		return seen, err
	}
	facts := factsOf(proposal.Record, proposal.Revision)
	losses, err := cluster.ManifestLosses(ctx, wantedManifests(proposal.Spec, facts))
	if err != nil {
		return seen, err
	}
	for _, l := range losses {
		why := "it leaves the manifest " + l.Manifest
		if l.Retyped {
			why = "the manifest " + l.Manifest + " changes"
		} else if l.Manifest == gatewayManifest {
			why = "Cilium no longer serves the Gateway API"
		}
		seen.Losses = append(seen.Losses, plan.ObjectLoss{Loss: l, Why: why})
	}
	if mayAbandonGateways(proposal.Spec) {
		if losses, err = cluster.AbandonedServices(ctx); err != nil {
			return seen, err
		}
		seen.Losses = append(seen.Losses, because("Cilium no longer serves its Gateway", losses)...)
	}
	releases := slices.DeleteFunc(catalogue.Releases(proposal.Spec, facts), func(r catalogue.Release) bool {
		return !r.Managed || r.BuiltIn()
	})
	for _, have := range installed {
		wanted := slices.ContainsFunc(releases, func(r catalogue.Release) bool { return r.Namespace == have.Namespace && r.Name == have.Name })
		if wanted || handedOver(proposal.Spec, have) {
			continue
		}
		if losses, err = cluster.UninstallLosses(ctx, have.Namespace, have.Name); err != nil {
			return seen, err
		}
		seen.Uninstalled = append(seen.Uninstalled, have)
		seen.Losses = append(seen.Losses, because(have.Name+" is uninstalled", losses)...)
	}
	if proposal.Running != nil {
		if seen.Unrendered, err = changedWithLosses(ctx, cluster, releases, installed, proposal); err != nil {
			return seen, err
		}
	} else {
		upgraded, unrendered := previewUpgrades(ctx, cluster, releases, installed, proposal.Findings)
		seen.Losses, seen.Unrendered = append(seen.Losses, upgraded...), unrendered
	}
	for i, l := range seen.Losses {
		// A loss is shown even if what it holds cannot be.
		lines, err := cluster.Contents(ctx, l.Object)
		if err != nil {
			lines = append(lines, "not all that it holds could be read: "+firstLine(err.Error()))
		}
		if proposal.Running != nil {
			// A viewer may list claims in Kubernetes, and not Secrets.
			claims := slices.DeleteFunc(slices.Clone(lines), func(line string) bool { return !strings.HasPrefix(line, "PersistentVolumeClaim ") })
			if len(claims) < len(lines) {
				lines = append(claims, "more, which only an admin's plan lists")
			}
		}
		seen.Losses[i].Holds = lines
	}
	return seen, nil
}

// previewUpgrades renders the charts side by side, so that a repository that does not answer hides only its own.
func previewUpgrades(ctx context.Context, cluster kube.Cluster, releases []catalogue.Release, installed []kube.Release, findings finding.List) (losses []plan.ObjectLoss, unrendered []string) {
	ctx, cancel := context.WithTimeout(ctx, readTimeout)
	defer cancel()
	found, failures := make([][]kube.Loss, len(releases)), make([]error, len(releases))
	var rendering sync.WaitGroup
	for i, release := range releases {
		request, err := releaseRequest(release)
		current := slices.ContainsFunc(installed, func(have kube.Release) bool {
			return have.Namespace == request.Namespace && have.Name == request.Name && have.Deployed && have.Fingerprint == request.Fingerprint
		})
		troubled := slices.ContainsFunc(findings, func(f *hkctlv1.Finding) bool { return f.GetAddon() == release.Name })
		if err == nil && (!current || troubled) {
			rendering.Go(func() { found[i], failures[i] = cluster.InstallLosses(ctx, request) })
		}
	}
	rendering.Wait()
	for i, release := range releases {
		losses = append(losses, because("the chart or the values of "+release.Name+" change", found[i])...)
		// A chart's error may repeat a secret value that the redactor does not know yet.
		if failures[i] != nil {
			unrendered = append(unrendered, release.Name)
		}
	}
	return losses, unrendered
}

// changedWithLosses names the releases that change and have something to lose. A viewer's are
// never rendered, since a chart or its values can look up any Secret.
func changedWithLosses(ctx context.Context, cluster kube.Cluster, releases []catalogue.Release, installed []kube.Release, proposal Proposal) (names []string, err error) {
	running := catalogue.Releases(proposal.Running, factsOf(proposal.Record, record.Current(proposal.Record)))
	for _, release := range releases {
		if slices.ContainsFunc(running, func(was catalogue.Release) bool { return reflect.DeepEqual(was, release) }) ||
			!slices.ContainsFunc(installed, func(have kube.Release) bool { return have.Namespace == release.Namespace && have.Name == release.Name }) {
			continue
		}
		losses, err := cluster.UninstallLosses(ctx, release.Namespace, release.Name)
		if err != nil {
			return nil, err
		}
		if len(losses) > 0 {
			names = append(names, release.Name)
		}
	}
	return names, nil
}

func because(why string, losses []kube.Loss) (explained []plan.ObjectLoss) {
	for _, l := range losses {
		explained = append(explained, plan.ObjectLoss{Loss: l, Why: why})
	}
	return explained
}
