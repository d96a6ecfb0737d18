#!/bin/sh
# Turns a Debian root filesystem into root.img and vmlinuz, in the current folder, which also holds
# the guest's other files. It needs root, and a mount namespace of its own.
#
#   pack.sh DEBIAN
set -eu
umask 022
policy=/etc/selinux/default

cp -a "$1" root
mount -t proc proc root/proc # setfiles needs it.
install -m 644 k3s.cil root/root/
install -m 644 scenario.service root/etc/systemd/system/
install -m 755 run-scenario.sh root/usr/local/sbin/
echo guest >root/etc/hostname
# Emulation on a busy host is slow enough to outlast the default.
printf 'DefaultTimeoutStartSec=600s\nDefaultDeviceTimeoutSec=600s\n' >>root/etc/systemd/system.conf
: >root/etc/resolv.conf
sed -i 's/^SELINUX=.*/SELINUX=enforcing/' root/etc/selinux/config

chroot root semodule --noreload --install /root/k3s.cil
chroot root systemctl enable scenario.service
chroot root systemctl mask getty.target serial-getty@ttyS0.service timers.target systemd-logind.service e2scrub_reap.service
# Last, so that every file has a label.
chroot root sh -c "setfiles -F -m -e /proc -c $policy/policy/policy.* $policy/contexts/files/file_contexts /"
umount root/proc

mke2fs -q -t ext4 -d root root.img 1G
cp root/boot/vmlinuz-* vmlinuz
rm -rf root
