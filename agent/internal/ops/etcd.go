package ops

import (
	"cmp"
	"context"
	"errors"
	"fmt"
	"io"
	"io/fs"
	"maps"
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
	// resetFlag is k3s's own record that a reset has replaced the data.
	resetFlag = layout.K3sDatabaseDir + "/reset-flag"
	// resetDone tells a reset that went through from one that failed, when a part of k3s dies during its shutdown.
	resetDone = "Managed etcd cluster membership has been reset"
)

// saveSnapshot goes by the files, since k3s exits with status 0 when etcd refuses the snapshot.
func (r Runner) saveSnapshot(ctx context.Context, name string) (Result, error) {
	// k3s tells a compressed snapshot only by its name, which a backup does not keep. The flag is
	// spelt as the config's key is, since k3s refuses two names for one flag.
	name = cmp.Or(name, "on-demand")
	tool := run.Tool{Argv: []string{layout.K3sBinary, "etcd-snapshot", "save", "--etcd-snapshot-compress=false", "--name=" + name}}
	before, err := r.snapshotsNamed(name)
	if err != nil {
		return Result{}, err
	}
	result, err := r.tool(ctx, tool)
	if err != nil {
		return result, err
	}
	after, err := r.snapshotsNamed(name)
	if err != nil {
		return result, err
	}
	// Names end in the time, so the last is the newest.
	for _, file := range slices.Backward(slices.Sorted(maps.Keys(after))) {
		if after[file] != before[file] && path.Ext(file) != ".part" {
			result.Path = fault.Text(path.Join(layout.K3sSnapshotDir, file))
			return result, nil
		}
	}
	return result, errors.New("k3s wrote no snapshot to " + layout.K3sSnapshotDir + "; its log says why")
}

// snapshotsNamed returns the files that were saved under a name.
func (r Runner) snapshotsNamed(name string) (map[string]host.FileInfo, error) {
	names, err := r.Host.Files.List(layout.K3sSnapshotDir)
	if err != nil && !errors.Is(err, fs.ErrNotExist) {
		return nil, fmt.Errorf("list k3s's snapshots: %w", err)
	}
	files := map[string]host.FileInfo{}
	for _, file := range names {
		if info, err := r.Host.Files.Stat(path.Join(layout.K3sSnapshotDir, file)); err == nil && strings.HasPrefix(file, name+"-") {
			files[file] = info
		}
	}
	return files, nil
}

// deleteSnapshots goes through k3s, which also lists each file in Kubernetes.
func (r Runner) deleteSnapshots(ctx context.Context, name string) (Result, error) {
	files, err := r.snapshotsNamed(name)
	if err != nil || name == "" || len(files) == 0 {
		return Result{}, err
	}
	return r.tool(ctx, run.Tool{Argv: append([]string{layout.K3sBinary, "etcd-snapshot", "delete"}, slices.Sorted(maps.Keys(files))...)})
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
	if err := errors.Join(d.Delete(layout.K3sJoinDropIn), d.Delete(resetFlag)); err != nil {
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
	case ctx.Err() != nil:
		return result, fmt.Errorf("k3s did not finish the reset: %w", ctx.Err())
	case !d.Exists(resetFlag):
		return result, errors.New("k3s ended before it had reset etcd")
	}
	return result, nil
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
func (r Runner) wipeEtcd(ctx context.Context, keys bool) (Result, error) {
	if err := r.stopK3s(ctx); err != nil {
		return Result{}, err
	}
	files := r.Host.Files
	names, err := files.List(layout.K3sDatabaseDir)
	if err != nil && !errors.Is(err, fs.ErrNotExist) {
		return Result{}, err
	}
	names = slices.DeleteFunc(names, func(name string) bool { return name == path.Base(layout.K3sSnapshotDir) })
	if len(names) == 0 && !keys {
		return Result{}, nil
	}
	if err := errors.Join(files.RemoveAll(setAsideDir), files.MkdirAll(setAsideDir, 0o700)); err != nil {
		return Result{}, err
	}
	// k3s will not start while one of these is newer than etcd's copy and differs, as after a restore. A join fetches them again.
	secrets := []string{"tls", "cred/passwd", "cred/encryption-config.json", "cred/encryption-state.json"}
	if keys {
		// A cut in power can leave any of them empty.
		secrets = []string{"cred", "tls", "token"}
	}
	for _, name := range secrets {
		if file := path.Join(layout.K3sDataDir, "server", name); disk.Of(r.Host).Exists(file) {
			if err := files.Rename(file, path.Join(setAsideDir, path.Base(name))); err != nil {
				return Result{}, err
			}
		}
	}
	return Result{Path: setAsideDir}, r.setAside(layout.K3sDatabaseDir, setAsideDir)
}

// setAside moves what a folder holds to another. Nothing can be renamed off a volume, so there it stays in a folder on the volume.
func (r Runner) setAside(dir, target string) error {
	const onVolume = "set-aside"
	files, mounts := r.Host.Files, disk.Of(r.Host).Mounts()
	isVolume := func(name string) bool {
		return slices.ContainsFunc(mounts, func(m disk.Mount) bool { return m.Dir == name })
	}
	names, err := files.List(dir)
	if err != nil && !errors.Is(err, fs.ErrNotExist) {
		return err
	}
	names = slices.DeleteFunc(names, func(name string) bool {
		return name == onVolume || name == "lost+found" || path.Join(dir, name) == layout.K3sSnapshotDir
	})
	if isVolume(dir) && len(names) > 0 {
		target = path.Join(dir, onVolume)
		if err := errors.Join(files.RemoveAll(target), files.MkdirAll(target, 0o700)); err != nil {
			return err
		}
	}
	for _, name := range names {
		move := files.Rename
		if isVolume(path.Join(dir, name)) {
			move = r.setAside
		}
		if err := move(path.Join(dir, name), path.Join(target, name)); err != nil {
			return err
		}
	}
	return nil
}

// rotateToken gives the old token through the environment. k3s takes the new one only as a flag.
// A server that has restarted since an earlier try accepts only the new token, and rotating to that again changes nothing.
func (r Runner) rotateToken(ctx context.Context, tokens *pb.RotateToken) (Result, error) {
	rotateWith := func(token string) (Result, error) {
		return r.tool(ctx, run.Tool{
			Argv:    []string{layout.K3sBinary, "token", "rotate", "--new-token=" + tokens.GetNewToken()},
			Env:     []string{"K3S_TOKEN=" + token},
			Secrets: []string{tokens.GetOldToken(), tokens.GetNewToken()},
		})
	}
	result, err := rotateWith(tokens.GetOldToken())
	if err != nil {
		if repeated, err := rotateWith(tokens.GetNewToken()); err == nil {
			return repeated, nil
		}
	}
	return result, err
}
