#!/bin/sh
# Runs every tier of tests that this machine can. With HKCTL_TEST_LONG=1 the long ones run too.
# TESTFLAGS is one more flag for go test, such as -v or -json.
set -eu
cd "$(dirname "$0")/.."

timeout=20m
if [ -n "${HKCTL_TEST_LONG:-}" ]; then
	timeout=3h
fi
scratch=$(mktemp -d) preparing=
trap '[ -z "$preparing" ] || kill -INT "$preparing" 2>/dev/null || true; wait; rm -rf "$scratch"' EXIT
trap 'exit 130' INT TERM

# The lab's assets are mostly downloads, so they come while the compiler works.
go build -o "$scratch/tiers" ./lab/cmd/tiers
"$scratch/tiers" >"$scratch/tiers.txt" &
preparing=$!
# One build serves every scenario. It has the version that a test's own process has.
export HKCTL_TEST_BUILD="$scratch/build"
VERSION=v0.0.0-dev scripts/build.sh --quick "$HKCTL_TEST_BUILD"
go list -export -test ./... >/dev/null # Compiles on every core what -p 1 would on one.
wait "$preparing"
preparing=

# Packages whose tests can boot machines would starve each other, so they run one at a time.
booting='hkctl/lab/(systemd|selinux|scenarios)[] /]'
packages=$(go list -f '{{.ImportPath}} {{.TestImports}} {{.XTestImports}}' ./...)
status=0
echo "$packages" | grep -Ev "$booting" | cut -d ' ' -f 1 | xargs go test ${TESTFLAGS:+"$TESTFLAGS"} -vet=off -timeout "$timeout" || status=1
echo "$packages" | grep -E "$booting" | cut -d ' ' -f 1 | xargs go test ${TESTFLAGS:+"$TESTFLAGS"} -vet=off -timeout "$timeout" -p 1 -count 1 || status=1

echo
cat "$scratch/tiers.txt"
exit "$status"
