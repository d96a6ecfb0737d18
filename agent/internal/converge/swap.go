package converge

import (
	"context"
	"errors"
	"fmt"
	"path"
	"strconv"
	"strings"

	"github.com/hkctl/hkctl/agent/internal/run"
	"github.com/hkctl/hkctl/agent/internal/state"
)

// swapFile is under /var: btrfs cannot swap to a subvolume that has snapshots.
const swapFile = "/var/lib/hkctl/swapfile"

func (e *Engine) swapItems() []*item {
	var items []*item
	if size := e.desired.GetSwap().GetFileBytes(); size > 0 {
		items = append(items, e.swapFileItem(size))
	}
	if size := e.desired.GetSwap().GetZramBytes(); size > 0 {
		items = append(items, e.zramItem(size))
	}
	return items
}

func (e *Engine) swapping(device string) bool {
	swaps, _ := e.disk.Read("/proc/swaps")
	for line := range strings.Lines(string(swaps)) {
		if fields := strings.Fields(line); len(fields) > 0 && fields[0] == device {
			return true
		}
	}
	return false
}

func (e *Engine) swapFileItem(size uint64) *item {
	bytes := strconv.FormatUint(size, 10)
	it := &item{key: keyOf(kindSwapFile, ""), subject: swapFile, want: bytes, perBoot: true}
	it.inspect = func(context.Context) (*drift, error) {
		info, err := e.disk.Stat(swapFile)
		made := err == nil && (uint64(info.Size) == size || e.ledger.Owned[it.key].Want == bytes)
		if made && e.swapping(swapFile) {
			return nil, nil
		}
		return &drift{kind: "off", found: "was not in use", activity: "preparing swap", fix: func(ctx context.Context) error {
			if made && e.command(ctx, "swapon", swapFile) == nil {
				return nil
			}
			if err := e.removeSwapFile(ctx); err != nil {
				return err
			}
			err := e.makeSwapFile(ctx, bytes)
			if err != nil {
				_ = e.disk.Delete(swapFile) // Or it would fill the disk for nothing.
			}
			return err
		}}, nil
	}
	return it
}

func (e *Engine) makeSwapFile(ctx context.Context, bytes string) error {
	if err := e.disk.Write(ctx, swapFile, nil, 0o600); err != nil {
		return err
	}
	// btrfs needs copy-on-write off while the file is empty. Other file systems refuse the flag, and need none.
	_ = e.command(ctx, "chattr", "+C", swapFile)
	for _, argv := range [][]string{{"fallocate", "--length", bytes, swapFile}, {"mkswap", swapFile}, {"swapon", swapFile}} {
		if err := e.command(ctx, argv...); err != nil {
			return err
		}
	}
	return nil
}

func (e *Engine) removeSwapFile(ctx context.Context) error {
	if e.swapping(swapFile) {
		if err := e.command(ctx, "swapoff", swapFile); err != nil {
			return err
		}
	}
	return e.disk.Delete(swapFile)
}

func (e *Engine) zramItem(size uint64) *item {
	it := &item{key: keyOf(kindZram, ""), subject: "zram", want: strconv.FormatUint(size, 10), perBoot: true}
	it.inspect = func(context.Context) (*drift, error) {
		owned := e.ledger.Owned[it.key]
		if e.matched(it) && e.swapping(owned.Undo) {
			return nil, nil
		}
		if e.awaitsExtraModules() {
			return nil, errBlocked
		}
		d := &drift{kind: "off", found: "was not in use", activity: "preparing zram"}
		d.fix = func(ctx context.Context) (err error) {
			if err = e.removeZram(ctx, owned); err == nil {
				d.undo, err = e.makeZram(ctx, it.want)
			}
			return err
		}
		return d, nil
	}
	return it
}

func (e *Engine) makeZram(ctx context.Context, bytes string) (device string, err error) {
	if err := e.command(ctx, "modprobe", "zram"); err != nil {
		return "", err
	}
	result, err := run.Command(ctx, e.Host.Commands, "zramctl", "--find", "--size", bytes)
	if err != nil {
		return "", err
	}
	if len(result.Output) > 0 {
		device = result.Output[len(result.Output)-1]
	}
	if !strings.HasPrefix(device, "/dev/zram") {
		return "", fmt.Errorf("zramctl named no device: %q", result.Output)
	}
	if err = e.command(ctx, "mkswap", device); err == nil {
		// Above a swap file, which is far slower.
		err = e.command(ctx, "swapon", "--priority", "100", device)
	}
	if err != nil {
		return "", errors.Join(err, e.command(ctx, "zramctl", "--reset", device))
	}
	return device, nil
}

// removeZram leaves alone a device of an earlier boot, whose name may be another's by now.
func (e *Engine) removeZram(ctx context.Context, owned state.Owned) error {
	device := owned.Undo
	if device == "" || owned.Boot != e.boot {
		return nil
	}
	if e.swapping(device) {
		if err := e.command(ctx, "swapoff", device); err != nil {
			return err
		}
	}
	if !e.disk.Exists("/sys/block/" + path.Base(device)) {
		return nil
	}
	return e.command(ctx, "zramctl", "--reset", device)
}
