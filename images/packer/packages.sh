#!/bin/sh
# Downloads k3s's SELinux policy, then installs it and the other packages in one transaction,
# which takes effect at the next boot.
set -eu
cd /root/hkctl

get() {
	curl --fail --silent --show-error --location --ipv4 --retry 5 --output "$3" "$1"
	echo "$2  $3" | sha256sum --check
}
get "$POLICY_URL" "$POLICY_SHA256" k3s-selinux.rpm
get "$KEY_URL" "$KEY_SHA256" rancher.key

# The policy's scripts keep their state here, and load modules that an enforcing kernel may refuse
# from inside a transaction. The next boot enforces again.
mkdir -p /var/lib/rpm-state
setenforce 0 || true

# /root is one of the few folders that a transaction shares with the running system.
transactional-update --non-interactive --no-selfupdate run sh /root/hkctl/transaction.sh "${EXTRA_PACKAGES:-}"
