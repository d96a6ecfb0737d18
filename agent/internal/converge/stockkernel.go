package converge

import (
	"context"
	"path"
	"slices"
	"strings"

	"github.com/hkctl/hkctl/agent/internal/observe"
)

const (
	rebootFlag = "/run/reboot-required"
	// Every kernel package runs the scripts in this folder.
	rebootHook     = "/etc/kernel/postinst.d/hkctl-reboot"
	rebootHookText = "#!/bin/sh\n# Tells hk-agent that the new kernel needs a reboot.\ntouch " + rebootFlag + "\n"
)

func (e *Engine) runsOn(distributions ...string) bool {
	return slices.Contains(distributions, observe.ReleaseField(e.disk, "ID"))
}

// kernels returns the release that is running and, if it differs, the one that was installed last.
func (e *Engine) kernels() []string {
	running, err := e.disk.Read("/proc/sys/kernel/osrelease")
	if err != nil {
		return nil
	}
	releases := []string{strings.TrimSpace(string(running))}
	// The first is Ubuntu's link, and the second Debian's.
	for _, link := range []string{"/boot/vmlinuz", "/vmlinuz"} {
		info, _ := e.disk.Stat(link)
		if next, ok := strings.CutPrefix(path.Base(info.Target), "vmlinuz-"); ok {
			return slices.Compact(append(releases, next))
		}
	}
	return releases
}

// rebootHookItems make a new kernel ask for a reboot. Otherwise that is left to packages that an image may lack.
func (e *Engine) rebootHookItems() []*item {
	if !e.runsOn("debian", "ubuntu") {
		return nil
	}
	it := e.fileItem(rebootHook, []byte(rebootHookText), 0o755)
	inspectFile := it.inspect
	it.inspect = func(ctx context.Context) (*drift, error) {
		d, err := inspectFile(ctx)
		if d == nil || len(e.kernels()) < 2 {
			return d, err
		}
		// A kernel came while there was no hook.
		writeHook := d.fix
		d.fix = func(ctx context.Context) error {
			if err := e.disk.Write(ctx, rebootFlag, nil, 0o644); err != nil {
				return err
			}
			return writeHook(ctx)
		}
		return d, nil
	}
	return []*item{it}
}

// extraModuleItems install linux-modules-extra for each of Ubuntu's kernels that
// lacks a wanted module, the next one included, so that a boot needs no download.
// The metapackage that would follow the kernel also brings all the firmware.
func (e *Engine) extraModuleItems() []*item {
	modules := e.desired.GetKernelModules()
	if e.desired.GetSwap().GetZramBytes() > 0 {
		modules = append(slices.Clip(modules), "zram")
	}
	if len(modules) == 0 || !e.runsOn("ubuntu") {
		return nil
	}
	// complete is the kernels when they last needed nothing.
	var complete []string
	return []*item{{key: extraModulesKey, subject: "the extra kernel modules", want: fingerprint(modules...), inspect: func(ctx context.Context) (*drift, error) {
		kernels := e.kernels()
		if len(kernels) > 1 && e.updatingOS() {
			kernels = kernels[:1] // The update holds apt's lock.
		}
		if slices.Equal(kernels, complete) {
			return nil, nil
		}
		var packages []string
		for _, release := range kernels {
			lacks := func(module string) bool {
				return e.command(ctx, "modprobe", "--dry-run", "--set-version", release, "--", module) != nil
			}
			if slices.ContainsFunc(modules, lacks) {
				packages = append(packages, "linux-modules-extra-"+release)
			}
		}
		if packages = e.missingPackages(packages); len(packages) == 0 {
			complete = kernels
			return nil, nil
		}
		return &drift{kind: "missing", expected: true, lane: aptLane, activity: "installing " + strings.Join(packages, ", "), fix: func(ctx context.Context) error {
			// Marked so, apt keeps a package for as long as it keeps the kernel.
			return e.installPackages(ctx, packages, "--mark-auto")
		}}, nil
	}}}
}

func (e *Engine) updatingOS() bool {
	for _, op := range e.operations {
		if op.GetUpdateOs() != nil {
			return true
		}
	}
	return false
}

// awaitsExtraModules reports whether loading a module may fail for a cause that another item reports.
func (e *Engine) awaitsExtraModules() bool {
	return e.tracks[extraModulesKey] != nil && !e.settled(extraModulesKey)
}
