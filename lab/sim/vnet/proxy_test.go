package vnet_test

import (
	"bufio"
	"fmt"
	"io"
	"net"
	"net/netip"
	"strings"
	"testing"

	"github.com/hkctl/hkctl/lab/machine"
	"github.com/hkctl/hkctl/lab/sim/vnet"
)

func TestTheProxyLeadsOnlyIntoTheNetwork(t *testing.T) {
	check := func(err error) {
		t.Helper()
		if err != nil {
			t.Fatal(err)
		}
	}
	n, err := vnet.New(vnet.Options{PublicRange: netip.MustParsePrefix("127.9.0.0/16"), OnLocalhost: true})
	check(err)
	defer n.Close()
	proxy, err := n.ServeProxy()
	check(err)
	web := n.Add(guest{})
	web.Configure(machine.Server{PublicIPv4: ip("127.9.1.3")})
	web.SetPower(true)
	virtual, err := web.Listen(80)
	check(err)
	real, err := net.Listen("tcp", "127.0.0.1:0")
	check(err)
	defer real.Close()

	ask := func(request, want string) {
		t.Helper()
		conn, err := net.Dial("tcp", strings.TrimPrefix(proxy, "http://"))
		check(err)
		t.Cleanup(func() { conn.Close() })
		fmt.Fprintf(conn, "%s HTTP/1.0\r\n\r\nearly", request)
		if got, err := bufio.NewReader(conn).ReadString('\n'); !strings.Contains(got, want) {
			t.Fatalf("%s: got %q, %v; want %s", request, got, err, want)
		}
	}
	ask("CONNECT "+real.Addr().String(), "502")
	ask("GET http://"+real.Addr().String()+"/", "405")
	ask("CONNECT 127.9.1.3:81", "502")
	ask("CONNECT 127.9.1.3:80", "200")
	conn, err := virtual.Accept()
	check(err)
	got, err := io.ReadAll(io.LimitReader(conn, 5))
	if string(got) != "early" || !strings.HasPrefix(conn.RemoteAddr().String(), "127.9.0.2:") {
		t.Errorf("got %q, %v from %s", got, err, conn.RemoteAddr())
	}
}
