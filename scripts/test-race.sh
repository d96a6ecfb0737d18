#!/bin/sh
# The race detector needs cgo and a second build of all that a package imports, so this leaves out
# what links Helm or client-go. Name packages to test others.
set -eu
cd "$(dirname "$0")/.."

if [ $# = 0 ]; then
	set -- ./agent/... ./controller/internal/adapter/store ./controller/internal/adapter/history ./controller/internal/base/notify ./lab/hetzner
fi
# Some tests give bbolt damaged pages, which the pointer checks that come with -race take for a fatal bug.
# In Go 1.26 a synctest bubble's timers share one state of the detector, which crashes if two threads fire
# them at once; hence -cpu 1. A race is a missing order between accesses, so it shows on one thread too.
CGO_ENABLED=1 go test -vet=off -race -cpu 1 -gcflags='go.etcd.io/bbolt/...=-d=checkptr=0' -short "$@"
