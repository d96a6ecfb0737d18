#!/bin/sh
# Puts the agent, the controller and their units into an image.
#
#   install.sh [ROOT]
#
# It takes them from the folder that it is in: bin/ and units/. ROOT is the image's root folder, by
# default that of the running system. On MicroOS, run it outside transactional-update, since
# /usr/local is not mounted inside a transaction.
set -eu
umask 022

payload=$(cd "$(dirname "$0")" && pwd)
root=${1:-}
bin=$root/usr/local/bin
units=$root/etc/systemd/system

if [ -n "${TRANSACTIONAL_UPDATE:-}" ]; then
	echo "install.sh: /usr/local is not mounted inside a transaction; run this on the booted system" >&2
	exit 1
fi

mkdir -p "$bin" "$units/multi-user.target.wants"
install -m 755 "$payload/bin/hk-agent" "$payload/bin/hk-controller" "$bin"
install -m 644 "$payload"/units/*.service "$units"

# Only the agent is enabled. It pulls in its own rollback unit, and enables the controller on
# the servers that run one.
ln -sf /etc/systemd/system/hk-agent.service "$units/multi-user.target.wants/hk-agent.service"

# systemd may not run a file that has kept the label of an upload.
if [ -z "$root" ] && command -v restorecon >/dev/null; then
	restorecon -F "$bin/hk-agent" "$bin/hk-controller" "$units"/hk-*.service "$units/multi-user.target.wants/hk-agent.service"
fi
