#!/bin/sh
# Validates the Packer template with no network: the whole for syntax, then all but Hetzner's
# builder in full, for each OS and architecture. That builder is a plugin, which Packer downloads.
set -eu
cd "$(dirname "$0")/.."
export CHECKPOINT_DISABLE=1 # Else Packer asks HashiCorp for news.

packer=$(scripts/tool.sh packer)
"$packer" validate -syntax-only images/packer

scratch=$(mktemp -d)
trap 'rm -rf "$scratch"' EXIT
cp images/packer/*.sh "$scratch"
{
	sed -e '/^packer {/,/^}/d' -e '/^source "hcloud"/,/^}/d' -e 's/source\.hcloud\./source.null./' images/packer/snapshot.pkr.hcl
	echo 'source "null" "snapshot" { communicator = "none" }'
} >"$scratch/snapshot.pkr.hcl"
for os in microos leapmicro; do
	for arch in x86 arm; do
		"$packer" validate -var "os=$os" -var "arch=$arch" -var server_type=cx23 -var location=fsn1 \
			-var hkctl_version=v1.0.0 -var build=lint -var "payload=$scratch" "$scratch"
	done
done
