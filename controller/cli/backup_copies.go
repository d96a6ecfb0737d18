package cli

import (
	"cmp"
	"context"
	"errors"
	"io/fs"
	"os"
	"path/filepath"
	"slices"
	"strings"

	"github.com/hkctl/hkctl/controller/internal/adapter/archive"
	"github.com/hkctl/hkctl/controller/internal/adapter/bucket"
	"github.com/hkctl/hkctl/controller/internal/model/config"
	"github.com/hkctl/hkctl/controller/internal/operator/home"
	hkctlv1 "github.com/hkctl/hkctl/proto/hkctl/v1"
)

// saveLocalCopy downloads a backup to the operator's home, and returns its path.
func (a *app) saveLocalCopy(ctx context.Context, s *session, name string) (string, error) {
	folder, err := a.home()
	if err != nil {
		return "", err
	}
	copies := folder.Backups(s.cluster)
	path := copies.Path(name + archive.Extension)
	content, err := s.readBackup(ctx, name)
	if err == nil {
		err = copies.Save(path, content)
	}
	if err != nil {
		return "", err
	}
	return path, nil
}

// localCopy returns the path of this machine's copy of a backup, or "" if it has none.
func (a *app) localCopy(s *session, name string) string {
	folder, err := a.home()
	if _, _, ok := archive.ParseName(name); err != nil || !ok {
		return ""
	}
	path := folder.Backups(s.cluster).Path(name + archive.Extension)
	if _, err := os.Stat(path); err != nil {
		return ""
	}
	return path
}

// withCopies adds the backups in some folders to a list, and sorts it, oldest first.
func withCopies(listed []*hkctlv1.Backup, folders ...string) []backupDocument {
	backups := []backupDocument{}
	for _, b := range listed {
		backups = append(backups, backupOf(b))
	}
	for _, folder := range folders {
		entries, _ := os.ReadDir(folder) // There is no folder before the first copy.
		for _, entry := range entries {
			name, isArchive := strings.CutSuffix(entry.Name(), archive.Extension)
			info, err := entry.Info()
			if _, _, named := archive.ParseName(name); err != nil || !isArchive || !named {
				continue
			}
			i := slices.IndexFunc(backups, func(b backupDocument) bool { return b.Name == name })
			if i < 0 {
				i, backups = len(backups), append(backups, backupOf(&hkctlv1.Backup{Name: name, Size: info.Size()}))
			}
			backups[i].File = filepath.Join(folder, entry.Name())
		}
	}
	slices.SortFunc(backups, func(x, y backupDocument) int { return cmp.Or(x.Time.Compare(y.Time), strings.Compare(x.Name, y.Name)) })
	return backups
}

// keptHere lists this machine's copies for the cluster that the command line means, which may have been destroyed.
func (a *app) keptHere() []backupDocument {
	name, err := a.clusterName()
	if err != nil {
		return nil
	}
	return a.keptHereOf(name)
}

func (a *app) keptHereOf(cluster string) []backupDocument {
	folder, err := a.home()
	if err != nil {
		return nil
	}
	var folders []string
	for _, kept := range folder.BackupFolders(cluster) {
		if a.clusterID == "" || a.clusterID == kept.ClusterID() {
			folders = append(folders, string(kept))
		}
	}
	return withCopies(nil, folders...)
}

// listBucket reads the cluster file's bucket from this machine. It returns nil if there is no file, or that names no bucket.
func (a *app) listBucket(ctx context.Context, of *home.Cluster) (*bucket.Bucket, []*hkctlv1.Backup, error) {
	if _, err := os.Stat(a.path(a.file)); errors.Is(err, fs.ErrNotExist) && a.file == defaultFile {
		return nil, nil, nil
	}
	cluster, _, err := a.load()
	if err != nil || cluster.Name != of.Name || cluster.Backup.S3 == nil {
		return nil, nil, err
	}
	// The file's other secrets are of no use here.
	unread := slices.DeleteFunc(config.Resolve(cluster, a.path(a.file), a.env.LookupEnv), func(f *hkctlv1.Finding) bool {
		return !strings.HasPrefix(f.GetPath(), "backup.")
	})
	if unread.HasError() {
		return nil, nil, refuse(unread.Err())
	}
	remote, err := bucket.Of(cluster, of.ID, a.env.Transport)
	if err != nil {
		return nil, nil, err
	}
	listed, err := remote.List(ctx)
	return remote, listed, err
}
