#!/bin/sh
# Prints the checkout's version: its tag, or else a pre-release of the next patch. Versions sort in
# the order of their commits, which is how a newer hkctl knows that a controller is older.
set -eu
cd "$(dirname "$0")/.."

if ! [ -e .git ] || ! commit=$(git rev-parse --short HEAD 2>/dev/null); then
	echo v0.0.0-dev
elif git describe --tags --match 'v[0-9]*' --exact-match 2>/dev/null; then
	:
elif tag=$(git describe --tags --match 'v[0-9]*' --exclude '*-*' --abbrev=0 2>/dev/null); then
	echo "${tag%.*}.$((${tag##*.} + 1))-dev.$(git rev-list --count "$tag..HEAD").g$commit"
else
	echo "v0.1.0-dev.$(git rev-list --count HEAD).g$commit"
fi
