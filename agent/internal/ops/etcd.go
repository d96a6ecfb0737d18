package ops

import (
	"context"
	"errors"
	"fmt"
	"io"
	"io/fs"
	"path"
	"slices"
	"strings"
	"time"

	"github.com/hkctl/hkctl/agent/host"
	"github.com/hkctl/hkctl/agent/internal/disk"
	"github.com/hkctl/hkctl/agent/internal/fault"
	"github.com/hkctl/hkctl/agent/internal/pause"
	"github.com/hkctl/hkctl/agent/internal/run"
	pb "github.com/hkctl/hkctl/proto/hkctl/v1"
	"github.com/hkctl/hkctl/proto/layout"
)

const (
	restorePath = "/var/lib/hkctl/snapshot-to-restore"
	// setAsideDir holds the data of the last wipe. It is outside db, all of which k3s treats as its own.
	setAsideDir = layout.K3sDataDir + "/server/db-set-aside"
	resetLimit  = 15 * time.Minute
	// k3s logs this at error level, and its exit status says little.
	resetDone = "Managed etcd cluster membership has been reset"
)

func (r Runner) saveSnapshot(ctx context.Context, name string) (Result, error) {
	var saved string
	// k3s tells a compressed snapshot only by its name, which a backup does not keep. The flag is
	// spelt as the config's key is, since k3s refuses two names for one flag.
	tool := run.Tool{Argv: []string{layout.K3sBinary, "etcd-snapshot", "save", "--etcd-snapshot-compress=false"}, Line: func(line string) {
		if before, _, ok := strings.Cut(line, " saved."); ok {
			if _, file, ok := strings.Cut(before, "Snapshot "); ok {
				saved = file
			}
		}
	}}
	if name != "" {
		tool.Argv = append(tool.Argv, "--name="+name)
	}
	result, err := r.tool(ctx, tool)
	if err != nil {
		return result, err
	}
	if saved == "" {
		return result, errors.New("k3s did not say which snapshot it saved")
	}
	file := path.Join(layout.K3sSnapshotDir, path.Base(saved))
	if _, err := r.Host.Files.Stat(file); err != nil {
		return result, fmt.Errorf("find the snapshot that k3s saved: %w", err)
	}
	result.Path = fault.Text(file)
	return result, nil
}

// deleteSnapshots goes through k3s, which also lists each file in Kubernetes.
func (r Runner) deleteSnapshots(ctx context.Context, name string) (Result, error) {
	files, err := r.Host.Files.List(layout.K3sSnapshotDir)
	if err != nil && !errors.Is(err, fs.ErrNotExist) {
		return Result{}, err
	}
	files = slices.DeleteFunc(files, func(file string) bool { return name == "" || !strings.HasPrefix(file, name+"-") })
	if len(files) == 0 {
		return Result{}, nil
	}
	return r.tool(ctx, run.Tool{Argv: append([]string{layout.K3sBinary, "etcd-snapshot", "delete"}, files...)})
}

func (r Runner) stopK3s(ctx context.Context) error {
	if unit, err := r.Host.Systemd.Unit(ctx, layout.K3sServerUnit); err == nil && unit.LoadState == "not-found" && unit.ActiveState == "inactive" {
		return nil
	}
	if err := r.Host.Systemd.Stop(ctx, layout.K3sServerUnit); err != nil {
		return fmt.Errorf("stop k3s: %w", err)
	}
	return r.await(ctx, layout.K3sServerUnit, "stop", func(unit host.Unit) bool {
		return !unit.Queued && (unit.ActiveState == "inactive" || unit.ActiveState == "failed")
	})
}

func (r Runner) resetEtcd(ctx context.Context, snapshot string) (Result, error) {
	d, done := disk.Of(r.Host), false
	tool := run.Tool{
		Argv: []string{layout.K3sBinary, "server", "--cluster-reset"},
		Line: func(line string) { done = done || strings.Contains(line, resetDone) },
	}
	if snapshot != "" {
		// First, so that k3s is left running if there is nothing to restore.
		if err := r.fetchSnapshot(ctx, snapshot); err != nil {
			return Result{}, err
		}
		defer func() { _ = d.Remove(restorePath) }()
		tool.Argv = append(tool.Argv, "--cluster-reset-restore-path="+restorePath, "--etcd-s3=false")
	} else if !d.Exists(layout.K3sEtcdData) {
		return Result{}, errors.New("this server has no data of etcd's, and a reset would found an empty cluster")
	}
	if err := r.stopK3s(ctx); err != nil {
		return Result{}, err
	}
	// k3s refuses a reset while it has a server to join, or the flag of an earlier one.
	if err := errors.Join(d.Delete(layout.K3sJoinDropIn), d.Delete(layout.K3sDatabaseDir+"/reset-flag")); err != nil {
		return Result{}, err
	}
	ctx, cancel := context.WithTimeout(ctx, resetLimit)
	defer cancel()
	result, err := r.tool(ctx, tool)
	switch {
	case done:
		return result, nil
	case err != nil:
		return result, err
	default:
		return result, errors.New("k3s ended without saying that it had reset etcd")
	}
}

// fetchSnapshot outlasts a restart of the controller, since the operation cannot run again.
func (r Runner) fetchSnapshot(ctx context.Context, sha256 string) error {
	source := disk.Checked(func(w io.Writer) error { return r.Download(ctx, sha256, w) }, sha256, "the snapshot")
	for attempt := 1; ; attempt++ {
		err := disk.Of(r.Host).Install(ctx, restorePath, 0o600, source)
		if err == nil || attempt == 12 || fault.Describe(err).GetCause() != pb.Cause_CAUSE_UNREACHABLE || !pause.For(ctx, 5*time.Second) {
			return err
		}
	}
}

// wipeEtcd leaves the snapshots where they are.
func (r Runner) wipeEtcd(ctx context.Context) (Result, error) {
	if err := r.stopK3s(ctx); err != nil {
		return Result{}, err
	}
	files := r.Host.Files
	names, err := files.List(layout.K3sDatabaseDir)
	if err != nil && !errors.Is(err, fs.ErrNotExist) {
		return Result{}, err
	}
	names = slices.DeleteFunc(names, func(name string) bool { return name == path.Base(layout.K3sSnapshotDir) })
	if len(names) == 0 {
		return Result{}, nil
	}
	if err := errors.Join(files.RemoveAll(setAsideDir), files.MkdirAll(setAsideDir, 0o700)); err != nil {
		return Result{}, err
	}
	// k3s will not start while one of these is newer than etcd's copy and differs, as after a restore. A join fetches them again.
	for _, name := range []string{"passwd", "encryption-config.json", "encryption-state.json"} {
		if file := path.Join(layout.K3sDataDir, "server/cred", name); disk.Of(r.Host).Exists(file) {
			if err := files.Rename(file, path.Join(setAsideDir, name)); err != nil {
				return Result{}, err
			}
		}
	}
	for _, name := range names {
		if err := files.Rename(path.Join(layout.K3sDatabaseDir, name), path.Join(setAsideDir, name)); err != nil {
			return Result{}, err
		}
	}
	return Result{Path: setAsideDir}, nil
}

// rotateToken gives the old token through the environment. k3s takes the new one only as a flag.
func (r Runner) rotateToken(ctx context.Context, tokens *pb.RotateToken) (Result, error) {
	return r.tool(ctx, run.Tool{
		Argv:    []string{layout.K3sBinary, "token", "rotate", "--new-token=" + tokens.GetNewToken()},
		Env:     []string{"K3S_TOKEN=" + tokens.GetOldToken()},
		Secrets: []string{tokens.GetOldToken(), tokens.GetNewToken()},
	})
}
