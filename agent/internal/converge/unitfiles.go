package converge

import (
	"context"
	"fmt"
	"path"
	"strings"

	pb "github.com/hkctl/hkctl/proto/hkctl/v1"
	"github.com/hkctl/hkctl/proto/layout"
)

// conditionsDropIn follows the path of a unit's file.
const conditionsDropIn = ".d/50-hkctl-conditions.conf"

func (e *Engine) unitFileItems() []*item {
	var items []*item
	for _, want := range e.desired.GetUnits() {
		file := unitPath(want.GetName())
		if !validUnitName(want.GetName()) {
			continue
		}
		if want.GetContent() != "" {
			items = append(items, e.fileItem(file, []byte(want.GetContent()), 0o644))
		}
		if isK3s(want.GetName()) && e.desired.GetNetwork().GetFirewall() != nil {
			items = append(items, e.fileItem(file+firewallDropIn, []byte(firewallDropInText), 0o644))
		}
		name := file + conditionsDropIn
		if text, err := conditions(want, e.desired.GetMounts()); err != nil {
			items = append(items, &item{key: keyOf(kindFile, name), subject: name, path: name, inspect: func(context.Context) (*drift, error) { return nil, err }})
		} else if text != "" {
			items = append(items, e.fileItem(name, []byte("[Unit]\n"+text), 0o644))
		}
	}
	return items
}

func unitPath(name string) string { return path.Join(layout.UnitDir, name) }

func validUnitName(name string) bool {
	return strings.Contains(name, ".") && !strings.ContainsAny(name, "/ \t\r\n")
}

// conditions holds systemd to a unit's start conditions at boot too, when the
// agent has no say. k3s also waits for the volumes, or pods would write under them.
func conditions(want *pb.Unit, mounts []*pb.Mount) (string, error) {
	var text strings.Builder
	var err error
	add := func(setting, path string) {
		if !strings.HasPrefix(path, "/") || strings.ContainsAny(path, "\r\n\x00") || strings.TrimRight(path, " \t\\") != path {
			err = fmt.Errorf("the path %q cannot be written in a unit", path)
		}
		text.WriteString(setting + strings.ReplaceAll(path, "%", "%%") + "\n")
	}
	for _, path := range want.GetStartConditions() {
		add("ConditionPathExists=|", path)
	}
	if isK3s(want.GetName()) {
		for _, mount := range mounts {
			add("ConditionPathIsMountPoint=", mount.GetPath())
		}
	}
	return text.String(), err
}

// reloadItem has the unit files' fingerprint, so that a crash between a write and the reload loses neither.
func (e *Engine) reloadItem(machine []*item) *item {
	var files []string
	for _, it := range machine {
		if strings.HasPrefix(it.path, layout.UnitDir+"/") {
			files = append(files, it.path, it.want)
		}
	}
	it := &item{key: keyOf(kindReload, ""), subject: "systemd", want: fingerprint(files...)}
	it.inspect = func(context.Context) (*drift, error) {
		if !e.reloadDue && (e.matched(it) || len(files) == 0) {
			return nil, nil
		}
		e.disown(it.key)
		return &drift{expected: true, fix: func(ctx context.Context) error {
			if err := e.Host.Systemd.Reload(ctx); err != nil {
				return fmt.Errorf("reload systemd: %w", err)
			}
			e.reloadDue = false
			e.look(ctx)
			return nil
		}}, nil
	}
	return it
}

// reads reports whether a unit reads a file when it starts.
func reads(unit *pb.Unit, file string) bool {
	own := unitPath(unit.GetName())
	switch {
	case file == "":
		return false
	case strings.HasPrefix(file, own), strings.Contains(unit.GetContent(), file):
		return true
	case isK3s(unit.GetName()):
		return file == layout.K3sBinary || strings.HasPrefix(file, "/etc/rancher/") || strings.HasPrefix(file, layout.K3sDataDir+"/agent/etc/")
	default:
		return unit.GetName() == layout.ControllerUnit && belongsToController(file)
	}
}

func belongsToController(file string) bool {
	return file == layout.ControllerBinary || file == layout.MemberPath || file == layout.RecordKeysPath || strings.HasPrefix(file, unitPath(layout.ControllerUnit))
}

// needs reports whether a unit must not start until an item matches.
func needs(unit *pb.Unit, it *item) bool {
	switch {
	case isK3s(unit.GetName()):
		return !belongsToController(it.path)
	case it.step() == string(kindPackages):
		return unit.GetContent() == "" && unit.GetName() != layout.ControllerUnit
	default:
		return reads(unit, it.path)
	}
}
