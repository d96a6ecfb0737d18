package converge

import (
	"fmt"
	"net"
	"os/exec"
	"runtime"
	"strings"
	"testing"
	"time"

	"golang.org/x/sys/unix"

	pb "github.com/hkctl/hkctl/proto/hkctl/v1"
)

// inNamespace returns a way to run functions in a new network namespace, and the ID of its thread.
func inNamespace(t *testing.T) (do func(func()), thread int) {
	jobs, done, started := make(chan func()), make(chan struct{}), make(chan error)
	t.Cleanup(func() { close(jobs) })
	go func() {
		runtime.LockOSThread() // Never unlocked, so the thread and its namespace end with the test.
		thread = unix.Gettid()
		started <- unix.Unshare(unix.CLONE_NEWNET)
		for job := range jobs {
			job()
			done <- struct{}{}
		}
	}()
	if err := <-started; err != nil {
		t.Skip("it needs root, for a network namespace:", err)
	}
	return func(job func()) { jobs <- job; <-done }, thread
}

// Two namespaces with no way out stand for an external machine and the internet.
func TestTheKernelGuardsNodePortsAheadOfKubeProxy(t *testing.T) {
	for _, tool := range []string{"ip", "nft"} {
		if _, err := exec.LookPath(tool); err != nil {
			t.Skip("it needs", tool)
		}
	}
	machine, _ := inNamespace(t)
	internet, thread := inNamespace(t)
	run := func(in func(func()), script string, argv ...string) {
		t.Helper()
		command := exec.Command(argv[0], argv[1:]...)
		command.Stdin = strings.NewReader(script)
		var out []byte
		var err error
		if in(func() { out, err = command.CombinedOutput() }); err != nil {
			t.Fatalf("%s: %v: %s", script, err, out)
		}
	}
	run(machine, fmt.Sprintf("link add eno1 type veth peer name far netns %d\naddress add 192.0.2.1/24 dev eno1\nlink set eno1 up\n", thread), "ip", "-batch", "-")
	run(internet, "address add 192.0.2.2/24 dev far\naddress add 192.0.2.3/24 dev far\naddress add 192.0.2.4/24 dev far\nlink set far up\n", "ip", "-batch", "-")
	const peer, balancer, stranger = "192.0.2.2", "192.0.2.3", "192.0.2.4"
	for _, port := range []string{":22", ":8000", ":10250"} {
		var listener net.Listener
		var err error
		if machine(func() { listener, err = net.Listen("tcp4", port) }); err != nil {
			t.Fatal(err)
		}
		defer listener.Close()
	}
	body, err := firewallRules(&pb.HostFirewall{Peers: []uint32{0xc0000202}, AlsoOnVlan: true, Ports: []*pb.GuardedPort{
		{First: 10250, Last: 10250}, {First: 30000, Last: 32767, BeforeNat: true, Sources: []string{balancer + "/32"}},
	}})
	if err != nil {
		t.Fatal(err)
	}
	const kubeProxy = "table ip proxy {\nchain services {\ntype nat hook prerouting priority -100;\ntcp dport 30080 dnat to 192.0.2.1:8000\n}\n}\n"
	run(machine, kubeProxy+table{name: firewallTable, body: body}.script("eno1"), "nft", "--file", "-")

	for _, try := range []struct {
		from, port string
		open       bool
	}{
		{stranger, "22", true}, {peer, "10250", true}, {peer, "30080", true}, {balancer, "30080", true},
		{stranger, "10250", false}, {balancer, "10250", false}, {stranger, "30080", false},
	} {
		dialer := net.Dialer{LocalAddr: &net.TCPAddr{IP: net.ParseIP(try.from)}, Timeout: 200 * time.Millisecond}
		if try.open {
			dialer.Timeout = time.Minute
		}
		var conn net.Conn
		if internet(func() { conn, err = dialer.Dial("tcp4", "192.0.2.1:"+try.port) }); err == nil {
			conn.Close()
		}
		if (err == nil) != try.open {
			t.Errorf("from %s to port %s: %v", try.from, try.port, err)
		}
	}
}
