#!/bin/sh
# Prints the path of a pinned development tool, and first installs it in the cache if it is missing:
# from conda-forge where micromamba is present, and otherwise from its Go module.
#
#   tool.sh buf|golangci-lint|packer
set -eu

name=$1
case $name in
buf) version=1.66.0 module=github.com/bufbuild/buf package=./cmd/buf ;;
golangci-lint) version=2.12.2 module=github.com/golangci/golangci-lint/v2 package=./cmd/golangci-lint ;;
packer) version=1.15.1 module=github.com/hashicorp/packer package=. ;;
*) echo "tool.sh: no tool is called $name" >&2 && exit 2 ;;
esac

case $(uname) in
Darwin) cache=$HOME/Library/Caches ;;
*) cache=${XDG_CACHE_HOME:-$HOME/.cache} ;;
esac
dir=${HKCTL_CACHE:-$cache/hkctl}/tools/$name-$version

if ! [ -e "$dir/installed" ]; then
	echo "installing $name $version in $dir" >&2
	rm -rf "$dir"
	if command -v micromamba >/dev/null; then
		micromamba create --yes --quiet --no-deps --override-channels --channel conda-forge --prefix "$dir" "$name==$version" >&2
	else
		# go install would refuse a module that replaces a dependency, as Packer's does.
		source=$(cd / && go mod download "$module@v$version" && go list -m -f '{{.Dir}}' "$module@v$version")
		go build -C "$source" -o "$dir/bin/$name" "$package"
	fi
	touch "$dir/installed"
fi
echo "$dir/bin/$name"
