package converge

import (
	"cmp"
	"context"
	"fmt"
	"path"
	"slices"
	"strings"

	pb "github.com/hkctl/hkctl/proto/hkctl/v1"
)

const forwarding = "net.ipv4.ip_forward"

// emptySysctl is the undo of a sysctl whose value was empty, since an empty undo means that none is known.
const emptySysctl = "\n"

func (e *Engine) kernelItems() []*item {
	var items []*item
	for _, name := range e.desired.GetKernelModules() {
		it := &item{key: keyOf(kindModule, name), subject: "the kernel module " + name, want: name, perBoot: true}
		it.inspect = func(context.Context) (*drift, error) {
			// A built-in module may have no folder, so modprobe's word is taken for the boot.
			if e.matched(it) || e.disk.Exists("/sys/module/"+strings.ReplaceAll(name, "-", "_")) {
				return nil, nil
			}
			if e.awaitsExtraModules() {
				return nil, errBlocked
			}
			return &drift{fix: func(ctx context.Context) error { return e.command(ctx, "modprobe", "--", name) }}, nil
		}
		items = append(items, it)
	}
	sysctls := e.desired.GetSysctls()
	if e.desired.GetNetwork().GetNat() {
		sysctls = append(slices.Clip(sysctls), &pb.Sysctl{Key: forwarding, Value: "1"})
	}
	for i, sysctl := range sysctls {
		overridden := slices.ContainsFunc(sysctls[i+1:], func(later *pb.Sysctl) bool { return later.GetKey() == sysctl.GetKey() })
		if !overridden {
			items = append(items, e.sysctlItem(sysctl.GetKey(), sysctl.GetValue()))
		}
	}
	return items
}

// sysctlPath follows sysctl(8): if the first separator is a dot, dots and slashes swap.
func sysctlPath(key string) string {
	if i := strings.IndexAny(key, "./"); i >= 0 && key[i] == '.' {
		key = strings.NewReplacer(".", "/", "/", ".").Replace(key)
	}
	return "/proc/sys" + path.Clean("/"+key)
}

func (e *Engine) sysctlItem(name, value string) *item {
	key, file := keyOf(kindSysctl, name), sysctlPath(name)
	read := func() (string, error) {
		data, err := e.disk.Read(file)
		return strings.Join(strings.Fields(string(data)), " "), err
	}
	// The kernel may spell a value in its own way.
	spelt := strings.Join(strings.Fields(value), " ")
	return &item{key: key, subject: "the sysctl " + name, want: fingerprint(value), perBoot: true, inspect: func(context.Context) (*drift, error) {
		got, err := read()
		if err == nil && got == spelt {
			return nil, nil
		}
		return &drift{kind: "value", found: fmt.Sprintf("was %q, not %q", got, value), fix: func(context.Context) error {
			// Saved first, since after a crash the old value could not be read again.
			if owned := e.ledger.Owned[key]; owned.Undo == "" && err == nil {
				owned.Undo = cmp.Or(got, emptySysctl)
				e.setOwned(key, owned)
				e.saveLedger()
			}
			if err := e.disk.Set(file, value); err != nil {
				return fmt.Errorf("set %s to %q: %w", name, value, err)
			}
			if got, err := read(); err == nil {
				spelt = got
			}
			return nil
		}}, nil
	}}
}
