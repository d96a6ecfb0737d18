#!/bin/sh
# Prints the table of docs/performance.md. BENCH is a pattern that picks benchmarks, such as 'Floor|Model'.
set -eu
cd "$(dirname "$0")/.."

# Virtual time is open only to tests, so the request counts are one.
HKCTL_BENCH=1 HKCTL_TEST_BUILD=$PWD go test ./lab/bench -run "${BENCH:-.}" -skip 'ControllersRunApart|BareBroadcast' -bench "${BENCH:-.}" -benchtime 1x -timeout 3h \
	-ldflags "-X github.com/hkctl/hkctl/proto/version.build=${VERSION:-$(scripts/version.sh)}"
