#!/bin/sh
# Runs the benchmarks one package at a time, so that none disturbs another's figures.
set -eu
cd "$(dirname "$0")/.."

go run ./lab/cmd/tiers
go test -p 1 -run '^$' -bench "${BENCH:-.}" -timeout 3h ./...
