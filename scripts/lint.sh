#!/bin/sh
# Runs every linter, and names all that fail.
set -eu
cd "$(dirname "$0")/.."
export CHECKPOINT_DISABLE=1 # Else Packer asks HashiCorp for news.

if ! command -v shellcheck >/dev/null; then
	echo "shellcheck is missing; install it with apt-get or brew" >&2
	exit 1
fi
buf=$(scripts/tool.sh buf)
golangci=$(scripts/tool.sh golangci-lint)
packer=$(scripts/tool.sh packer)

failed=
check() {
	echo "== $1"
	what=$1
	shift
	"$@" || failed="$failed, $what"
}

check 'go build' go build ./...
check 'go vet' go vet ./...
check 'buf lint' "$buf" lint
check 'buf breaking' "$buf" breaking --against proto/baseline.binpb
check 'generated files (make generate mends them)' scripts/check-generated.sh
check 'packer fmt' "$packer" fmt -check -diff images/packer
check 'packer validate' scripts/validate-template.sh
check shellcheck find .ci scripts images cloud-init lab agent -type f '(' -name '*.sh' -o -path .ci/run ')' -exec shellcheck '{}' +
check golangci-lint "$golangci" run --allow-serial-runners

if [ -n "$failed" ]; then
	echo "failed:${failed#,}" >&2
	exit 1
fi
