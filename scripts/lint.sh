#!/bin/sh
# Runs every linter, and names all that fail.
set -eu
cd "$(dirname "$0")/.."
export CHECKPOINT_DISABLE=1 # Else Packer asks HashiCorp for news.
# Its cache holds files' paths, and another checkout's would hide which files are generated.
GOLANGCI_LINT_CACHE=${XDG_CACHE_HOME:-$HOME/.cache}/hkctl/lint/$(pwd | cksum | cut -d ' ' -f 1)
export GOLANGCI_LINT_CACHE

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
