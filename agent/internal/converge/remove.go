package converge

import (
	"cmp"
	"context"
	"errors"
	"io/fs"
	"maps"
	"slices"
	"strings"

	"github.com/hkctl/hkctl/agent/internal/state"
	"github.com/hkctl/hkctl/proto/layout"
)

// removalItems undo what an earlier state had, units before their files.
func (e *Engine) removalItems(wanted map[state.Key]bool) []*item {
	rank := func(key state.Key) int {
		k, _ := splitKey(key)
		return -slices.Index([]kind{kindEnabled, kindUnit}, k)
	}
	keys := slices.SortedFunc(maps.Keys(e.ledger.Owned), func(a, b state.Key) int { return cmp.Or(rank(a)-rank(b), cmp.Compare(a, b)) })
	var items []*item
	for _, key := range keys {
		if wanted[key] {
			continue
		}
		k, name := splitKey(key)
		items = append(items, &item{key: key, subject: name, want: "removed", removal: true, inspect: func(context.Context) (*drift, error) {
			switch {
			case !e.known(key):
				return nil, nil
			case k == kindFile && e.volumeAbsent(name),
				k == kindMount && e.stillMounted(func(inner, _ string) bool { return inner != name && layout.Within(inner, name) }):
				return nil, errBlocked
			}
			return e.undo(k, name, e.ledger.Owned[key]), nil
		}})
	}
	return items
}

// undo returns nil for what stays: data, packages, loaded modules and labels.
func (e *Engine) undo(k kind, name string, owned state.Owned) *drift {
	d := &drift{}
	switch k {
	case kindUnit, kindEnabled:
		return e.undoUnit(k, name, owned)
	case kindFile, kindBinary:
		if name == layout.AgentBinary || name == unitPath(layout.AgentUnit) || name == unitPath(layout.AgentRollbackUnit) {
			return nil
		}
		d.fix = func(context.Context) error { return e.disk.Delete(name) }
		if k == kindFile {
			d.fix = func(ctx context.Context) error { return e.releaseFile(ctx, name) }
		}
		d.fixed = func() { e.noteWritten(name) }
	case kindLink:
		if info, err := e.disk.Stat(name); err != nil || info.Target == "" || info.Target != owned.Want {
			return nil
		}
		d.fix = func(context.Context) error { return e.disk.Delete(name) }
	case kindSpare:
		d.fix = func(context.Context) error {
			return errors.Join(e.disk.Delete(sparePath(name, current)), e.disk.Delete(sparePath(name, previous)))
		}
	case kindVLAN:
		d.fix = func(context.Context) error { return e.Host.Network.DeleteInterface(name) }
	case kindRoute:
		d.fix = func(context.Context) error { return e.removeDefaultRoute(owned.Undo) }
	case kindFloatingIP:
		d.fix = func(context.Context) error { return e.removeFloatingIP(name, owned.Undo) }
	case kindRules:
		d.fix = func(ctx context.Context) error { return e.Host.Network.LoadRules(ctx, dropTable(name)) }
	case kindDNS:
		d.fix = func(ctx context.Context) error { return e.restoreResolver(ctx, owned.Undo) }
	case kindSysctl:
		if owned.Undo == "" {
			return nil
		}
		d.fix = func(context.Context) error {
			if err := e.disk.Set(sysctlPath(name), strings.TrimSuffix(owned.Undo, emptySysctl)); !errors.Is(err, fs.ErrNotExist) {
				return err
			}
			return nil
		}
	case kindSwapFile:
		d.activity, d.fix = "removing the swap file", e.removeSwapFile
	case kindZram:
		d.activity, d.fix = "removing zram", func(ctx context.Context) error { return e.removeZram(ctx, owned) }
	case kindMount:
		d.activity, d.fix = "unmounting "+name, func(ctx context.Context) error { return e.unmount(ctx, name) }
	case kindPolicy:
		d.activity, d.lane = "removing the SELinux module "+name, policyLane
		d.fix = func(ctx context.Context) error { return e.removeModule(ctx, name) }
		d.fixed = func() { e.policyChanged = true }
	case kindBoolean:
		if owned.Undo == "" {
			return nil
		}
		d.activity, d.lane = "resetting the SELinux boolean "+name, policyLane
		d.fix = func(ctx context.Context) error { return e.setBoolean(ctx, name, owned.Undo) }
	default:
		return nil
	}
	return d
}
