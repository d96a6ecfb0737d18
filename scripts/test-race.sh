#!/bin/sh
# The race detector needs cgo and a second build of all that a package imports, so this leaves out
# what links Helm or client-go. Name packages to test others.
set -eu
cd "$(dirname "$0")/.."

if [ $# = 0 ]; then
	set -- ./agent/... ./controller/internal/store ./controller/internal/history ./controller/internal/notify ./lab/hetzner
fi
CGO_ENABLED=1 go test -vet=off -race -short "$@"
