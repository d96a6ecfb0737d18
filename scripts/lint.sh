#!/bin/sh
# Runs every linter, and names all that fail.
set -eu
cd "$(dirname "$0")/.."
export CHECKPOINT_DISABLE=1 # Else Packer asks HashiCorp for news.

buf=$(scripts/tool.sh buf)
golangci=$(scripts/tool.sh golangci-lint)
packer=$(scripts/tool.sh packer)
scratch=$(mktemp -d)
trap 'rm -rf "$scratch"' EXIT

failed=
check() {
	echo "== $1"
	what=$1
	shift
	"$@" || failed="$failed, $what"
}

check 'buf lint' "$buf" lint
check 'buf breaking' "$buf" breaking --against proto/baseline.binpb
check 'buf generate' "$buf" generate --output "$scratch"
check 'generated code (make generate mends it)' diff -r -x '*.proto' "$scratch/proto/hkctl" proto/hkctl
check 'packer fmt' "$packer" fmt -check -diff images/packer
check 'packer validate' scripts/validate-template.sh
check shellcheck find .ci scripts images cloud-init lab agent -type f '(' -name '*.sh' -o -path .ci/run ')' -exec shellcheck '{}' +
check golangci-lint "$golangci" run --allow-serial-runners # It includes go vet.

if [ -n "$failed" ]; then
	echo "failed:${failed#,}" >&2
	exit 1
fi
