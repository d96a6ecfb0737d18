package systemd

import (
	"errors"
	"fmt"
	"os"
	"strings"

	"golang.org/x/sys/unix"

	"github.com/hkctl/hkctl/lab/assets"
)

func hostTools() []assets.Tool {
	return []assets.Tool{
		{Program: "ip", Package: "iproute2"},
		{Program: "nft", Package: "nftables"},
		{Program: "nsenter", Package: "util-linux"},
		{Program: "mke2fs", Package: "e2fsprogs"},
	}
}

// Available says why this host cannot run systemd machines, or returns nil.
func Available() error {
	if os.Geteuid() != 0 {
		return errors.New("they need root; run this with sudo")
	}
	const container = "; a container must be privileged"
	ns, err := newNetns()
	if err != nil {
		return fmt.Errorf("they need namespaces: %w"+container, err)
	}
	ns.close()
	cgroups, err := parentCgroup()
	if err != nil {
		return fmt.Errorf("they need cgroups: %w"+container, err)
	}
	for _, h := range cgroups {
		if err := unix.Access(h.Dir, unix.W_OK); err != nil {
			return fmt.Errorf("they need to make cgroups in %s: %w"+container, h.Dir, err)
		}
	}
	if err := unix.Access(loopControl, unix.W_OK); err != nil {
		return fmt.Errorf("their disks need %s: %w"+container, loopControl, err)
	}
	if known, _ := os.ReadFile("/proc/filesystems"); !strings.Contains(string(known), "overlay") {
		if _, err := os.Stat("/lib/modules"); err != nil {
			return errors.New("they need overlayfs, which this kernel lacks; try modprobe overlay")
		}
	}
	return assets.CanInstall(append(hostTools(), assets.Mmdebstrap)...)
}
