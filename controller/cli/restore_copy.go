package cli

import (
	"cmp"
	"context"
	"errors"
	"io"
	"os"
	"slices"

	"filippo.io/age"

	"github.com/hkctl/hkctl/controller/internal/adapter/archive"
	"github.com/hkctl/hkctl/controller/internal/adapter/provision"
	"github.com/hkctl/hkctl/controller/internal/model/finding"
	"github.com/hkctl/hkctl/controller/internal/model/record"
	"github.com/hkctl/hkctl/controller/internal/operator/bootstrap"
	"github.com/hkctl/hkctl/controller/internal/operator/client"
	"github.com/hkctl/hkctl/controller/internal/operator/home"
	"github.com/hkctl/hkctl/controller/internal/operator/restore"
	hkctlv1 "github.com/hkctl/hkctl/proto/hkctl/v1"
)

// seedFile is the first cluster's snapshot with the second's record, under the second's key. It is kept until the second runs.
const seedFile = "seed.age"

// restoreCopy makes a second cluster from a backup. It only reads from the first, if that answers.
func (r *recovering) restoreCopy(ctx context.Context, firstAnswers bool) error {
	b, err := r.rebuilding()
	if err != nil {
		return err
	}
	done := r.waitFor("reading the backup")
	first, err := b.readFirst(ctx, firstAnswers)
	if done(); err != nil {
		return refuseUnlessOutage(err)
	}
	defer first.Close()
	if b.first = first.Record.GetName(); b.first == r.as {
		return refuse(finding.Usage.Errorf("the backup is of cluster %s, so --as needs another name", r.as))
	}
	seed, key, err := b.seedOf(ctx, first.Head)
	if err != nil {
		return refuseUnlessOutage(err)
	}
	unlock, err := b.folder.Lock(r.as, b.project.fingerprint)
	if err != nil {
		return refuse(err)
	}
	defer unlock()
	copies := b.folder.Backups(b.saved)
	r.name, r.file = first.Name, copies.Path(seedFile)
	claimed := false
	if key == nil {
		if err := b.useCredential(); err != nil {
			return err
		}
		if _, err := r.session.Connect(ctx); err != nil && !client.Lost(err) {
			return err
		} else if claimed = err == nil; claimed {
			r.log.Linef("Cluster %s is being made from %s already.", r.as, first.Name)
		}
	}
	if !claimed {
		if err := b.makePlan(ctx, seed); err != nil {
			return err
		}
		r.log.Linef("Cluster %s is made from %s, with its own ID, CA, keys and resources. Cluster %s is left alone.", r.as, first.Name, b.first)
		r.show(r.as, b.plan)
	}
	return r.confirmed(ctx, "Create the second cluster?", func(ctx context.Context) (status *hkctlv1.ClusterStatus, err error) {
		if key != nil {
			err = saveSeed(copies, seed, key, first.Reader)
		}
		if err == nil && !claimed {
			err = b.createSuccessor(ctx)
		}
		if err == nil {
			status, err = r.session.CurrentStatus(ctx)
		}
		if err == nil && status.GetRecovering() {
			status, err = r.carryOut(ctx)
		} else if err == nil {
			status, err = r.session.await(ctx, r.progress, controlPlanesBack(status.GetAttempt()), status.GetAttempt())
		}
		if err == nil {
			err = os.Remove(r.file)
		}
		return status, err
	})
}

// openedFile is a backup that stands before its snapshot.
type openedFile struct {
	*archive.Reader
	io.Closer
}

// readFirst opens the wanted backup, once it is known to be sound.
func (b *rebuilding) readFirst(ctx context.Context, firstAnswers bool) (first openedFile, err error) {
	if b.file == "" && firstAnswers {
		if err := b.chooseNewest(ctx); err != nil {
			return first, err
		}
		if b.file = b.localCopy(b.session, b.name); b.file == "" {
			if b.file, err = b.saveLocalCopy(ctx, b.session, b.name); err != nil {
				return first, err
			}
		}
		if b.identity == "" {
			b.saveBackupKey(ctx, b.session)
		}
	}
	if b.file != "" && b.session != nil { // The file may be of any cluster.
		b.session.Close()
		b.session = nil
	}
	backups, err := b.openShelf(ctx, b.project, finding.BackupUnknown.Errorf("name the first cluster with --name"))
	if err != nil {
		return first, err
	}
	if b.name == "" && len(backups.listed) > 0 {
		b.name = backups.listed[len(backups.listed)-1].Name
	}
	if b.file == "" {
		if b.file, err = backups.fetch(ctx, b.name); b.file == "" {
			return first, cmp.Or(err, backups.bucketErr, finding.BackupUnknown.Errorf("no controller answers, and neither this machine nor a bucket has that backup"))
		}
	}
	if _, err := backups.head(ctx, backupDocument{File: b.file}, true); err != nil {
		return first, err
	}
	file, err := os.Open(b.file)
	if err != nil {
		return first, err
	}
	if first.Reader, err = openBackup(file, backups.keys); err != nil {
		return first, errors.Join(err, file.Close())
	}
	first.Closer = file
	return first, nil
}

// seedOf makes the second cluster's identity, and returns its key. If an earlier run has done so, it returns that run's seed, and no key.
func (b *rebuilding) seedOf(ctx context.Context, first archive.Head) (seed archive.Head, key *age.X25519Identity, err error) {
	fresh, err := bootstrap.NewCluster(b.as, b.project.fingerprint, b.getenv("USER"))
	if err != nil {
		return seed, nil, err
	}
	view, err := record.NewView(first.Record, nil)
	if err == nil {
		key, err = age.GenerateX25519Identity()
	}
	if seed = first; err == nil {
		seed.ClusterID, b.leftOut = fresh.ID, restore.LeftOut(view.Spec)
		seed.Record, err = restore.Copy(view, fresh, key, b.getenv("USER"))
	}
	if err != nil {
		return seed, nil, err
	}
	holder, err := provision.Find(ctx, b.project.Client, b.as)
	if err != nil {
		return seed, nil, err
	}
	known, _ := b.folder.Clusters(b.as) // Damaged ones are no obstacle.
	for _, b.saved = range slices.Backward(known) {
		if holder != b.saved.ID && (holder != "" || b.saved.Project != b.project.fingerprint) {
			continue
		}
		copies := b.folder.Backups(b.saved)
		keys, _ := readKeys(copies.KeyPath()) // With none, the seed does not open.
		earlier, err := (&shelf{app: b.app, of: b.saved, keys: keys}).head(ctx, backupDocument{File: copies.Path(seedFile)}, false)
		if err == nil && earlier.Name == first.Name {
			return earlier, nil, nil
		}
	}
	if holder != "" {
		f := finding.ClusterExists.Newf("the project already has a cluster named %q (ID %s)", b.as, holder)
		f.Fix = "Choose another name, or run `hkctl destroy --name " + b.as + "` first."
		return seed, nil, finding.List{f}.Err()
	}
	b.saved, fresh.Setup = fresh, nil
	return seed, key, nil
}

func saveSeed(copies home.BackupFolder, seed archive.Head, key *age.X25519Identity, snapshot *archive.Reader) error {
	if err := copies.SaveKey(key.String()); err != nil {
		return err
	}
	reader, writer := io.Pipe()
	defer reader.Close()
	go func() {
		writer.CloseWithError(archive.Write(writer, []age.Recipient{key.Recipient()}, seed, snapshot, snapshot.Size))
	}()
	return copies.Save(copies.Path(seedFile), reader)
}
