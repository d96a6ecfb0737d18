#!/bin/sh
# Runs every tier of tests that this machine can. With HKCTL_TEST_LONG=1 the long ones run too.
set -eu
cd "$(dirname "$0")/.."

timeout=20m
if [ -n "${HKCTL_TEST_LONG:-}" ]; then
	timeout=3h
fi
tiers=$(go run ./lab/cmd/tiers)

# These boot machines, and would starve each other if they ran at once.
booting='/lab/(shipped|systemd|selinux|scenarios|k3s)$'
packages=$(go list ./...)
status=0
echo "$packages" | grep -Ev "$booting" | xargs go test -vet=off -timeout "$timeout" || status=1
echo "$packages" | grep -E "$booting" | xargs go test -vet=off -timeout "$timeout" -p 1 -count 1 || status=1

printf '\n%s\n' "$tiers"
exit "$status"
