#!/bin/sh
# Installs what build.sh made.
#
#   install.sh PREFIX
set -eu
checkout=$(cd "$(dirname "$0")/.." && pwd -P)
umask 022

case $1 in
'') echo "PREFIX is empty; use make install PREFIX=DIR" >&2 && exit 2 ;;
\~/*) prefix=$HOME/${1#??} ;; # Not every shell expands a tilde after PREFIX=.
*) prefix=$1 ;;
esac
mkdir -p "$prefix/bin"
if [ "$(cd "$prefix" && pwd -P)" = "$checkout" ]; then
	exit 0
fi

install -m 755 "$checkout/bin/hkctl" "$checkout/bin/hk-lab" "$prefix/bin/"
for dir in "$checkout"/libexec/hkctl/*; do
	mkdir -p "$prefix/libexec/hkctl/${dir##*/}"
	install -m 755 "$dir"/* "$prefix/libexec/hkctl/${dir##*/}/"
done
echo "installed hkctl and hk-lab in $prefix/bin"
