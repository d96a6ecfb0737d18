package cli

import (
	"bytes"
	"cmp"
	"context"
	"errors"
	"fmt"
	"path/filepath"
	"slices"
	"time"

	"filippo.io/age"

	"github.com/hkctl/hkctl/controller/internal/adapter/archive"
	"github.com/hkctl/hkctl/controller/internal/model/config"
	"github.com/hkctl/hkctl/controller/internal/model/finding"
	"github.com/hkctl/hkctl/controller/internal/model/record"
	"github.com/hkctl/hkctl/controller/internal/model/spec"
	"github.com/hkctl/hkctl/controller/internal/operator/bootstrap"
	"github.com/hkctl/hkctl/controller/internal/operator/client"
	"github.com/hkctl/hkctl/controller/internal/operator/home"
	"github.com/hkctl/hkctl/controller/internal/operator/preflight"
	"github.com/hkctl/hkctl/controller/internal/operator/proxy"
	"github.com/hkctl/hkctl/controller/internal/operator/restore"
	hkctlv1 "github.com/hkctl/hkctl/proto/hkctl/v1"
	"github.com/hkctl/hkctl/proto/identity"
	"github.com/hkctl/hkctl/proto/version"
)

// rebuilding is a restore of a cluster that has no control plane.
type rebuilding struct {
	*recovering
	folder  home.Home
	project *project
	// saved is the credential that makes the restore.
	saved *home.Cluster
	// view is the record that the new control plane gets.
	view   *record.View
	survey restore.Survey
	// trustedCA is that of the operator's credential before the restore, if there was one.
	trustedCA string
	// renewal is the part of the plan that replaces outdated secrets, or nil.
	renewal *hkctlv1.Plan
	// leftOut is the part of the plan that says what a second cluster lacks.
	leftOut []*hkctlv1.Change
	// successor names the new control plane, once it holds the record. first names the cluster that a second one is made from.
	successor, first string
}

func (r *recovering) rebuilding() (*rebuilding, error) {
	folder, homeErr := r.home()
	project, err := r.project()
	return &rebuilding{recovering: r, folder: folder, project: project}, refuse(errors.Join(err, homeErr))
}

// rebuild restores onto new servers, if it is for lack of any that no controller answered.
func (r *recovering) rebuild(ctx context.Context, away error) error {
	if r.session != nil {
		if err := r.checkAllLost(ctx, away); err != nil {
			return err
		}
	}
	b, err := r.rebuilding()
	if err != nil {
		return err
	}
	done := r.waitFor("reading the backup")
	backups, source, err := b.read(ctx, away)
	if done(); err != nil {
		return refuseUnlessOutage(err)
	}
	unlock, err := b.folder.Lock(backups.of.Name, b.project.fingerprint)
	if err != nil {
		return refuse(err)
	}
	defer unlock()
	if err := b.chooseCredential(ctx, source.Record); err != nil {
		return refuse(err)
	}
	if err := b.makePlan(ctx, source); err != nil {
		return err
	}
	if err := b.checkWanted(source); err != nil {
		return refuse(cmp.Or(backups.bucketErr, err))
	}
	if backups.bucketErr != nil {
		r.log.Linef("The bucket is left out, and may have a newer record: %v", backups.bucketErr)
	}
	r.log.Linef("Cluster %s has no control plane. It gets the cluster file of %s (revision %d), unless a worker keeps a newer backup.", b.saved.Name, source.Name, b.view.Current().GetNumber())
	r.show(b.saved.Name, b.plan)
	var collected *hkctlv1.CollectBackupsResponse
	_, err = r.tracked(ctx, "Create the servers, and restore onto them?", func(ctx context.Context) (_ *hkctlv1.ClusterStatus, err error) {
		if err = b.createSuccessor(ctx); err == nil {
			r.progress.Step("looking for backups on the workers")
			collected, err = r.collect(ctx)
		}
		return nil, err
	})
	if err != nil {
		return err
	}
	r.log.Findings(collected.GetFindings())
	question, err := b.replan(ctx, backups, collected.GetRecordBackup())
	if err != nil {
		return err
	}
	return r.confirmed(ctx, question, r.carryOut)
}

func (r *recovering) checkAllLost(ctx context.Context, unreachable error) error {
	if r.session.hetzner == nil || r.session.cluster.Setup != nil {
		return unreachable
	}
	if lost, err := bootstrap.AllLost(ctx, r.session.hetzner, r.session.cluster); err != nil || lost {
		return err
	}
	found := finding.In(r.session.explain(ctx, unreachable))
	found[0].Fix += " A restore needs one controller; it creates new control planes only once all of them are deleted."
	return found.Err()
}

// read returns the backup with the newest record at hand. It leaves the wanted one in a sound file, unless only a worker can have it.
func (b *rebuilding) read(ctx context.Context, away error) (backups *shelf, newest archive.Head, err error) {
	if backups, err = b.openShelf(ctx, b.project, away); err != nil {
		return nil, newest, err
	}
	if named := b.app.name; named != "" && named != backups.of.Name {
		return nil, newest, finding.BackupUnusable.Errorf("the backup is of cluster %s, not of %s; --as gives it another name", backups.of.Name, named)
	}
	if b.newest && len(backups.listed) > 0 {
		b.name = backups.listed[len(backups.listed)-1].Name
	}
	if b.file == "" {
		b.file, err = backups.fetch(ctx, b.name)
	}
	if b.file != "" {
		newest, err = backups.head(ctx, backupDocument{File: b.file}, true)
		if found := finding.In(err); found.Has(finding.BackupUnusable) { // With --newest, nothing else says which it is.
			found[0].Evidence = append(found[0].Evidence, b.file)
			err = found.Err()
		}
		b.name = newest.Name
	}
	if err == nil {
		newest, err = backups.newestAfter(ctx, newest)
	}
	return backups, newest, err
}

// checkWanted refuses, before anything is created, a name that no worker can have.
func (b *rebuilding) checkWanted(source archive.Head) error {
	at, _, _ := archive.ParseName(b.name)
	later := b.name > source.Name && at.Before(time.Now().Add(time.Hour))
	kept := slices.ContainsFunc(source.Record.GetBackups().GetLocal(), func(known *hkctlv1.Backup) bool { return known.GetName() == b.name })
	if b.file != "" || archive.ClusterOf(b.name) == b.saved.Name && (later || kept) && len(b.survey.Servers) > 0 {
		return nil
	}
	return finding.BackupUnknown.Errorf("the control planes are gone, and neither this machine, a worker nor a bucket in %s has %s", b.app.file, b.name)
}

// chooseCredential keeps the operator's own if the record has it as an admin's. Any other may have been revoked, so the backup's CA makes a new one.
func (b *rebuilding) chooseCredential(ctx context.Context, r *hkctlv1.Record) (err error) {
	known, _ := b.savedClusters(r.GetName()) // Damaged ones are no obstacle.
	own := cmp.Or(where(known, func(c *home.Cluster) bool { return c.ID == r.GetClusterId() })...)
	if own != nil {
		b.trustedCA = own.CA
	}
	if own != nil && b.session == nil {
		if err := b.checkSilent(ctx, own); err != nil {
			return err
		}
	}
	isAdmin := func(c *hkctlv1.Credential) bool {
		lasts := c.GetExpiresAt() == nil || c.GetExpiresAt().AsTime().After(time.Now().Add(b.timeout))
		return lasts && c.GetAccess() == hkctlv1.Access_ACCESS_ADMIN && bytes.Equal(c.GetKeyHash(), keyHashOf(own))
	}
	if own != nil && own.CA == string(r.GetSecrets().GetCaCertificate()) && (own.Successor != nil || slices.ContainsFunc(r.GetCredentials(), isAdmin)) {
		b.saved = own
	} else if b.saved, err = bootstrap.NewAdmin(r, b.getenv("USER")); err != nil {
		return err
	} else if own != nil && own.Transient {
		b.log.Linef("The credential in your environment is not an admin's in the backup. Unset it after the restore, which saves a new one in %s.", b.folder.Path(b.saved))
	}
	b.saved.Project = b.project.fingerprint
	return nil
}

// checkSilent refuses to make a twin of a cluster that runs in another project than the token's.
func (b *rebuilding) checkSilent(ctx context.Context, own *home.Cluster) error {
	s, err := b.sessionOf(own, nil)
	if err != nil {
		return err
	}
	defer s.Close()
	if _, err := s.Connect(ctx); client.Lost(err) {
		return nil
	}
	f := finding.ClusterExists.Newf("cluster %s still runs, in another project than this token's", own.Name)
	f.Fix = "Set its own token to restore it in place, or pass --as NEW-NAME for a second cluster in this project."
	return finding.List{f}.Err()
}

func keyHashOf(c *home.Cluster) []byte {
	leaf, err := c.Operator.PKI().Leaf()
	if err != nil {
		return nil
	}
	return identity.KeyHash(leaf.RawSubjectPublicKeyInfo)
}

// laterKeys returns the keys that follow the record's in a key file, as those of later rotations do. A person's own keys stay on this machine.
func (b *rebuilding) laterKeys() (later []string) {
	paths := []string{b.folder.Backups(b.saved).KeyPath(), home.BackupFolder(filepath.Dir(b.file)).KeyPath()}
	if b.identity != "" {
		paths = append(paths, b.path(b.identity))
	}
	for _, path := range paths {
		keys, _ := readKeys(path) // The backup has opened with one of the others.
		follows := false
		for _, key := range keys {
			own, ok := key.(*age.X25519Identity)
			if ok && follows && !slices.Contains(b.view.Spec.Backup.Recipients, own.Recipient().String()) && !slices.Contains(later, own.String()) {
				later = append(later, own.String())
			}
			follows = follows || ok && own.String() == b.view.GetSecrets().GetBackupKey()
		}
	}
	return later
}

// makePlan works out the record for the new control plane, and what restoring it does.
func (b *rebuilding) makePlan(ctx context.Context, source archive.Head) (err error) {
	defer b.waitFor("checking the backup against Hetzner")()
	r, successor := source.Record, b.successor
	if made := record.Current(r).GetPlannedBy(); version.Older(b.version(), made) {
		return refuse(finding.HkctlTooOld.Errorf("%s is of a cluster that ran hkctl %s; get %[2]s or newer to restore it", source.Name, made))
	}
	if b.saved.Successor != nil {
		successor = b.saved.Successor.Server
	}
	if b.view, err = record.NewView(r, nil); err != nil {
		return err
	}
	if b.survey, err = restore.TakeSurvey(ctx, b.project.Client, b.view, successor); finding.In(err).Has(finding.RecoveryRefused) && b.session != nil {
		return err // Hetzner's own answers disagree.
	} else if err != nil {
		return refuseUnlessOutage(err)
	}
	r.Recovery = &hkctlv1.Recovery{Moved: b.survey.Moved, Copy: b.as != "", AwaitsBackup: true, RecordBackup: source.Name}
	var guards []*hkctlv1.Change
	var given spec.Cluster
	if file, _ := config.Load(b.path(b.app.file)); file != nil && file.Name == cmp.Or(b.first, r.GetName()) && b.successor == "" {
		if guards, err = restore.KeepGuards(r, file, b.survey.Moved, b.getenv("USER")); err != nil {
			return err
		}
		given.Storage = file.Storage
		config.Resolve(&given, b.path(b.app.file), b.env.LookupEnv) // A restore needs no secret, so one that is not at hand is no mistake.
	}
	var passphrase *hkctlv1.Plan
	if b.successor == "" {
		if passphrase, err = restore.KeepPassphrase(r, source.Time, given.Storage.EncryptionPassphrase, b.survey.Holdings, b.getenv("USER")); err != nil {
			return err
		}
	}
	if b.successor == "" && b.as == "" {
		known := restore.Known{LaterKeys: b.laterKeys(), CA: b.trustedCA}
		if b.renewal, err = restore.RenewSecrets(r, known, b.survey, b.getenv("USER")); err != nil {
			return err
		}
	}
	if b.view, err = record.NewView(r, nil); err != nil {
		return err
	}
	if err := b.findImages(ctx); err != nil {
		return refuseUnlessOutage(err)
	}
	if b.plan, err = restore.OntoNewServers(b.view, b.survey, b.name, keyHashOf(b.saved)); err == nil {
		b.plan.Changes = slices.Concat(b.plan.GetChanges(), b.leftOut, guards, passphrase.GetChanges(), b.renewal.GetChanges())
		if b.successor == "" { // Later on, the workers have answered.
			b.plan.Findings = slices.Concat(b.plan.GetFindings(), passphrase.GetFindings(), b.renewal.GetFindings())
		}
	}
	return err
}

// findImages looks the images up again, since a snapshot may have been pruned, or be another project's.
func (b *rebuilding) findImages(ctx context.Context) error {
	current := b.view.Current()
	checked, found := preflight.Run(ctx, preflight.Input{Client: b.project.Client, Cluster: b.view.Spec, Previous: current, Releases: b.releases()})
	if checked != nil {
		current.Images = checked.GetImages()
	}
	// Any other mistake, such as a type that one pool can no longer get, is named by its create call and stops nothing else.
	found = slices.DeleteFunc(found, func(f *hkctlv1.Finding) bool {
		return !finding.SnapshotMissing.Is(f) && !finding.ImageUnusable.Is(f) && !finding.NetworkUnusable.Is(f)
	})
	return append(found, b.missingPrograms(current)...).Err()
}

// replan shows the plan again if the controller has found a backup with another cluster file, and then returns a question.
func (b *rebuilding) replan(ctx context.Context, backups *shelf, newer string) (question string, err error) {
	if newer == "" {
		return "", nil
	}
	if b.newest {
		b.name, b.file = newer, ""
	}
	path, err := b.saveLocalCopy(ctx, b.session, newer)
	if err != nil {
		return "", err
	}
	secrets := b.view.GetSecrets()
	for _, text := range slices.Concat(secrets.GetEarlierBackupKeys(), []string{secrets.GetBackupKey()}) {
		if key, err := age.ParseX25519Identity(text); err == nil {
			backups.keys = append(backups.keys, key)
		}
	}
	source, err := backups.head(ctx, backupDocument{File: path}, false)
	if err != nil {
		return "", err
	}
	revision := record.Current(source.Record)
	b.log.Linef("A worker keeps the newer %s, with revision %d.", newer, revision.GetNumber())
	if bytes.Equal(revision.GetSpec(), b.view.Current().GetSpec()) && !b.newest {
		return "", nil
	}
	if err := b.makePlan(ctx, source); err != nil {
		return "", err
	}
	b.show(b.saved.Name, b.plan)
	return fmt.Sprintf("Go on with this plan, and restore %s?", b.name), nil
}

// createSuccessor returns once a new control plane's controller holds the record, and the session leads to it.
func (b *rebuilding) createSuccessor(ctx context.Context) (err error) {
	saved, view := b.saved, b.view
	programs, err := b.libexec().Programs()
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
		Saved: saved, Cluster: view.Spec, Revision: view.Current(), Hetzner: b.project.Client, Token: b.project.token, Endpoints: b.endpoints(),
		Libexec: b.libexec(), Programs: programs, Version: b.version(), Dial: dial, BootTimeout: b.bootTimeout, Progress: b.progress,
	}.Rebuild(ctx, view)
	if err != nil {
		return refuseBadToken(err)
	}
	if !known && !b.survey.Moved && len(b.survey.Servers) > 0 {
		b.progress.Findings(finding.SurvivorsCutOff.Newf("%s has none of the lost control planes' addresses, so the surviving nodes cannot find it", saved.Successor.Server))
	}
	b.successor = saved.Successor.Server
	saved.Controllers, saved.Successor = []string{address}, nil
	if err := b.folder.Save(saved); err != nil {
		return err
	}
	if err := b.useCredential(); err != nil {
		return err
	}
	return b.supplyPrograms(ctx, b.session, b.progress, view.Current(), 0, programs)
}

// useCredential points the session at the cluster that is being made.
func (b *rebuilding) useCredential() error {
	fresh, err := b.sessionOf(b.saved, b.project)
	if err != nil {
		return err
	}
	if b.session != nil {
		b.session.Close()
	}
	b.session, b.rebuilt = fresh, true
	return nil
}
