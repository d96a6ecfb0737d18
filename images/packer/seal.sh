#!/bin/sh
# Checks the builder, and removes all that is particular to it.
set -eu

fail() {
	echo "seal.sh: $*" >&2
	exit 1
}

[ "$(getenforce)" = Enforcing ] || fail "SELinux is not enforcing"
# The package's own attempt to load the policy fails silently.
semodule --list-modules | grep -qx k3s || semodule --install /usr/share/selinux/packages/k3s.pp
matchpathcon -m file /usr/local/bin/k3s | grep -q container_runtime_exec_t || fail "k3s's SELinux policy is not loaded"
[ "$(readlink /etc/systemd/system/transactional-update.timer)" = /dev/null ] || fail "the update timer is not masked"
for program in cloud-init journalctl nft iscsiadm checkmodule; do
	command -v "$program" >/dev/null || fail "$program is missing"
done

# GRUB must not take the builder's last boot for a failed one. Other boot loaders have no such flag.
grub2-editenv - set health_checker_flag=0 2>/dev/null || true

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

restorecon -R -i /etc/NetworkManager /etc/snapper /etc/systemd /etc/transactional-update.conf /var/log/journal /var/lib
fstrim --all || true # A snapshot is billed by the blocks in use.
sync
