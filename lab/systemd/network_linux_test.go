package systemd

import (
	"context"
	"fmt"
	"io"
	"net"
	"net/http"
	"net/netip"
	"os/exec"
	"strings"
	"testing"
	"time"

	"github.com/hkctl/hkctl/lab/machine"
)

// serve makes a machine answer HTTP on a port with its name and the caller's address.
func (w world) serve(id int64, port int) {
	w.Helper()
	w.run(id, fmt.Sprintf(`mkdir -p /srv/cgi-bin
		printf '#!/bin/sh\necho; echo $(hostname) $REMOTE_ADDR\n' >/srv/cgi-bin/index.cgi; chmod +x /srv/cgi-bin/index.cgi
		busybox httpd -p 0.0.0.0:%d -h /srv >/dev/null 2>&1`, port))
}

func get(address string) string {
	return "curl -sS --connect-timeout 1 --max-time 30 http://" + address
}

// fetch asks from where the user's command runs.
func (w world) fetch(address string, patience time.Duration) (string, error) {
	transport := &http.Transport{DisableKeepAlives: true, DialContext: func(ctx context.Context, network, address string) (net.Conn, error) {
		ctx, cancel := context.WithTimeout(ctx, patience)
		defer cancel()
		return w.Dial(ctx, network, address)
	}}
	resp, err := (&http.Client{Transport: transport}).Get("http://" + address)
	if err != nil {
		return "", err
	}
	defer resp.Body.Close()
	body, err := io.ReadAll(resp.Body)
	return strings.TrimSpace(string(body)), err
}

func (w world) reaches(address, want string) {
	w.Helper()
	if got, err := w.fetch(address, time.Minute); err != nil || got != want {
		w.Errorf("%s answered %q, %v; want %q", address, got, err, want)
	}
}

func (w world) misses(address string) {
	w.Helper()
	if got, err := w.fetch(address, time.Second); err == nil {
		w.Errorf("%s answered %q", address, got)
	}
}

func (w world) addNetworks(ids ...int64) {
	for _, id := range ids {
		must(w.T, w.SetNetwork(w.Context(), machine.Network{ID: id, Range: netip.MustParsePrefix("10.0.0.0/16")}))
	}
}

func TestNetworksAndFirewalls(t *testing.T) {
	w := newWorld(t)
	w.addNetworks(1, 2)
	a, b, stranger := server(2, 1), server(3, 1), server(4, 2)
	stranger.Private[0].IP = a.Private[0].IP
	w.boot(a, b, stranger)
	w.serve(2, 80)
	w.serve(2, 81)
	w.serve(4, 80)

	w.expect(2, "cd /sys/class/net; cat enp7s0/address enp7s0/mtu eth0/address eth0/mtu", "86:00:00:00:01:02\n1450\n96:00:00:00:00:02\n1500")
	w.expect(2, "ip route | sed 's/ *$//'", "default via 172.31.1.1 dev eth0\n10.0.0.0/16 via 10.0.0.1 dev enp7s0\n"+
		"10.0.0.1 dev enp7s0 scope link\n172.31.1.1 dev eth0 scope link")
	w.await(3, get("10.0.0.2"), "server-2 10.0.0.3")
	w.await(3, get("198.18.1.2"), "server-2 198.18.1.3")
	w.reaches("198.18.1.2:81", "server-2 "+operatorAddress)
	w.serve(3, 80)
	w.refuse(4, get("10.0.0.3"))

	operator := []netip.Prefix{netip.MustParsePrefix(operatorAddress + "/32"), netip.MustParsePrefix("::/0")}
	a.Firewall = machine.Firewall{Applied: true, In: []machine.Rule{
		{Protocol: "tcp", FirstPort: 70, LastPort: 80, Peers: operator}, {Protocol: "icmp", Peers: operator}}}
	must(t, w.Update(t.Context(), a))
	w.reaches("198.18.1.2:80", "server-2 "+operatorAddress)
	w.misses("198.18.1.2:81")
	w.refuse(3, get("198.18.1.2"))
	w.await(3, get("10.0.0.2:81"), "server-2 10.0.0.3")
	w.await(2, get("198.18.1.3"), "server-3 198.18.1.2")

	a.Firewall.Out = []machine.Rule{{Protocol: "tcp", FirstPort: 80, LastPort: 80, Peers: []netip.Prefix{netip.MustParsePrefix("198.18.1.4/32")}}}
	must(t, w.Update(t.Context(), a))
	w.refuse(2, get("198.18.1.3"))
	w.await(2, get("198.18.1.4"), "server-4 198.18.1.2")
	w.reaches("198.18.1.2:80", "server-2 "+operatorAddress)

	floating := []netip.Addr{netip.MustParseAddr("198.18.2.1")}
	w.run(3, "ip address add 198.18.2.1/32 dev eth0")
	w.run(4, "ip address add 198.18.2.1/32 dev eth0")
	b.FloatingIPs = floating
	must(t, w.Update(t.Context(), b))
	w.reaches("198.18.2.1", "server-3 "+operatorAddress)
	b.FloatingIPs, stranger.FloatingIPs = nil, floating
	must(t, w.Update(t.Context(), stranger))
	must(t, w.Update(t.Context(), b))
	w.reaches("198.18.2.1", "server-4 "+operatorAddress)

	var routes strings.Builder
	command := exec.Command("ip", "route", "show", "default")
	command.Stdout = &routes
	must(t, w.Start(command))
	if err := command.Wait(); err != nil || routes.Len() > 0 {
		t.Errorf("the user's command has a route out: %q, %v", &routes, err)
	}
}

func TestPrivateOnlyMachineBehindNAT(t *testing.T) {
	w := newWorld(t)
	w.addNetworks(1)
	hidden := server(3, 1)
	hidden.PublicIPv4 = netip.Addr{}
	w.boot(server(2, 1), hidden)
	listener, err := w.Listen()
	must(t, err)
	defer listener.Close()
	go http.Serve(listener, http.HandlerFunc(func(out http.ResponseWriter, r *http.Request) { //nolint:errcheck // It ends with the listener.
		host, _, _ := net.SplitHostPort(r.RemoteAddr)
		fmt.Fprint(out, host)
	}))
	service := strings.Replace(listener.Addr().String(), servicesAddress, machine.ServicesName, 1)

	w.expect(3, "ip route show default; ls /sys/class/net", "enp7s0\nlo")
	w.run(3, "ip route add default via 10.0.0.1")
	w.run(2, "echo 1 >/proc/sys/net/ipv4/ip_forward; iptables -t nat -A POSTROUTING -o eth0 -j MASQUERADE")
	w.refuse(3, get(listener.Addr().String()))
	must(t, w.SetNetwork(t.Context(), machine.Network{ID: 1, Range: netip.MustParsePrefix("10.0.0.0/16"),
		Routes: []machine.Route{{Destination: netip.MustParsePrefix("0.0.0.0/0"), Gateway: netip.MustParseAddr("10.0.0.2")}}}))
	w.await(3, get(service), "198.18.1.2")

	must(t, w.Power(t.Context(), 2, machine.Reset))
	w.run(2, "echo 1 >/proc/sys/net/ipv4/ip_forward")
	w.refuse(3, get(listener.Addr().String())) // Not masqueraded, its source address is dropped.
	w.run(2, "iptables -t nat -A POSTROUTING -o eth0 -j MASQUERADE")
	w.await(3, get(service), "198.18.1.2")

	must(t, w.inject(3, "dns"))
	w.refuse(3, "timeout 2 getent hosts "+machine.ServicesName)
	w.await(3, get(listener.Addr().String()), "198.18.1.2")
	must(t, w.inject(3, "unreachable-download"))
	w.refuse(3, get(listener.Addr().String()))
	must(t, w.inject(3, "heal"))
	w.await(3, get(service), "198.18.1.2")
}

func TestLoadBalancer(t *testing.T) {
	w := newWorld(t)
	w.addNetworks(1)
	a, b := server(2, 1), server(3, 1)
	w.boot(a, b)
	w.serve(2, 8080)
	lb := machine.LoadBalancer{
		ID: 1, PublicIPv4: netip.MustParseAddr("198.18.3.1"),
		Private:  []machine.Interface{{NetworkID: 1, IP: netip.MustParseAddr("10.0.0.9")}},
		Services: []machine.Service{{ListenPort: 80, DestinationPort: 8080, HealthPort: 8080}},
		Targets:  []netip.Addr{a.Private[0].IP, b.Private[0].IP},
	}
	must(t, w.SetLoadBalancer(t.Context(), lb))
	for range lb.Targets {
		w.reaches("198.18.3.1", "server-2 10.0.0.9")
	}
	w.await(3, get("10.0.0.9"), "server-2 10.0.0.9")
	if !w.Healthy(t.Context(), 1, netip.MustParseAddrPort("10.0.0.2:8080")) || w.Healthy(t.Context(), 1, netip.MustParseAddrPort("10.0.0.3:8080")) {
		t.Error("only the first target should be healthy")
	}

	lb.Targets = []netip.Addr{a.PublicIPv4}
	must(t, w.SetLoadBalancer(t.Context(), lb))
	w.reaches("198.18.3.1", "server-2 198.18.3.1")
	must(t, w.DeleteLoadBalancer(t.Context(), 1))
	w.misses("198.18.3.1")
}
