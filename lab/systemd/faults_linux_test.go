package systemd

import (
	"strings"
	"testing"

	"github.com/hkctl/hkctl/lab/machine"
)

const plantK3s = `
	cp /usr/bin/sleep /usr/local/bin/k3s.new; mv /usr/local/bin/k3s.new /usr/local/bin/k3s
	rm -f /run/reboot-needed
	mkdir -p /etc/rancher/k3s; echo 'a: b' >/etc/rancher/k3s/config.yaml
	printf '[Service]\nExecStart=/usr/local/bin/k3s inf\n[Install]\nWantedBy=multi-user.target\n' >/etc/systemd/system/k3s-agent.service
	systemctl daemon-reload; systemctl reset-failed; systemctl enable --now k3s-agent hk-controller`

func TestEachFaultBreaksWhatItSays(t *testing.T) {
	w := newWorld(t)
	w.addNetworks(1)
	s := server(2, 1)
	s.Image.Baked = true
	w.boot(s, server(3, 1))
	w.await(2, "systemctl is-active cloud-final", "active")
	w.serve(3, 7443)
	if err := w.inject(2, "wrong-mode"); err == nil || !strings.Contains(err.Error(), "/usr/local/bin/k3s does not exist") {
		t.Errorf("a fault on a missing file: %v", err)
	}
	if w.inject(2, "partition", "extra") == nil || w.inject(2, "late-interface", "soon") == nil {
		t.Error("a fault took bad arguments")
	}

	for _, c := range []struct{ fault, sound string }{
		{"wrong-mode", "test -x /usr/local/bin/k3s"},
		{"missing-binary", "test -e /usr/local/bin/k3s"},
		{"corrupt-binary", "cmp /usr/bin/sleep /usr/local/bin/k3s"},
		{"edit-config", "echo 'a: b' | cmp - /etc/rancher/k3s/config.yaml"},
		{"delete-config", "test -e /etc/rancher/k3s/config.yaml"},
		{"edit-unit", "systemctl show k3s-agent -P ExecStart | grep path=/usr/local/bin/k3s"},
		{"delete-unit", "systemctl cat k3s-agent"},
		{"stop-unit", "systemctl is-active k3s-agent"},
		{"disable-unit", "systemctl is-enabled k3s-agent"},
		{"kill-unit", "pgrep -f '^/usr/local/bin/k3s'"},
		{"stop-controller", "systemctl start hk-controller; systemctl is-active hk-controller"},
		{"os-update", "transactional-update -n -d cleanup dup && test ! -e /run/reboot-needed"},
		{"reboot-needed", "test ! -e /run/reboot-needed"},
		{"full-disk", "head -c 1000000 /dev/zero >/var/lib/rancher/probe-$$"},
		{"no-interface", "ip address show enp7s0 | grep 10.0.0.2"},
		{"partition", get("198.18.1.3:7443")},
		{"private-partition", get("10.0.0.3:7443")},
		{"never-dials", get("198.18.1.3:7443") + " || " + get("10.0.0.3:7443")},
	} {
		w.run(2, plantK3s)
		w.await(2, "{ "+c.sound+"; } >/dev/null", "")
		if err := w.inject(2, c.fault); err != nil {
			t.Fatalf("%s: %v", c.fault, err)
		}
		w.await(2, "if { "+c.sound+"; } >/dev/null 2>&1; then echo survived "+c.fault+"; fi", "")
		must(t, w.inject(2, "heal"))
	}

	must(t, w.inject(2, "journal-flood", "50"))
	w.await(2, "journalctl -o cat --grep '^flood line' | wc -l", "50")

	must(t, w.inject(2, "late-interface", "1s"))
	w.await(2, get("10.0.0.3:7443"), "server-3 10.0.0.2")
	must(t, w.inject(2, "no-lease"))
	must(t, w.Power(t.Context(), 2, machine.Reset))
	w.expect(2, "ip -4 address show enp7s0; cat /sys/class/net/enp7s0/operstate", "down")
}
