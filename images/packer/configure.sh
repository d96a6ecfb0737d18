#!/bin/sh
# Sets the system up as a node.
#
#   configure.sh [ROOT]
#
# ROOT is the image's root folder, by default that of the running system.
set -eu
umask 022

root=${1:-}
units=$root/etc/systemd/system

put() {
	mkdir -p "${1%/*}"
	cat >"$1"
}

# health-checker can reboot a node undrained, and its place in the boot order can make systemd skip user data.
# But it is what tells the boot loader that a boot succeeded, so a mask could send a node back to an
# older snapshot. GRUB reads a flag; the others go by boot-complete.target, which requires this unit.
if [ -e "$root/usr/lib/systemd/system/health-checker.service" ]; then
	put "$units/health-checker.service" <<'UNIT'
[Unit]
Description=Tell the boot loader that this boot succeeded

[Service]
Type=oneshot
RemainAfterExit=yes
ExecStart=-/usr/bin/grub2-editenv - set health_checker_flag=0

[Install]
RequiredBy=boot-complete.target
WantedBy=default.target
UNIT
fi
# After a failed boot, GRUB falls back to a snapshot that these name: so far, one with no agent.
rm -f "$root/var/lib/misc/health-check.state" "$root/var/lib/misc/transactional-update.state"

# A server with no public address can start before Hetzner has attached its only card.
# cloud-init looks for one once, and without it never reads the user data.
put "$units/cloud-init-local.service.d/hkctl.conf" <<'UNIT'
[Service]
ExecStartPre=-/usr/bin/timeout 120 /bin/sh -c 'until ls -d /sys/class/net/*/device >/dev/null 2>&1; do sleep 1; udevadm settle; done'
UNIT

put "$root/etc/NetworkManager/conf.d/hkctl.conf" <<'CONF'
[keyfile]
unmanaged-devices=interface-name:cni*;interface-name:flannel*;interface-name:veth*;interface-name:cali*;interface-name:*.calico;interface-name:wireguard.cali;interface-name:cilium*;interface-name:lxc*
CONF
# cloud-init sets up NetworkManager only if this file exists.
touch "$root/etc/NetworkManager/NetworkManager.conf"

printf '[Journal]\nStorage=persistent\n' | put "$root/etc/systemd/journald.conf.d/hkctl-image.conf"
mkdir -p "$root/var/log/journal"

# Each update leaves a snapshot, and the root partition does not grow with the disk.
if [ -e "$root/etc/snapper/configs/root" ]; then
	sed -i -E 's/^(NUMBER_LIMIT|NUMBER_LIMIT_IMPORTANT)=.*/\1="4"/; s/^(TIMELINE_CREATE)=.*/\1="no"/' "$root/etc/snapper/configs/root"
fi
