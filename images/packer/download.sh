#!/bin/sh
# Saves IMAGE_URL as IMAGE_FILE, if the checksum beside it is signed by the key with
# KEY_FINGERPRINT. The key comes from KEY_URL; only its fingerprint is trusted.
set -eu

fail() {
	echo "download.sh: $*" >&2
	exit 1
}

get() {
	wget --no-verbose --inet4-only --timeout=30 --tries=5 --retry-connrefused --output-document="$2" "$1" || fail "cannot download $1"
}

GNUPGHOME=$(mktemp -d)
export GNUPGHOME
work=$GNUPGHOME
trap 'rm -rf "$work" "$IMAGE_FILE.partial"' EXIT

get "$KEY_URL" "$work/key"
get "$IMAGE_URL.sha256" "$work/sum"
get "$IMAGE_URL.sha256.asc" "$work/signature"
gpg --batch --quiet --no-autostart --import "$work/key"
gpg --batch --no-autostart --status-file "$work/status" --verify "$work/signature" "$work/sum" || fail "the checksum's signature is not valid"
# A key that has expired or been revoked gives no GOODSIG. VALIDSIG ends with the primary key.
if ! grep -q '^\[GNUPG:\] GOODSIG ' "$work/status" || ! grep -q "^\[GNUPG:\] VALIDSIG .* $KEY_FINGERPRINT\$" "$work/status"; then
	fail "the checksum is not signed by key $KEY_FINGERPRINT"
fi

# The same key signs other products, so the name counts too. It may have a version and a build
# after the architecture.
name=${IMAGE_URL##*/}
product=$(echo "$name" | sed -E 's/(x86_64|aarch64).*/\1/')
want=$(awk -v product="$product" 'NF == 2 && length($1) == 64 && index($2, product) == 1 { print $1 }' "$work/sum")
[ -n "$want" ] || fail "the signed checksum is not for $product"

get "$IMAGE_URL" "$IMAGE_FILE.partial"
got=$(sha256sum <"$IMAGE_FILE.partial" | cut -c 1-64)
[ "$got" = "$want" ] || fail "$name has SHA-256 $got, not the signed $want; a mirror may be behind, so try again later"
mv "$IMAGE_FILE.partial" "$IMAGE_FILE"
