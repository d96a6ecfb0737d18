#!/bin/sh
# Stops the system from updating or rebooting itself. On nodes, hkctl does that, one at a time.
#
#   hold-updates.sh [ROOT]
#
# It runs first on the builder, so that every later boot and OS snapshot has its settings. An update
# during the build would branch off an unfinished system, and the image would boot into that.
# ROOT is the image's root folder, by default that of the running system.
set -eu
umask 022

root=${1:-}
units=$root/etc/systemd/system

mkdir -p "$units"
echo REBOOT_METHOD=none >"$root/etc/transactional-update.conf"
for unit in transactional-update.timer rebootmgr.service; do
	ln -sf /dev/null "$units/$unit"
done

# The masks take effect at the next boot.
for unit in transactional-update.timer transactional-update.service rebootmgr.service; do
	if systemctl is-active "$unit" | grep -qxE 'active|activating'; then
		systemctl stop "$unit"
	fi
done
