#!/bin/sh
# Installs the last commit as a newcomer would, from a clone and from an archive, deletes the clone,
# and runs the main job from each: directly, through symlinks and, if this is root, as an ordinary user.
#
# MACHINES=systemd also runs it once on systemd machines.
set -eu
checkout=$(cd "$(dirname "$0")/.." && pwd)
scratch=$(mktemp -d)
trap 'rm -rf "$scratch"' EXIT
trap 'exit 130' INT TERM
chmod 755 "$scratch"
cd "$scratch"

installed="$scratch/my prefix" unpacked=$scratch/unpacked
git clone --quiet "$checkout" clone
make -C clone --no-print-directory install PREFIX="$installed"
PLATFORMS=$(go env GOHOSTOS)/$(go env GOHOSTARCH) make -C clone --no-print-directory dist
(cd clone/dist && if command -v sha256sum >/dev/null; then sha256sum -c checksums.txt; else shasum -a 256 -c checksums.txt; fi)
mkdir -m 755 "$unpacked" links
tar -xzf clone/dist/hkctl_*.tar.gz -C "$unpacked"
rm -rf clone
ln -s "$unpacked/bin/hkctl" "$unpacked/bin/hk-lab" links

# The lab hands hkctl node programs of its own, so the second apply is what shows that hkctl finds the shipped ones.
job='hkctl init && hk-lab run --machines sim -- hkctl apply --yes && hk-lab run --machines sim -- env -u HKCTL_LIBEXEC hkctl apply --yes'

# try TITLE BIN SCRIPT [WRAPPER...] runs a script in an empty folder, with no Go on the PATH.
try() {
	title=$1 bin=$2 script=$3
	shift 3
	folder=$(mktemp -d "$scratch/empty.XXXXXX")
	chmod 777 "$folder"
	if ! (cd "$folder" && "$@" env -i HOME="$folder" PATH="$bin:/usr/bin:/bin" sh -c "$script") >log 2>&1; then
		cat log
		echo "FAIL $title" >&2
		exit 1
	fi
	echo "ok   $title"
}

try 'the install' "$installed/bin" "$job"
try 'the archive, through symlinks' "$scratch/links" "$job"
if [ "$(id -u)" = 0 ] && command -v setpriv >/dev/null; then
	try 'the install, as an ordinary user' "$installed/bin" "$job" setpriv --reuid=65534 --regid=65534 --clear-groups
	try 'the archive, as an ordinary user' "$unpacked/bin" "$job" setpriv --reuid=65534 --regid=65534 --clear-groups
fi
if [ "${MACHINES:-}" = systemd ]; then
	PATH=$installed/bin:$PATH
	hkctl init
	hk-lab run --machines systemd -- hkctl apply --yes
	echo 'ok   the install, on systemd machines'
fi
