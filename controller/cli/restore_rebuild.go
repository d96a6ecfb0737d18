package cli

import (
	"context"
	"errors"
	"time"

	"filippo.io/age"

	"github.com/hkctl/hkctl/controller/internal/adapter/bucket"
	"github.com/hkctl/hkctl/controller/internal/model/finding"
	"github.com/hkctl/hkctl/controller/internal/model/record"
	"github.com/hkctl/hkctl/controller/internal/operator/bootstrap"
	"github.com/hkctl/hkctl/controller/internal/operator/client"
	"github.com/hkctl/hkctl/controller/internal/operator/home"
	"github.com/hkctl/hkctl/controller/internal/operator/preflight"
	"github.com/hkctl/hkctl/controller/internal/operator/proxy"
	hkctlv1 "github.com/hkctl/hkctl/proto/hkctl/v1"
	"github.com/hkctl/hkctl/proto/version"
)

// rebuilding is a restore of a cluster that has no control plane left.
type rebuilding struct {
	*recovering
	folder  home.Home
	project *project
	keys    []age.Identity
	// remote is nil if the cluster file names no bucket.
	remote *bucket.Bucket
}

// rebuild restores onto new servers, if it is for lack of any that no controller answered.
func (r *recovering) rebuild(ctx context.Context, unreachable error) (err error) {
	if r.session.hetzner == nil || r.session.cluster.Setup != nil {
		return unreachable
	}
	if lost, err := bootstrap.AllLost(ctx, r.session.hetzner, r.session.cluster); err != nil {
		return err
	} else if !lost {
		found := finding.In(r.session.explain(ctx, unreachable))
		found[0].Fix += " A restore needs one controller; it creates new control planes only once all of them are deleted."
		return found.Err()
	}
	b := &rebuilding{recovering: r}
	var homeErr error
	b.folder, homeErr = r.home()
	if b.project, err = r.project(); err != nil || homeErr != nil {
		return refuse(errors.Join(err, homeErr))
	}
	unlock, err := b.folder.Lock(r.session.cluster.Name, b.project.fingerprint)
	if err != nil {
		return refuse(err)
	}
	defer unlock()
	done := r.waitFor("reading the backup")
	wanted, newest, err := b.read(ctx)
	if done(); err != nil {
		return refuseUnlessOutage(err)
	}
	if made := record.Current(newest.Record).GetPlannedBy(); version.Older(r.version(), made) {
		return refuse(finding.HkctlTooOld.Errorf("%s is of a cluster that ran hkctl %s; get %[2]s or newer to restore it", newest.Name, made))
	}
	view, err := record.NewView(newest.Record, nil)
	if err != nil {
		return err
	}
	r.log.Linef("Cluster %s has no control plane left. New ones get Kubernetes' data from %s.", view.GetName(), wanted.Name)
	r.log.Linef("Its cluster file (revision %d), servers and credentials are those of %s. Revoke again any credential that you revoked after %s.",
		view.Current().GetNumber(), newest.Name, newest.Time.Format(time.RFC3339))
	return r.confirmed(ctx, "Create the servers, and restore onto them?", func(ctx context.Context) (*hkctlv1.ClusterStatus, error) {
		if err := b.createSuccessor(ctx, view); err != nil {
			return nil, err
		}
		return r.carryOut(ctx)
	})
}

// createSuccessor returns once a new control plane's controller holds the record, and the session leads to it.
func (b *rebuilding) createSuccessor(ctx context.Context, view *record.View) (err error) {
	saved, endpoints := b.session.cluster, b.endpoints()
	// The recorded snapshot may have been pruned since. Any other mistake is named by the create call.
	if checked, _ := preflight.Run(ctx, preflight.Input{
		Client: b.project.Client, Cluster: view.Spec, Previous: view.Current(),
		Releases: b.releases(),
	}); checked != nil {
		view.Current().Images = checked.GetImages()
	}
	programs, err := b.libexec().Programs()
	if err == nil {
		err = b.missingPrograms(view.Current()).Err()
	}
	var dial client.Dialer
	if err == nil {
		dial, err = proxy.FromEnvironment(b.getenv, b.env.Dial)
	}
	if err == nil {
		saved.Successor, err = bootstrap.NewSuccessor(view, saved.Successor)
	}
	if err == nil {
		err = b.folder.Save(saved)
	}
	if err != nil {
		return refuse(err)
	}
	address, known, err := bootstrap.Job{
		Saved: saved, Cluster: view.Spec, Revision: view.Current(), Hetzner: b.project.Client, Token: b.project.token, Endpoints: endpoints,
		Libexec: b.libexec(), Programs: programs, Version: b.version(), Dial: dial, BootTimeout: b.bootTimeout, Progress: b.progress,
	}.Rebuild(ctx, view)
	if err != nil {
		return err
	}
	if !known && len(view.GetNodes()) > len(view.ControlPlanes()) {
		b.progress.Findings(finding.SurvivorsCutOff.Newf("%s has none of the lost control planes' addresses, so the surviving nodes cannot find it", saved.Successor.Server))
	}
	saved.Controllers, saved.Successor = []string{address}, nil
	if err := b.folder.Save(saved); err != nil {
		return err
	}
	fresh, err := b.sessionOf(saved, b.project)
	if err != nil {
		return err
	}
	b.session.Close()
	*b.session = *fresh
	return b.supplyPrograms(ctx, b.session, b.progress, view.Current(), 0, programs)
}
