package converge

import (
	"context"
	"errors"
	"io/fs"
	"path"
	"slices"
	"strings"

	"github.com/hkctl/hkctl/agent/internal/state"
	pb "github.com/hkctl/hkctl/proto/hkctl/v1"
	"github.com/hkctl/hkctl/proto/layout"
)

// isOwnPath reports whether only hkctl puts a file at a path, so that there is no original.
func isOwnPath(name string) bool {
	return slices.Contains([]string{
		layout.MemberPath, layout.K3sConfig, layout.K3sRegistries, layout.K3sJoinDropIn, layout.K3sFoundDropIn, layout.K3sFlannelDropIn,
		layout.MultipathRules, layout.FirewallRules, rebootHook, unitPath(layout.K3sServerUnit), unitPath(layout.K3sAgentUnit), unitPath(layout.ControllerUnit),
	}, name) || layout.Within(name, layout.UnitDir) && (strings.HasSuffix(name, conditionsDropIn) || strings.HasSuffix(name, firewallDropIn))
}

// resumeOriginals owns each path that was taken over, even if the ledger did not get to say so.
func (e *Engine) resumeOriginals() {
	for _, note := range e.originals.Notes() {
		if !e.known(note.Key) {
			e.setOwned(note.Key, state.Owned{})
		}
	}
}

// keepingOriginal makes an item's first change to a path keep what is there. A file that already
// matches is kept too. A path that an older agent took over has no original left to keep.
func (e *Engine) keepingOriginal(key state.Key, name string, d *drift) *drift {
	if isOwnPath(name) || e.known(key) {
		return d
	}
	if d == nil {
		d = &drift{expected: true, fix: func(context.Context) error { return nil }}
	}
	change := d.fix
	d.fix = func(ctx context.Context) error {
		if !e.originals.Has(name) {
			if err := e.originals.Keep(ctx, key, name); err != nil {
				return err
			}
		}
		e.setOwned(key, state.Owned{})
		return change(ctx)
	}
	return d
}

// putBack gives a path up, and reports false if nothing says what was there before.
func (e *Engine) putBack(ctx context.Context, key state.Key, name string) (bool, error) {
	note, err := e.originals.Note(name)
	if errors.Is(err, fs.ErrNotExist) {
		return false, nil
	}
	if err == nil {
		err = e.originals.PutBack(ctx, note)
	}
	if err != nil {
		return false, err
	}
	e.noteWritten(name)
	// A key with no note would be taken for an older agent's, and the path overwritten unkept.
	owned := e.ledger.Owned[key]
	delete(e.ledger.Owned, key)
	if err = e.Store.SetLedger(e.ledger); err == nil {
		err = e.originals.Forget(name)
	}
	if err != nil {
		e.setOwned(key, owned)
	}
	return true, err
}

// releaseFile undoes a file that has left the desired state.
func (e *Engine) releaseFile(ctx context.Context, name string) error {
	if isOwnPath(name) {
		return e.disk.Delete(name)
	}
	noted, err := e.putBack(ctx, keyOf(kindFile, name), name)
	if !noted && err == nil && e.disk.Exists(name) {
		e.Status.Event(pb.Severity_SEVERITY_WARNING, "file-left",
			name+" was left as it is, since an older agent did not record whether it made that file; delete it if it is not needed")
	}
	return err
}

// volumeAbsent reports whether a file is on a volume that is yet to be mounted in this boot.
func (e *Engine) volumeAbsent(name string) bool {
	return slices.ContainsFunc(e.desired.GetMounts(), func(mount *pb.Mount) bool {
		dir := path.Clean(mount.GetPath())
		return layout.Within(name, dir) && e.ledger.Owned[keyOf(kindMount, dir)].Want != "" && !e.mounted(dir)
	})
}
