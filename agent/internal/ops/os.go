package ops

import (
	"cmp"
	"context"
	"errors"
	"regexp"
	"slices"
	"strings"

	"github.com/hkctl/hkctl/agent/internal/disk"
	"github.com/hkctl/hkctl/agent/internal/observe"
	"github.com/hkctl/hkctl/agent/internal/run"
	"github.com/hkctl/hkctl/agent/internal/state"
)

func (r Runner) transactional() bool {
	return slices.ContainsFunc([]string{"/usr/sbin", "/usr/bin", "/sbin", "/usr/local/sbin", "/usr/local/bin"}, func(dir string) bool {
		return disk.Of(r.Host).Exists(dir + "/transactional-update")
	})
}

func (r Runner) updateOS(ctx context.Context) (Result, error) {
	if !r.transactional() {
		result, err := run.Apt(ctx, r.Host.Commands, "update")
		if err == nil {
			// New packages are how a new kernel arrives.
			result, err = run.Apt(ctx, r.Host.Commands, "--with-new-pkgs", "upgrade")
		}
		return Result{Output: result.Output}, err
	}
	d := disk.Of(r.Host)
	mounts, err := d.Read("/proc/self/mounts")
	if err == nil {
		err = r.Store.EditEssentials(func(e *state.Essentials) { e.OSSnapshot = runningSnapshot(string(mounts)) })
	}
	if err != nil {
		return Result{}, err
	}
	// A rolling release needs a distribution upgrade, and a fixed one must not have it.
	method := "up"
	if observe.ReleaseField(d, "ID") == "opensuse-microos" {
		method = "dup"
	}
	return r.tool(ctx, run.Tool{Argv: []string{"transactional-update", "--non-interactive", "--drop-if-no-change", "cleanup", method}})
}

// runningSnapshot returns the number of the btrfs snapshot mounted on /, or "".
func runningSnapshot(mounts string) string {
	subvolume := regexp.MustCompile(`subvol=[^,]*/\.snapshots/([0-9]+)/snapshot`)
	for line := range strings.Lines(mounts) {
		if fields := strings.Fields(line); len(fields) > 3 && fields[1] == "/" {
			if match := subvolume.FindStringSubmatch(fields[3]); match != nil {
				return match[1]
			}
		}
	}
	return ""
}

func (r Runner) rollBackOS(ctx context.Context) (Result, error) {
	if !r.transactional() {
		return Result{}, errors.New("this operating system keeps no snapshots to roll back to; replace the node instead")
	}
	return r.tool(ctx, run.Tool{Argv: []string{"transactional-update", "--non-interactive", "rollback", cmp.Or(r.Store.Essentials().OSSnapshot, "last")}})
}
