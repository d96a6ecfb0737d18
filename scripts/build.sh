#!/bin/sh
# Builds everything for one platform into DIR/bin and DIR/libexec.
#
#   build.sh [--quick] DIR [OS ARCH]
#
# --quick builds the node programs for ARCH alone.
set -eu
cd "$(dirname "$0")/.."

quick=
if [ "$1" = --quick ]; then
	quick=1
	shift
fi
out=$1 os=${2:-$(go env GOHOSTOS)} arch=${3:-$(go env GOHOSTARCH)}
libexec=$out/libexec/hkctl
version=${VERSION:-$(scripts/version.sh)}

# build OS ARCH DIR PACKAGE...
build() {
	goos=$1 goarch=$2 dir=$3
	shift 3
	echo "building $* for $goos/$goarch" >&2
	CGO_ENABLED=0 GOOS=$goos GOARCH=$goarch go build -trimpath -buildvcs=false -o "$dir/" \
		-ldflags "-s -w -X github.com/hkctl/hkctl/proto/version.build=$version" "$@"
}

build "$os" "$arch" "$out/bin" ./controller/cmd/hkctl ./lab/cmd/hk-lab
for node in amd64 arm64; do
	if [ -z "$quick" ] || [ "$node" = "$arch" ]; then
		# gRPC's request tracing, which nothing uses, would add 3 MB to the agent.
		build linux "$node" "$libexec/linux-$node" -tags=grpcnotrace ./agent/cmd/hk-agent
		build linux "$node" "$libexec/linux-$node" ./controller/cmd/hk-controller
	else
		rm -rf "$libexec/linux-$node" # They would be of another version.
	fi
done
ln -f "$libexec/linux-$arch/hk-agent" "$libexec/linux-$arch/hk-controller" "$out/bin/"
if [ "$os" = linux ]; then
	build linux "$arch" "$libexec/lab" ./lab/cmd/k3s ./lab/cmd/ccm
fi
