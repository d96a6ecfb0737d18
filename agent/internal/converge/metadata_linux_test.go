package converge

import (
	"os/exec"
	"runtime"
	"strings"
	"testing"

	"golang.org/x/sys/unix"

	"github.com/hkctl/hkctl/agent/host/linux"
)

// The kernel's routing table is read, in a network namespace with no way out. No packet is sent.
func TestTheKernelPrefersOurRouteToMetadata(t *testing.T) {
	if _, err := exec.LookPath("ip"); err != nil {
		t.Skip("it needs ip")
	}
	runtime.LockOSThread() // Never unlocked, so the thread and its namespace end with the test.
	if err := unix.Unshare(unix.CLONE_NEWNET); err != nil {
		t.Skip("it needs root, for a network namespace:", err)
	}
	ip := func(lines ...string) string {
		t.Helper()
		command := exec.Command("ip", "-batch", "-")
		command.Stdin = strings.NewReader(strings.Join(lines, "\n") + "\n")
		out, err := command.CombinedOutput()
		if err != nil {
			t.Fatalf("%q: %v: %s", lines, err, out)
		}
		return string(out)
	}
	expect := func(when, card string) {
		t.Helper()
		if got := ip("route get 169.254.169.254"); !strings.Contains(got, " dev "+card+" ") {
			t.Fatalf("%s, the route is %q; want one on %s", when, got, card)
		}
	}
	e := &Engine{Config: Config{Host: linux.New()}, private: "enp7s0"}
	converge := func() {
		t.Helper()
		d, err := e.metadataItem().inspect(t.Context())
		if d != nil {
			if err = d.fix(t.Context()); err == nil {
				d, err = e.metadataItem().inspect(t.Context())
			}
		}
		if d != nil || err != nil {
			t.Fatalf("after one fix: %+v, %v", d, err)
		}
	}
	const offered = "169.254.169.254 via 10.0.0.1 dev enp7s0 proto dhcp"

	ip("link add eth0 type veth peer name enp7s0", "link set eth0 up", "link set enp7s0 up",
		"address add 10.0.0.3/32 dev enp7s0", "route add 10.0.0.1 dev enp7s0", "route add "+offered+" metric 100")
	converge()
	expect("with no public address", "enp7s0")

	ip("address add 192.0.2.3/32 dev eth0", "route add 172.31.1.1 dev eth0 metric 1024", "route add default via 172.31.1.1 metric 1024")
	expect("before the agent acts", "enp7s0")
	converge()
	expect("with a public address", "eth0")

	ip("route delete "+offered+" metric 100", "route add "+offered+" metric 1")
	expect("after a renewal", "eth0")

	for _, verb := range []string{"replace", "prepend"} {
		ip("route " + verb + " " + offered)
		expect("after a "+verb+" with metric 0", "enp7s0")
		converge()
		expect("after the repair of a "+verb, "eth0")
	}

	ip("route flush 169.254.169.254/32", "route add blackhole 169.254.169.254")
	converge()
	if got := ip("route show 169.254.169.254"); !strings.HasPrefix(got, "blackhole") {
		t.Errorf("an operator's own route became %q", got)
	}
}
