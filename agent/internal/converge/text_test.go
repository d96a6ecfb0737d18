package converge

import (
	"strings"
	"testing"

	pb "github.com/hkctl/hkctl/proto/hkctl/v1"
)

func TestSysctlPathStaysUnderProcSys(t *testing.T) {
	for key, want := range map[string]string{
		"vm.swappiness":                     "/proc/sys/vm/swappiness",
		"net.ipv4.conf.flannel/1.rp_filter": "/proc/sys/net/ipv4/conf/flannel.1/rp_filter",
		"net/ipv4/conf/flannel.1/rp_filter": "/proc/sys/net/ipv4/conf/flannel.1/rp_filter",
		"a/../../../etc/hosts":              "/proc/sys/etc/hosts",
	} {
		if got := sysctlPath(key); got != want {
			t.Errorf("%s is at %s, not %s", key, got, want)
		}
	}
}

func TestAPathCannotAddToAUnit(t *testing.T) {
	for _, path := range []string{"/a\n[Service]", "/a\r", `/a\`, "/a ", "!/a"} {
		if text, err := conditions(&pb.Unit{StartConditions: []string{path}}, nil); err == nil {
			t.Errorf("%q was written as %q", path, text)
		}
	}
}

func TestFirewallRulesPutExceptionsFirstAndTakeOnlyNetworks(t *testing.T) {
	ports := []*pb.GuardedPort{{First: 6000, Last: 7000}, {First: 6443, Sources: []string{"192.0.2.9/24"}}}
	rules, err := firewallRules(&pb.HostFirewall{Ports: ports})
	if want := "ip saddr 192.0.2.0/24 tcp dport 6443 accept\n\t\ttcp dport 6000-7000 drop"; err != nil || !strings.Contains(rules, want) {
		t.Errorf("got %v and\n%s", err, rules)
	}
	ports[1].Sources[0] += " accept"
	if _, err := firewallRules(&pb.HostFirewall{Ports: ports}); err == nil {
		t.Error("a source that is no network was accepted")
	}
}
