#!/bin/sh
# Runs every tier of tests that this machine can. With HKCTL_TEST_LONG=1 the long ones run too.
set -eu
cd "$(dirname "$0")/.."

timeout=20m
if [ -n "${HKCTL_TEST_LONG:-}" ]; then
	timeout=3h
fi
tiers=$(go run ./lab/cmd/tiers)

# Packages that use machines would starve each other if their tests ran at once.
booting='hkctl/lab/(systemd|selinux|scenarios)\b'
packages=$(go list -f '{{.ImportPath}} {{.Imports}} {{.TestImports}} {{.XTestImports}}' ./...)
status=0
echo "$packages" | grep -Ev "$booting" | cut -d ' ' -f 1 | xargs go test -vet=off -timeout "$timeout" || status=1
echo "$packages" | grep -E "$booting" | cut -d ' ' -f 1 | xargs go test -vet=off -timeout "$timeout" -p 1 -count 1 || status=1

printf '\n%s\n' "$tiers"
exit "$status"
