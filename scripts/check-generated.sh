#!/bin/sh
# Generates everything again in a copy of the checkout, and shows where the checkout differs.
set -eu
cd "$(dirname "$0")/.."

copy=$(mktemp -d)
trap 'rm -rf "$copy"' EXIT
for entry in *; do
	case $entry in
	bin | libexec | dist) ;;
	*) cp -R "$entry" "$copy/" ;;
	esac
done
find "$copy/proto" -name '*.pb.go' -delete # One whose schema is gone must show.
make -C "$copy" --silent generate

status=0
for entry in "$copy"/*; do
	diff -ru "${entry##*/}" "$entry" || status=1
done
exit "$status"
