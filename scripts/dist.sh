#!/bin/sh
# Packs an archive for each platform into dist/. PLATFORMS narrows the list.
set -eu
cd "$(dirname "$0")/.."
VERSION=${VERSION:-$(scripts/version.sh)}
export VERSION

rm -rf dist
# Each platform builds over the last, so the node programs, which all share, are linked once.
stage=dist/stage
for platform in ${PLATFORMS:-linux/amd64 linux/arm64 darwin/amd64 darwin/arm64}; do
	os=${platform%/*} arch=${platform#*/}
	rm -rf "${stage:?}/bin" "$stage/libexec/hkctl/lab"
	scripts/build.sh "$stage" "$os" "$arch"
	cp -R LICENSE README.md docs examples "$stage"
	chmod -R a+rX "$stage"
	tar -C "$stage" -czf "dist/hkctl_${VERSION}_${os}_$arch.tar.gz" bin/hkctl bin/hk-lab libexec LICENSE README.md docs examples
done
rm -r "$stage"

cd dist
if command -v sha256sum >/dev/null; then
	sha256sum hkctl_*.tar.gz >checksums.txt
else
	shasum -a 256 hkctl_*.tar.gz >checksums.txt
fi
cat checksums.txt
