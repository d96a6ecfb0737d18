package cli

import (
	"context"
	"errors"
	"io/fs"
	"os"
	"slices"
	"strings"

	"github.com/hkctl/hkctl/controller/internal/adapter/archive"
	"github.com/hkctl/hkctl/controller/internal/adapter/bucket"
	"github.com/hkctl/hkctl/controller/internal/model/config"
	hkctlv1 "github.com/hkctl/hkctl/proto/hkctl/v1"
)

// saveLocalCopy downloads a backup to the operator's home, and returns its path.
func (a *app) saveLocalCopy(ctx context.Context, s *session, name string) (string, error) {
	defer a.waitFor("copying " + name + " to this machine")()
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

// withLocalCopies adds this machine's copies to a list, and sorts it.
func (a *app) withLocalCopies(s *session, listed []*hkctlv1.Backup) []backupDocument {
	backups := []backupDocument{}
	for _, b := range listed {
		backups = append(backups, backupOf(b))
	}
	var entries []os.DirEntry
	if folder, err := a.home(); err == nil {
		entries, _ = os.ReadDir(string(folder.Backups(s.cluster))) // There is no folder before the first copy.
	}
	for _, entry := range entries {
		name := strings.TrimSuffix(entry.Name(), archive.Extension)
		info, err := entry.Info()
		path := a.localCopy(s, name)
		if err != nil || path == "" {
			continue
		}
		i := slices.IndexFunc(backups, func(b backupDocument) bool { return b.Name == name })
		if i < 0 {
			i, backups = len(backups), append(backups, backupOf(&hkctlv1.Backup{Name: name, Size: info.Size()}))
		}
		backups[i].File = path
	}
	slices.SortFunc(backups, func(x, y backupDocument) int { return strings.Compare(x.Name, y.Name) })
	return backups
}

// listBucket reads the cluster file's bucket from this machine. It returns nil if there is no file, or that names no bucket.
func (a *app) listBucket(ctx context.Context, s *session) (*bucket.Bucket, []*hkctlv1.Backup, error) {
	if _, err := os.Stat(a.path(a.file)); errors.Is(err, fs.ErrNotExist) && a.file == defaultFile {
		return nil, nil, nil
	}
	cluster, _, err := a.load()
	if err != nil || cluster.Name != s.cluster.Name || cluster.Backup.S3 == nil {
		return nil, nil, err
	}
	// The file's other secrets are of no use here.
	unread := slices.DeleteFunc(config.Resolve(cluster, a.path(a.file), a.env.LookupEnv), func(f *hkctlv1.Finding) bool {
		return !strings.HasPrefix(f.GetPath(), "backup.")
	})
	if unread.HasError() {
		return nil, nil, refuse(unread.Err())
	}
	remote, err := bucket.Of(cluster, s.cluster.ID, a.env.Transport)
	if err != nil {
		return nil, nil, err
	}
	listed, err := remote.List(ctx)
	return remote, listed, err
}
