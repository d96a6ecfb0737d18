package converge

import (
	"context"
	"errors"
	"fmt"
	"path"
	"slices"
	"strings"

	"github.com/hkctl/hkctl/agent/host"
	"github.com/hkctl/hkctl/agent/internal/fault"
	"github.com/hkctl/hkctl/agent/internal/run"
	pb "github.com/hkctl/hkctl/proto/hkctl/v1"
)

const (
	// policyLane keeps the agent from contending with itself for the policy's lock.
	policyLane = "selinux"
	moduleDir  = "/run/hkctl/selinux"
)

func (e *Engine) wantsSELinux() bool {
	return e.desired.GetSelinux() != nil && e.Host.SELinux.Mode() != host.SELinuxOff
}

func (e *Engine) policyItems() []*item {
	if !e.wantsSELinux() {
		return nil
	}
	want := e.desired.GetSelinux()
	mode, word, other := host.SELinuxEnforcing, "enforcing", "permissive"
	if want.GetPermissive() {
		mode, word, other = host.SELinuxPermissive, other, word
	}
	items := []*item{{key: keyOf(kindSELinux, "mode"), subject: "SELinux", want: word, perBoot: true, inspect: func(context.Context) (*drift, error) {
		if e.Host.SELinux.Mode() == mode {
			return nil, nil
		}
		return &drift{kind: "selinux", found: "was " + other, fix: func(context.Context) error {
			return e.Host.SELinux.SetEnforcing(mode == host.SELinuxEnforcing)
		}}, nil
	}}}
	for _, module := range want.GetModules() {
		items = append(items, e.moduleItem(module))
	}
	for _, boolean := range want.GetBooleans() {
		items = append(items, e.booleanItem(boolean))
	}
	return items
}

func (e *Engine) folderItems() []*item {
	if !e.wantsSELinux() {
		return nil
	}
	var items []*item
	for _, dir := range e.desired.GetSelinux().GetDirectories() {
		items = append(items, &item{key: keyOf(kindLabel, dir), subject: dir, want: dir, inspect: func(ctx context.Context) (*drift, error) {
			if e.awaitsVolume(dir) {
				return nil, errBlocked
			}
			if e.disk.Exists(dir) {
				return e.inspectLabel(ctx, dir, true)
			}
			return &drift{kind: "missing", found: "was missing", fix: func(ctx context.Context) error {
				return errors.Join(e.disk.MkdirAll(dir, 0o755), e.disk.Relabel(ctx, dir, true))
			}}, nil
		}})
	}
	return items
}

// moduleItem asks the policy store once in each boot, since an OS rollback can
// take a module away. Its undo is the fingerprint of the source last loaded.
func (e *Engine) moduleItem(module *pb.SELinuxModule) *item {
	name := module.GetName()
	it := &item{key: keyOf(kindPolicy, name), subject: "the SELinux module " + name, want: fingerprint(module.GetSource()), perBoot: true}
	it.inspect = func(context.Context) (*drift, error) {
		if name == "" || path.Base(name) != name || name[0] == '-' || name[0] == '.' {
			return nil, fmt.Errorf("%q cannot name an SELinux module", name)
		}
		if e.matched(it) {
			return nil, nil
		}
		unchanged := e.ledger.Owned[it.key].Undo == it.want
		return &drift{
			activity: "loading the SELinux module " + name, lane: policyLane, undo: it.want,
			fix: func(ctx context.Context) error {
				if unchanged && e.hasModule(ctx, name) {
					return nil
				}
				return e.loadModule(ctx, name, module.GetSource())
			},
			fixed: func() { e.policyChanged = true },
		}, nil
	}
	return it
}

func (e *Engine) modulesLoaded() bool {
	return !slices.ContainsFunc(e.desired.GetSelinux().GetModules(), func(module *pb.SELinuxModule) bool {
		return !e.settled(keyOf(kindPolicy, module.GetName()))
	})
}

func (e *Engine) hasModule(ctx context.Context, name string) (found bool) {
	list := run.Tool{Argv: []string{"semodule", "--list-modules"}, Line: func(line string) {
		fields := strings.Fields(line)
		found = found || len(fields) > 0 && fields[0] == name
	}}
	_, _ = list.Run(ctx, e.Host.Commands)
	return found
}

// isTypeEnforcement tells a .te source, whose first word after any comments is "module", from CIL.
func isTypeEnforcement(source string) bool {
	for line := range strings.Lines(source) {
		if line = strings.TrimSpace(line); line != "" && line[0] != '#' {
			return strings.HasPrefix(line, "module")
		}
	}
	return false
}

func (e *Engine) loadModule(ctx context.Context, name, source string) error {
	base := path.Join(moduleDir, name)
	defer func() { _ = e.disk.RemoveAll(moduleDir) }()
	file, steps := base+".cil", [][]string{{"semodule", "--install", base + ".cil"}}
	if isTypeEnforcement(source) {
		file, steps = base+".te", [][]string{
			{"checkmodule", "-M", "-m", "-o", base + ".mod", base + ".te"},
			{"semodule_package", "-o", base + ".pp", "-m", base + ".mod"},
			{"semodule", "--install", base + ".pp"},
		}
	}
	if err := e.disk.Write(ctx, file, []byte(source), 0o644); err != nil {
		return err
	}
	for _, argv := range steps {
		if err := e.changePolicy(ctx, argv...); err != nil {
			return err
		}
	}
	return nil
}

func (e *Engine) removeModule(ctx context.Context, name string) error {
	if e.Host.SELinux.Mode() == host.SELinuxOff || !e.hasModule(ctx, name) {
		return nil
	}
	return e.changePolicy(ctx, "semodule", "--remove", name)
}

// changePolicy names a busy lock as such. Like any failure, it is tried again.
func (e *Engine) changePolicy(ctx context.Context, argv ...string) error {
	result, err := run.Command(ctx, e.Host.Commands, argv...)
	if err != nil && (result.Printed("transaction lock") || result.Printed("read lock")) {
		return &fault.Error{Cause: pb.Cause_CAUSE_SELINUX_BUSY, Output: result.Output, Err: fmt.Errorf("another program holds the SELinux policy's lock: %w", err)}
	}
	return err
}

// booleanItem takes a name, which it turns on, or NAME=off.
func (e *Engine) booleanItem(text string) *item {
	name, setting, _ := strings.Cut(text, "=")
	value := "1"
	if slices.Contains([]string{"0", "off", "false"}, setting) {
		value = "0"
	}
	key := keyOf(kindBoolean, name)
	return &item{key: key, subject: "the SELinux boolean " + name, want: value, inspect: func(context.Context) (*drift, error) {
		// The file holds the current value and then the pending one.
		data, _ := e.disk.Read(path.Join("/sys/fs/selinux/booleans", path.Base(name)))
		got, _, _ := strings.Cut(strings.TrimSpace(string(data)), " ")
		if got == value {
			return nil, nil
		}
		d := &drift{kind: "value", found: "was not " + value, activity: "setting the SELinux boolean " + name, lane: policyLane}
		d.fix = func(ctx context.Context) error { return e.setBoolean(ctx, name, value) }
		if e.ledger.Owned[key].Undo == "" {
			d.undo = got
		}
		return d, nil
	}}
}

func (e *Engine) setBoolean(ctx context.Context, name, value string) error {
	return e.changePolicy(ctx, "setsebool", "-P", "--", name, value)
}
