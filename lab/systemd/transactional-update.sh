#!/bin/sh
# Stands in for MicroOS's transactional-update. An update exists only after the os-update fault,
# and changes nothing: it only asks for a reboot.
set -eu
available=/var/lib/hk-lab-os-update

drop=
while [ $# -gt 0 ]; do
	case $1 in
	-d | --drop-if-no-change) drop=1 ;;
	-n | --non-interactive | -c | --continue | -q | --quiet | --no-selfupdate | cleanup) ;;
	dup | up | patch)
		if [ -e "$available" ] || [ -z "$drop" ]; then
			rm -f "$available"
			echo reboot >/run/reboot-needed
		fi
		;;
	rollback)
		case ${2:-} in last | [0-9]*) shift ;; esac
		echo reboot >/run/reboot-needed
		;;
	reboot) systemctl reboot ;;
	*)
		echo "transactional-update: the lab's stand-in has no $1" >&2
		exit 1
		;;
	esac
	shift
done
