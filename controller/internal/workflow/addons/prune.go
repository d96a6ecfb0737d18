package addons

import (
	"context"
	"errors"
	"slices"
	"strconv"

	"github.com/hkctl/hkctl/controller/internal/base/sleep"
	"github.com/hkctl/hkctl/controller/internal/model/catalogue"
	"github.com/hkctl/hkctl/controller/internal/model/finding"
	"github.com/hkctl/hkctl/controller/internal/model/loss"
	"github.com/hkctl/hkctl/controller/internal/model/spec"
	"github.com/hkctl/hkctl/controller/kube"
)

// pruner removes, or hands over, what hkctl installed and the cluster file no longer asks it to manage.
type pruner struct {
	spec *spec.Cluster
	// wanted holds the keys of the jobs to leave alone.
	wanted []string
}

func pruneJob(c *spec.Cluster, jobs []job, releases []catalogue.Release) job {
	p := pruner{spec: c}
	j := job{key: "prune", name: "removed add-ons"}
	for _, other := range jobs {
		unmanaged := slices.ContainsFunc(releases, func(r catalogue.Release) bool {
			return !r.Managed && releaseKey(r.Namespace, r.Name) == other.key
		})
		if !unmanaged {
			p.wanted = append(p.wanted, other.key)
		}
	}
	parts := slices.Clone(p.wanted)
	for _, name := range spec.AddonNames() {
		parts = append(parts, strconv.FormatBool(c.AddonManaged(name)))
	}
	for _, other := range jobs {
		if other.key == manifestKey(other.name) {
			parts = append(parts, other.fingerprint)
		}
	}
	j.fingerprint = digest(parts...)
	j.run = func(ctx context.Context, r *run) {
		if !r.awaitLeavers(ctx) {
			return
		}
		var held finding.List
		prune := func(ctx context.Context) error {
			manifests, manifestErr := p.pruneManifests(ctx, r)
			releases, releaseErr := p.pruneReleases(ctx, r)
			held = slices.Concat(manifests, releases)
			return errors.Join(manifestErr, releaseErr)
		}
		if r.persist(ctx, "removing", installTimeout, prune) {
			r.report(state{ready: len(held) == 0, detail: "waiting for the approval of a loss", findings: held})
		}
	}
	return j
}

// pruneManifests comes first, since the objects of a manifest may need a chart's controller to be deleted.
func (p pruner) pruneManifests(ctx context.Context, r *run) (held finding.List, err error) {
	manifests, err := r.cluster.ListManifests(ctx)
	if err != nil {
		return nil, err
	}
	gone := func(m kube.Manifest) bool { return !slices.Contains(p.wanted, manifestKey(m.Name)) }
	if !slices.ContainsFunc(manifests, gone) {
		return nil, nil
	}
	// An object that moved to another manifest, as when a file is renamed, must be claimed there first.
	if manifests, err = p.awaitManifests(ctx, r); err != nil {
		return nil, err
	}
	for _, m := range manifests {
		if !gone(m) {
			continue
		}
		switch err := r.withApproval(ctx, "delete the objects of "+m.Name, func(approval kube.Approval) error {
			return r.cluster.DeleteManifest(ctx, m.Name, approval)
		}); {
		case unapproved(err):
			held = append(held, finding.In(err)...)
		case err != nil:
			return held, err
		default:
			r.event("addon-removed", "deleted the objects of %s", m.Name)
		}
	}
	return held, nil
}

// awaitManifests returns the manifests once each in the cluster file has been applied as it now is.
func (p pruner) awaitManifests(ctx context.Context, r *run) ([]kube.Manifest, error) {
	for {
		manifests, err := r.cluster.ListManifests(ctx)
		pending := slices.IndexFunc(p.spec.Manifests, func(want spec.Manifest) bool {
			return !slices.ContainsFunc(manifests, func(m kube.Manifest) bool { return m.Name == want.Name && m.Fingerprint == digest(want.Content) })
		})
		if err != nil || pending < 0 {
			return manifests, err
		}
		r.report(state{stalled: true, detail: "waiting for " + p.spec.Manifests[pending].Name})
		if !sleep.For(ctx, fastPoll) {
			return nil, ctx.Err()
		}
	}
}

func (p pruner) pruneReleases(ctx context.Context, r *run) (held finding.List, err error) {
	releases, err := r.cluster.ListReleases(ctx)
	for _, release := range releases {
		if slices.Contains(p.wanted, releaseKey(release.Namespace, release.Name)) {
			continue
		}
		remove := r.uninstall
		if handedOver(p.spec, release) {
			remove = r.handOver
		}
		if failure := remove(ctx, release); unapproved(failure) {
			held = append(held, finding.In(failure)...)
		} else {
			err = errors.Join(err, failure)
		}
	}
	return held, err
}

func handedOver(c *spec.Cluster, release kube.Release) bool {
	addon, isAddon := catalogue.AddonAt(release.Namespace, release.Name)
	return isAddon && !c.AddonManaged(addon)
}

func (r *run) handOver(ctx context.Context, release kube.Release) error {
	if err := r.cluster.ForgetRelease(ctx, release.Namespace, release.Name); err != nil {
		return err
	}
	r.event("addon-handed-over", "%s is no longer managed by hkctl, and stays installed", release.Name)
	return nil
}

func (r *run) uninstall(ctx context.Context, release kube.Release) error {
	// All is checked first, since what comes before the uninstall lifts the add-on's own safeguard.
	doing := "uninstall " + release.Name
	addon, _ := catalogue.AddonAt(release.Namespace, release.Name)
	if catalogue.HoldsData(addon) {
		if err := loss.ApprovedIn(r.inputs().Record).Check(loss.Release(release.Namespace, release.Name), doing+" and delete its data"); err != nil {
			return err
		}
	}
	losses, err := r.cluster.UninstallLosses(ctx, release.Namespace, release.Name)
	if err != nil {
		return err
	}
	approval, err := r.approve(ctx, doing, losses)
	if err != nil {
		return err
	}
	r.report(state{detail: "uninstalling " + release.Name})
	if objects := catalogue.BeforeUninstall(addon); objects != nil {
		name := "hkctl:uninstall-" + release.Name
		_, err := r.cluster.ApplyManifest(ctx, kube.ManifestRequest{Name: name, YAML: objects, Fingerprint: digest(name)})
		// A release that never got as far as its own kinds has nothing to confirm.
		if errors.Is(err, kube.ErrUnknownKind) {
			err = nil
		}
		if err := errors.Join(err, r.cluster.ForgetManifest(ctx, name)); err != nil {
			return err
		}
	}
	if err := r.cluster.UninstallRelease(ctx, release.Namespace, release.Name, approval); err != nil {
		return err
	}
	r.event("addon-removed", "uninstalled %s", release.Name)
	return nil
}
