#!/bin/sh
# Plants k3s as its installer once did, then shows the machine at three moments: with no agent,
# with an agent that may not repair, and with the agent as shipped.

# await SCRIPT gives up quietly, since the test judges what is shown afterwards.
await() {
	for _ in $(seq 150); do
		! eval "$1" >/dev/null 2>&1 || return 0
		sleep 1
	done
}

show() {
	journalctl --sync
	echo "== $1"
	echo "mode: $(getenforce)"
	echo "label: $(stat -c %C /usr/local/bin/k3s)"
	systemctl show k3s -p SubState -p ExecMainStatus
	journalctl -q -o cat _TRANSPORT=audit --grep 'avc: .*name="k3s"' --lines 1 || true
	journalctl -q -o cat -u hk-agent
}

# Uploads have this label, so the install script has to mend the agent's own.
mkdir -p /usr/local/bin
cp payload/bin/hk-agent k3s /tmp/
chcon -u unconfined_u -t user_tmp_t /tmp/hk-agent /tmp/k3s
chmod 755 /tmp/k3s
mv /tmp/hk-agent /tmp/k3s /usr/local/bin/
sh payload/install.sh

mkdir -p /var/lib/hkctl
cp -r state /var/lib/hkctl/agent
cp k3s.service /etc/systemd/system/
chmod 644 /etc/systemd/system/k3s.service
mkdir /run/systemd/system/hk-agent.service.d
printf '[Service]\nReadOnlyPaths=/usr/local/bin\n' >/run/systemd/system/hk-agent.service.d/no-repair.conf
systemctl daemon-reload

systemctl start k3s 2>/dev/null || true
await "journalctl _TRANSPORT=audit | grep 'avc: .*name=\"k3s\"'"
show planted

systemctl start --no-block hk-agent
await "journalctl -u hk-agent | grep 'read-only file system'"
systemctl restart k3s 2>/dev/null || true
show control

rm -r /run/systemd/system/hk-agent.service.d
systemctl daemon-reload
systemctl restart --no-block hk-agent
await 'systemctl is-active k3s && journalctl -u hk-agent | grep "repaired.*user_tmp_t"'
show shipped
