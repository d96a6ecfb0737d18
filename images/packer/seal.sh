#!/bin/sh
# Checks the builder, sets it up as a node, and removes all that is particular to it.
set -eu

fail() {
	echo "seal.sh: $*" >&2
	exit 1
}

[ "$(getenforce)" = Enforcing ] || fail "SELinux is not enforcing"
# The package's own attempt to load the policy fails silently.
semodule --list-modules | grep -qx k3s || semodule --install /usr/share/selinux/packages/k3s.pp
matchpathcon -m file /usr/local/bin/k3s | grep -q container_runtime_exec_t || fail "k3s's SELinux policy is not loaded"
for program in cloud-init journalctl nft iscsiadm checkmodule; do
	command -v "$program" >/dev/null || fail "$program is missing"
done

# hkctl updates and reboots nodes itself, one at a time. health-checker would reboot them too, and
# its place in the boot order can make systemd skip user data.
echo REBOOT_METHOD=none >/etc/transactional-update.conf
systemctl mask --force --no-reload transactional-update.timer rebootmgr.service health-checker.service

# cloud-init sets up NetworkManager only if this file exists.
touch /etc/NetworkManager/NetworkManager.conf
mkdir -p /etc/NetworkManager/conf.d /etc/systemd/journald.conf.d /var/log/journal
cat >/etc/NetworkManager/conf.d/hkctl.conf <<'CONF'
[keyfile]
unmanaged-devices=interface-name:cni*;interface-name:flannel*;interface-name:veth*;interface-name:cali*;interface-name:*.calico;interface-name:wireguard.cali;interface-name:cilium*;interface-name:lxc*
CONF
printf '[Journal]\nStorage=persistent\n' >/etc/systemd/journald.conf.d/hkctl-image.conf

# Packer's open connection outlives all this.
systemctl mask --force --no-reload sshd.service sshd.socket
rm -rf /etc/ssh/ssh_host_* /root/.ssh /root/hkctl

cloud-init clean --logs
rm -f /etc/NetworkManager/system-connections/cloud-init-* /var/lib/NetworkManager/secret_key /var/lib/NetworkManager/*.lease
rm -f /var/lib/systemd/random-seed
if systemctl cat iscsi-init.service >/dev/null 2>&1; then
	rm -f /etc/iscsi/initiatorname.iscsi # That unit makes a new one.
fi
journalctl --relinquish-var
rm -rf /var/log/journal/*
# Empty, not missing: a missing ID would start the interactive first-boot set-up.
umount /etc/machine-id 2>/dev/null || true
: >/etc/machine-id

restorecon -R /etc/NetworkManager /etc/systemd /etc/transactional-update.conf /var/log/journal /var/lib
fstrim --all || true # A snapshot is billed by the blocks in use.
sync
