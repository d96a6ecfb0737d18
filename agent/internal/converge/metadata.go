package converge

import (
	"cmp"
	"context"
	"net/netip"
	"slices"

	"github.com/hkctl/hkctl/agent/host"
)

// metadataItem pins the route to Hetzner's metadata service to the public
// interface. A private network's DHCP sometimes offers a route there that leads
// nowhere, and the CCM and the CSI driver then cannot start. Deleting that route
// would last only until the lease is renewed, so ours outranks it with metric 0.
func (e *Engine) metadataItem() *item {
	metadata, gateway := netip.MustParsePrefix("169.254.169.254/32"), netip.MustParseAddr("172.31.1.1")
	return &item{key: keyOf(kindNetwork, "metadata"), subject: "the route to the metadata service", want: gateway.String(), perBoot: true, inspect: func(context.Context) (*drift, error) {
		routes, err := e.Host.Network.Routes()
		if err != nil {
			return nil, err
		}
		// A server with only an IPv6 address has such a route too. One with none must use the private network.
		public := slices.IndexFunc(routes, func(r host.Route) bool { return r.Gateway == gateway })
		if public < 0 {
			return nil, nil
		}
		used := routeTo(routes, metadata.Addr())
		private := e.private != "" && used.Interface == e.private
		if used.To == metadata && used.Metric == 0 && !private {
			return nil, nil
		}
		pin := host.Route{To: metadata, Gateway: gateway, Interface: routes[public].Interface}
		return &drift{
			kind: "route", found: "went by way of the private interface (" + used.Interface + ")", expected: !private,
			fix: func(context.Context) error {
				// Nothing outranks metric 0, and the kernel will not replace it while ours lies behind it.
				if used.To == metadata && used.Metric == 0 {
					if err := e.Host.Network.RemoveRoute(used); err != nil {
						return err
					}
				}
				return e.addRoute(pin)
			},
		}, nil
	}}
}

// routeTo returns the route that the kernel would choose, or the zero one.
func routeTo(routes []host.Route, address netip.Addr) (best host.Route) {
	for _, r := range routes {
		if r.To.Contains(address) && cmp.Or(r.To.Bits()-best.To.Bits(), best.Metric-r.Metric) > 0 {
			best = r
		}
	}
	return best
}
