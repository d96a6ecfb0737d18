package vnet_test

import (
	"context"
	"errors"
	"io"
	"net"
	"net/netip"
	"os"
	"syscall"
	"testing"
	"testing/synctest"
	"time"

	"golang.org/x/net/nettest"

	"github.com/hkctl/hkctl/lab/machine"
	"github.com/hkctl/hkctl/lab/sim/vnet"
)

type guest struct{ router bool }

func (guest) Holds(netip.Addr) bool { return true }
func (guest) HasDefaultRoute() bool { return true }
func (g guest) Masquerades() bool   { return g.router }
func (guest) Answers(uint16) bool   { return false }

var ip = netip.MustParseAddr

// site has a router, a web server on port 80, and a host with no public address.
type site struct {
	*vnet.Network
	router, web, inner *vnet.Host
	webSpec            machine.Server
	listener           net.Listener
}

func newSite(t *testing.T) *site {
	n, err := vnet.New(vnet.Options{PublicRange: netip.MustParsePrefix("127.9.0.0/16")})
	if err != nil {
		t.Fatal(err)
	}
	t.Cleanup(n.Close)
	n.SetNetwork(machine.Network{ID: 1, Range: netip.MustParsePrefix("10.0.0.0/16"), Routes: []machine.Route{
		{Destination: netip.MustParsePrefix("0.0.0.0/0"), Gateway: ip("10.0.0.2")},
	}})
	spec := func(public netip.Addr, private string) machine.Server {
		return machine.Server{PublicIPv4: public, Private: []machine.Interface{{NetworkID: 1, IP: ip(private)}}}
	}
	add := func(g guest, s machine.Server) *vnet.Host {
		h := n.Add(g)
		h.Configure(s)
		h.SetPower(true)
		return h
	}
	s := &site{Network: n, webSpec: spec(ip("127.9.1.3"), "10.0.0.3")}
	s.router, s.web, s.inner = add(guest{true}, spec(ip("127.9.1.2"), "10.0.0.2")), add(guest{}, s.webSpec), add(guest{}, spec(netip.Addr{}, "10.0.0.4"))
	if s.listener, err = s.web.Listen(80); err != nil {
		t.Fatal(err)
	}
	return s
}

func (s *site) connect(from *vnet.Host, address string) (client, server net.Conn, err error) {
	ctx, cancel := context.WithTimeout(context.Background(), time.Minute)
	defer cancel()
	if client, err = from.Dial(ctx, address); err == nil {
		server, err = s.listener.Accept()
	}
	return client, server, err
}

func TestConnKeepsTheContractOfNetConn(t *testing.T) {
	nettest.TestConn(t, func() (net.Conn, net.Conn, func(), error) {
		s := newSite(t)
		client, server, err := s.connect(s.router, "10.0.0.3:80")
		return client, server, func() { client.Close(); server.Close() }, err
	})
}

func TestServerSeesTheSourceThatHetznerWouldGive(t *testing.T) {
	s := newSite(t)
	err := s.SetLoadBalancer(machine.LoadBalancer{
		ID: 7, PublicIPv4: ip("127.9.1.9"), Private: []machine.Interface{{NetworkID: 1, IP: ip("10.0.0.9")}},
		Services: []machine.Service{{ListenPort: 443, DestinationPort: 80, HealthPort: 80}}, Targets: []netip.Addr{ip("10.0.0.4"), ip("10.0.0.3")},
	})
	if err != nil {
		t.Fatal(err)
	}
	for _, c := range []struct {
		from       *vnet.Host
		to, source string
	}{
		{s.web, "127.0.0.1:80", "127.0.0.1"},
		{s.router, "10.0.0.3:80", "10.0.0.2"},
		{s.router, "127.9.1.3:80", "127.9.1.2"},
		{s.inner, "127.9.1.3:80", "127.9.1.2"},
		{s.Operator, "127.9.1.3:80", "127.9.0.2"},
		{s.Operator, "127.9.1.9:443", "10.0.0.9"},
	} {
		if _, server, err := s.connect(c.from, c.to); err != nil || server.RemoteAddr().(*net.TCPAddr).IP.String() != c.source {
			t.Errorf("to %s: got %v, %v, want the source %s", c.to, server, err, c.source)
		}
	}
}

func TestFirewallDropsOnlyPublicTraffic(t *testing.T) {
	synctest.Test(t, func(t *testing.T) {
		s := newSite(t)
		s.webSpec.Firewall.Applied = true
		s.web.Configure(s.webSpec)
		for address, want := range map[string]error{
			"10.0.0.3:80": nil, "10.0.0.3:81": syscall.ECONNREFUSED, "127.9.1.3:80": os.ErrDeadlineExceeded,
			"192.0.2.1:80": os.ErrDeadlineExceeded, "[2001:db8::1]:80": syscall.ENETUNREACH,
		} {
			if _, _, err := s.connect(s.router, address); !errors.Is(err, want) {
				t.Errorf("%s: got %v, want %v", address, err, want)
			}
		}
	})
}

func TestPartitionHoldsDataBackUntilItHeals(t *testing.T) {
	synctest.Test(t, func(t *testing.T) {
		s := newSite(t)
		client, server, err := s.connect(s.router, "10.0.0.3:80")
		if err != nil {
			t.Fatal(err)
		}
		s.web.PartitionPrivate(true)
		if _, err := io.WriteString(client, "late"); err != nil {
			t.Fatal(err)
		}
		client.Close()
		time.AfterFunc(time.Minute, func() { s.web.PartitionPrivate(false) })
		started := time.Now()
		if data, err := io.ReadAll(server); string(data) != "late" || err != nil || time.Since(started) != time.Minute {
			t.Errorf("read %q, %v after %v", data, err, time.Since(started))
		}
	})
}
