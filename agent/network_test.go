package agent_test

import (
	"net/netip"
	"slices"
	"testing"
	"time"

	"github.com/hkctl/hkctl/agent/host"
	pb "github.com/hkctl/hkctl/proto/hkctl/v1"
)

const metadataAddress = "169.254.169.254/32"

// lease adds a route as a DHCP client does.
func (w *world) lease(card, gateway, to string, metric int) {
	network, via := w.Host().Network, netip.MustParseAddr(gateway)
	w.must(network.AddRoute(host.Route{To: netip.PrefixFrom(via, 32), Interface: card, Metric: metric}))
	w.must(network.AddRoute(host.Route{To: netip.MustParsePrefix(to), Gateway: via, Interface: card, Metric: metric}))
}

// metadataInterface reads the routing table. It is empty if no route names the address.
func (w *world) metadataInterface() string {
	routes, err := w.Host().Network.Routes()
	w.must(err)
	routes = slices.DeleteFunc(routes, func(r host.Route) bool { return r.To.String() != metadataAddress })
	if len(routes) == 0 {
		return ""
	}
	return slices.MinFunc(routes, func(a, b host.Route) int { return a.Metric - b.Metric }).Interface
}

func TestMetadataGoesByThePublicInterfaceWhateverThePrivateLeaseSays(t *testing.T) {
	// A server with only a public IPv6 address gets no default route from its public lease.
	for name, publicRoute := range map[string]string{"IPv4": "0.0.0.0/0", "IPv6 only": metadataAddress} {
		t.Run(name, func(t *testing.T) {
			inWorld(t, func(w *world) {
				w.converged()
				for range 2 {
					w.lease("eth0", "172.31.1.1", publicRoute, 1024)
					time.Sleep(3 * time.Second)
					w.lease("enp7s0", "10.0.0.1", metadataAddress, 100)
					w.check("a renewal never wins", w.metadataInterface() == "eth0")
					w.quiet()
					w.reboot()
				}
				w.lease("eth0", "172.31.1.1", publicRoute, 1024)
				time.Sleep(3 * time.Second)
				w.lease("enp7s0", "10.0.0.1", metadataAddress, 0)
				w.within(3*time.Second, "a route that replaced ours is repaired, and told", func() bool {
					return w.metadataInterface() == "eth0" && w.event("metadata service went by way of the private interface (enp7s0)") != nil
				})
			})
		})
	}
}

func TestAServerWithNoPublicInterfaceKeepsItsPrivateRouteToMetadata(t *testing.T) {
	inWorld(t, func(w *world) {
		w.RemoveInterface("eth0")
		w.converged(func(d *pb.DesiredState) { d.Network.PublicAddress, d.Network.DefaultRouteViaGateway = "", true })
		w.lease("enp7s0", "10.0.0.1", metadataAddress, 100)
		time.Sleep(time.Minute)
		w.check("it is kept", w.metadataInterface() == "enp7s0")
		w.quiet()
	})
}
