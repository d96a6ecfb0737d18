#!/bin/sh
# Stands in for swapon, swapoff and zramctl, since real swap would be the host's. It keeps the
# machine's own /proc/swaps, which the agent and the kubelet read.
set -eu
for last; do :; done

case ${0##*/} in
swapon)
	[ "$(blkid --probe -o value -s TYPE "$last")" = swap ] || { echo "swapon: $last: read swap header failed" >&2 && exit 255; }
	printf '%s\tfile\t%s\t0\t-2\n' "$last" $(($(stat -c %s "$last") / 1024)) >>/proc/swaps
	;;
swapoff)
	rest=$(awk -v device="$last" '$1 != device' /proc/swaps)
	echo "$rest" >/proc/swaps
	;;
zramctl)
	if [ "$1" = --reset ]; then
		rm "$last"
	else
		(umask 077 && truncate --size "$last" /dev/zram0)
		echo /dev/zram0
	fi
	;;
esac
