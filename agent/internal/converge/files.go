package converge

import (
	"bytes"
	"cmp"
	"context"
	"errors"
	"fmt"
	"io/fs"
	"path"
	"slices"
	"strings"

	"github.com/hkctl/hkctl/agent/host"
	"github.com/hkctl/hkctl/agent/internal/disk"
	pb "github.com/hkctl/hkctl/proto/hkctl/v1"
	"github.com/hkctl/hkctl/proto/layout"
)

// passwordBackup is under /var, since an OS rollback takes /etc with it, and
// k3s refuses a node that has lost its password.
const passwordBackup = "/var/lib/hkctl/node-password"

func (e *Engine) fileItems() []*item {
	var items []*item
	for _, file := range e.desired.GetFiles() {
		items = append(items, e.fileItem(file.GetPath(), file.GetContent(), cmp.Or(fs.FileMode(file.GetMode()).Perm(), 0o600)))
	}
	if slices.ContainsFunc(e.desired.GetUnits(), func(u *pb.Unit) bool { return isK3s(u.GetName()) }) {
		items = append(items, &item{
			key: keyOf(kindPassword, ""), subject: layout.K3sNodePassword, path: layout.K3sNodePassword, inspect: e.inspectPassword,
		})
	}
	return items
}

func (e *Engine) fileItem(name string, content []byte, mode fs.FileMode) *item {
	return &item{
		key: keyOf(kindFile, name), subject: name, path: name, want: fingerprint(content, []byte(mode.String())),
		inspect: func(ctx context.Context) (*drift, error) {
			if name == layout.K3sJoinDropIn && e.k3sHeld() {
				return nil, errBlocked
			}
			d, err := e.inspectFile(ctx, name, content, mode)
			if err != nil {
				return nil, err
			}
			return e.keepingOriginal(keyOf(kindFile, name), name, d), nil
		},
	}
}

// inspectFile never puts content in what it found: it may be secret.
func (e *Engine) inspectFile(ctx context.Context, name string, content []byte, mode fs.FileMode) (*drift, error) {
	info, d, err := e.inspectPresence(name)
	if err != nil {
		return nil, err
	}
	if d == nil {
		if info.Size == int64(len(content)) && e.disk.Holds(name, content, e.readBuffer[:]) {
			return e.inspectAttributes(ctx, name, info, mode)
		}
		d = &drift{kind: "content", found: "had been edited"}
	}
	d.fix = func(ctx context.Context) error { return e.disk.Write(ctx, name, content, mode) }
	d.fixed = func() { e.noteWritten(name) }
	return d, nil
}

// inspectPresence returns a drift with no fix unless there is a regular file at the path.
func (e *Engine) inspectPresence(name string) (host.FileInfo, *drift, error) {
	if !path.IsAbs(name) {
		return host.FileInfo{}, nil, fmt.Errorf("the path %q is not absolute", name)
	}
	if e.awaitsVolume(name) {
		return host.FileInfo{}, nil, errBlocked
	}
	info, err := e.disk.Stat(name)
	switch {
	case errors.Is(err, fs.ErrNotExist):
		return info, &drift{kind: "missing", found: "was missing"}, nil
	case err != nil:
		return info, nil, err
	case info.Target != "":
		return info, &drift{kind: "content", found: "had been replaced by a link to " + info.Target}, nil
	case !info.Mode.IsRegular():
		return info, &drift{kind: "content", found: "was not a regular file"}, nil
	}
	return info, nil, nil
}

func (e *Engine) inspectAttributes(ctx context.Context, name string, info host.FileInfo, mode fs.FileMode) (*drift, error) {
	if info.Mode == mode {
		return e.inspectLabel(ctx, name, false)
	}
	return &drift{
		kind: "mode", found: fmt.Sprintf("had mode %04o, not %04o", info.Mode.Perm(), mode),
		fix: func(ctx context.Context) error {
			return errors.Join(e.disk.Chmod(name, mode), e.disk.Relabel(ctx, name, false))
		},
	}, nil
}

func (e *Engine) inspectLabel(ctx context.Context, name string, folder bool) (*drift, error) {
	labels, err := e.disk.Labels(ctx, name, folder)
	if err != nil || !labels.Wrong() {
		return nil, err
	}
	return &drift{
		kind: "label", label: labels.Have,
		found: fmt.Sprintf("had the SELinux label %s, not %s", cmp.Or(disk.LabelType(labels.Have), "(none)"), disk.LabelType(labels.Want)),
		// The agent never leaves a file of its own with a wrong label, so it is a fault even at first sight.
		late: !folder && !e.policyChanged, expected: e.policyChanged,
		fix: func(ctx context.Context) error { return e.disk.Relabel(ctx, name, folder) },
	}, nil
}

func (e *Engine) noteWritten(name string) {
	e.reloadDue = e.reloadDue || strings.HasPrefix(name, layout.UnitDir+"/")
}

// inspectPassword keeps the first password that k3s makes, which is the one that the cluster knows.
func (e *Engine) inspectPassword(context.Context) (*drift, error) {
	password, _ := e.disk.Read(layout.K3sNodePassword)
	backup, _ := e.disk.Read(passwordBackup)
	copyTo := func(name string, content []byte) func(context.Context) error {
		return func(ctx context.Context) error { return e.disk.Write(ctx, name, content, 0o600) }
	}
	switch {
	case bytes.Equal(password, backup):
		return nil, nil
	case len(backup) == 0:
		return &drift{expected: true, fix: copyTo(passwordBackup, password)}, nil
	case len(password) == 0:
		return &drift{kind: "missing", found: "was missing", late: true, fix: copyTo(layout.K3sNodePassword, backup)}, nil
	default:
		return &drift{kind: "content", found: "was not the one that the node joined with", late: true, fix: copyTo(layout.K3sNodePassword, backup)}, nil
	}
}
