#!/bin/sh
# Runs inside transactional-update: all that needs a writable /usr.
#
#   transaction.sh 'EXTRA PACKAGES'
set -eu

# For SELinux modules and denials; for Longhorn and volumes; for Hetzner's root password reset.
packages="policycoreutils policycoreutils-python-utils checkpolicy audit
	open-iscsi nfs-client cifs-utils cryptsetup lvm2 xfsprogs
	qemu-guest-agent $1"
# The agent runs these.
command -v matchpathcon >/dev/null || packages="$packages selinux-tools"
command -v nft >/dev/null || packages="$packages nftables"
command -v mkfs.ext4 >/dev/null || packages="$packages e2fsprogs"

here=$(dirname "$0")
mkdir -p /var/lib/rpm-state
rpm --import "$here/rancher.key"
status=0
# shellcheck disable=SC2086 # One word a package.
zypper --non-interactive install $packages "$here/k3s-selinux.rpm" || status=$?
# These only inform: of a reboot, a restart, a skipped repository, or a package's script that
# failed, as the policy's may in a transaction. The next boot checks the result.
case $status in
0 | 102 | 103 | 106 | 107) ;;
*) exit "$status" ;;
esac
# It is in no repository, so an upgrade of the system could remove it.
zypper --non-interactive addlock k3s-selinux
restorecon -R /etc/selinux
