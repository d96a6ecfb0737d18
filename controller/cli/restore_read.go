package cli

import (
	"cmp"
	"context"
	"fmt"
	"io"
	"os"
	"path/filepath"
	"slices"
	"time"

	"filippo.io/age"

	"github.com/hkctl/hkctl/controller/internal/adapter/archive"
	"github.com/hkctl/hkctl/controller/internal/adapter/bucket"
	"github.com/hkctl/hkctl/controller/internal/adapter/provision"
	"github.com/hkctl/hkctl/controller/internal/model/finding"
	"github.com/hkctl/hkctl/controller/internal/model/record"
	"github.com/hkctl/hkctl/controller/internal/operator/home"
)

// headLimit is for reading a backup up to its snapshot.
const headLimit = 2 * time.Minute

// shelf is the backups of one cluster that hkctl reaches with no controller.
type shelf struct {
	*app
	// of has the cluster's name and ID, and may have no more.
	of   *home.Cluster
	keys []age.Identity
	// remote is nil if no bucket is known.
	remote    *bucket.Bucket
	bucketErr error
	// listed is oldest first.
	listed []backupDocument
}

// openShelf works out which cluster the command means, and lists its backups. Away is why its credentials did not say.
func (r *recovering) openShelf(ctx context.Context, project *project, away error) (s *shelf, err error) {
	s = &shelf{app: r.app}
	if r.session != nil {
		s.of = r.session.cluster
	}
	if r.file == "" && s.of == nil {
		if s.of, err = r.clusterOfName(ctx, project); s.of == nil {
			return nil, cmp.Or(err, away)
		}
	}
	if s.keys, err = r.backupKeys(r.identity, r.file); err != nil {
		return nil, err
	}
	var given archive.Head
	var folders []string
	if r.file != "" {
		if given, err = s.head(ctx, backupDocument{File: r.file}, false); err != nil {
			return nil, err
		}
		s.of = cmp.Or(s.of, &home.Cluster{Name: given.Record.GetName(), ID: given.ClusterID})
		folders = append(folders, filepath.Dir(r.file))
	}
	if folder, err := r.home(); err == nil {
		folders = append(folders, string(folder.Backups(s.of)))
	}
	remote, listed, err := r.listBucket(ctx, s.of)
	if view, _ := record.NewView(given.Record, nil); remote == nil && view != nil {
		if remote, err = bucket.Of(view.Spec, s.of.ID, r.env.Transport); remote != nil && err == nil {
			listed, err = remote.List(ctx)
		}
	}
	s.remote, s.bucketErr = remote, err
	s.listed = slices.DeleteFunc(withCopies(listed, folders...), func(b backupDocument) bool { return archive.ClusterOf(b.Name) != s.of.Name })
	return s, nil
}

// clusterOfName finds the cluster of a backup that was given by name, on a machine with no credential for it. It may find none.
func (r *recovering) clusterOfName(ctx context.Context, project *project) (*home.Cluster, error) {
	name, err := r.clusterName()
	if r.name != "" {
		name, err = archive.ClusterOf(r.name), nil
	}
	if name == "" {
		return nil, err
	}
	for _, kept := range slices.Backward(r.keptHereOf(name)) {
		if r.newest || kept.Name == r.name {
			return &home.Cluster{Name: name, ID: home.BackupFolder(filepath.Dir(kept.File)).ClusterID()}, nil
		}
	}
	id, err := provision.Find(ctx, project.Client, name)
	if id = cmp.Or(r.clusterID, id); id == "" {
		return nil, cmp.Or(err, finding.BackupUnknown.Errorf("this machine has no such backup of a cluster %q, and the project has no such cluster; give a file, or --cluster-id to look in the cluster file's bucket", name))
	}
	return &home.Cluster{Name: name, ID: id}, nil
}

// fetch returns the path of a listed backup, which it downloads if need be, or "" for another.
func (s *shelf) fetch(ctx context.Context, name string) (string, error) {
	i := slices.IndexFunc(s.listed, func(b backupDocument) bool { return b.Name == name })
	if i < 0 {
		return "", nil
	} else if s.listed[i].File != "" {
		return s.listed[i].File, nil
	}
	ctx, cancel := context.WithTimeout(ctx, backupLimit)
	defer cancel()
	folder, err := s.home()
	if err != nil {
		return "", err
	}
	content, err := s.open(ctx, s.listed[i])
	if err != nil {
		return "", err
	}
	defer content.Close()
	copies := folder.Backups(s.of)
	if err := copies.Save(copies.Path(name+archive.Extension), content); err != nil {
		return "", fmt.Errorf("download %s: %w", name, err)
	}
	return copies.Path(name + archive.Extension), nil
}

func (s *shelf) open(ctx context.Context, backup backupDocument) (io.ReadCloser, error) {
	if backup.File != "" {
		return os.Open(backup.File)
	}
	content, err := s.remote.Open(ctx, backup.Name)
	if content == nil && err == nil {
		err = finding.BackupUnknown.Errorf("the bucket no longer has %s", backup.Name)
	}
	return content, err
}

// head opens a backup of the shelf's cluster, if that is known, and may check it to its end.
func (s *shelf) head(ctx context.Context, backup backupDocument, whole bool) (head archive.Head, err error) {
	ctx, cancel := context.WithTimeout(ctx, headLimit)
	defer cancel()
	content, err := s.open(ctx, backup)
	if err != nil {
		return head, err
	}
	defer content.Close()
	opened, err := openBackup(content, s.keys)
	if err != nil {
		return head, err
	}
	if s.of != nil {
		err = opened.Of(s.of.ID)
	}
	if err == nil && whole {
		err = opened.Verify()
	}
	return opened.Head, err
}

// newestAfter returns the newest backup that opens, or the given one, which may be empty, if none is newer.
func (s *shelf) newestAfter(ctx context.Context, known archive.Head) (newest archive.Head, err error) {
	for _, other := range slices.Backward(s.listed) {
		if other.Name <= known.Name {
			break
		}
		if newest, err = s.head(ctx, other, false); err == nil {
			return newest, nil
		}
		s.log.Linef("%s is left out: %v", other.Name, err)
	}
	if known.Record != nil {
		return known, nil
	}
	return known, cmp.Or(err, s.bucketErr, finding.BackupUnknown.Errorf("the control planes are gone, and neither this machine nor a bucket in %s has a backup of cluster %s", s.file, s.of.Name))
}
