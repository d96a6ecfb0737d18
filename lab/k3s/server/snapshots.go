//go:build linux

package server

import (
	"cmp"
	"context"
	"errors"
	"fmt"
	"net/http"
	"os"
	"path/filepath"
	"slices"
	"strings"
	"time"

	"github.com/google/renameio/v2"
	"github.com/robfig/cron/v3"

	"github.com/hkctl/hkctl/lab/internal/broadcast"
	"github.com/hkctl/hkctl/lab/k3s/proc"
	"github.com/hkctl/hkctl/lab/k3s/signature"
	"github.com/hkctl/hkctl/lab/k3s/supervisor"
)

// ErrNoS3 refuses what would otherwise look like an upload.
var ErrNoS3 = errors.New("the lab's k3s does not support --etcd-s3")

// snapshots carries out one request, and returns the files that it concerned.
func (s *server) snapshots(ctx context.Context, request supervisor.SnapshotRequest) ([]supervisor.Snapshot, error) {
	if !s.managed {
		return nil, supervisor.Refusal{Status: http.StatusBadRequest, Reason: signature.NoEtcd}
	}
	s.snapshotting.Lock()
	defer s.snapshotting.Unlock()
	dir := cmp.Or(request.Dir, s.config.String("etcd-snapshot-dir"), s.path("db/snapshots"))
	if err := os.MkdirAll(dir, 0o700); err != nil {
		return nil, err
	}
	prefix := strings.Join(request.Names, "")
	if request.Operation == "save" {
		name := fmt.Sprintf("%s-%s-%d", prefix, s.node.Name, time.Now().Unix())
		return []supervisor.Snapshot{{Name: name}}, s.saveSnapshot(ctx, filepath.Join(dir, name))
	}
	files, err := listSnapshots(dir)
	switch request.Operation {
	case "delete":
		files = slices.DeleteFunc(files, func(f supervisor.Snapshot) bool { return !slices.Contains(request.Names, f.Name) })
	case "prune":
		files = slices.DeleteFunc(files, func(f supervisor.Snapshot) bool { return request.Retention < 1 || !strings.HasPrefix(f.Name, prefix) })
		files = files[:max(0, len(files)-request.Retention)]
	default:
		return files, err
	}
	for _, file := range files {
		err = errors.Join(err, os.Remove(file.Path))
	}
	return files, err
}

func (s *server) saveSnapshot(ctx context.Context, path string) error {
	proc.Infof("Saving etcd snapshot to %s", path)
	file, err := renameio.NewPendingFile(path, renameio.WithTempDir(filepath.Dir(path)), renameio.WithPermissions(0o600))
	if err != nil {
		return err
	}
	if err := s.etcd.Snapshot(ctx, file); err != nil {
		return errors.Join(err, file.Cleanup())
	}
	return file.CloseAtomicallyReplace()
}

// listSnapshots returns the files in dir, oldest first.
func listSnapshots(dir string) ([]supervisor.Snapshot, error) {
	entries, err := os.ReadDir(dir)
	var files []supervisor.Snapshot
	for _, entry := range entries {
		if info, err := entry.Info(); err == nil && info.Mode().IsRegular() {
			files = append(files, supervisor.Snapshot{
				Name: entry.Name(), Path: filepath.Join(dir, entry.Name()), Size: info.Size(), Created: info.ModTime(),
			})
		}
	}
	slices.SortStableFunc(files, func(a, b supervisor.Snapshot) int { return a.Created.Compare(b.Created) })
	return files, err
}

func (s *server) scheduleSnapshots(ctx context.Context) error {
	if !s.managed || s.config.Bool("etcd-disable-snapshots") {
		return nil
	}
	schedule, err := cron.ParseStandard(s.config.String("etcd-snapshot-schedule-cron"))
	if err != nil {
		return fmt.Errorf("invalid etcd-snapshot-schedule-cron: %w", err)
	}
	s.group.Go(func() error {
		for broadcast.Sleep(ctx, time.Until(schedule.Next(time.Now()))) {
			for _, operation := range []string{"save", "prune"} {
				_, err := s.snapshots(ctx, supervisor.SnapshotRequest{
					Operation: operation, Names: []string{s.config.String("etcd-snapshot-name")},
					Retention: s.config.Int("etcd-snapshot-retention"),
				})
				proc.Warn("Failed to take scheduled snapshot", err)
			}
		}
		return nil
	})
	return nil
}
