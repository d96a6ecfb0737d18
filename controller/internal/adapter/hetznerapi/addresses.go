package hetznerapi

import (
	"net"
	"net/netip"

	"github.com/hetznercloud/hcloud-go/v2/hcloud"
)

// IPNet converts a range for the SDK.
func IPNet(p netip.Prefix) *net.IPNet {
	return &net.IPNet{IP: p.Masked().Addr().AsSlice(), Mask: net.CIDRMask(p.Bits(), p.Addr().BitLen())}
}

// Prefix converts one of the SDK's ranges. It is invalid for nil.
func Prefix(n *net.IPNet) netip.Prefix {
	prefix, _ := netip.ParsePrefix(n.String())
	return prefix
}

// Address is an address as text, or "" if there is none.
func Address(ip net.IP) string {
	if ip == nil || ip.IsUnspecified() {
		return ""
	}
	return ip.String()
}

// IsDefaultRoute reports whether a route's destination is 0.0.0.0/0.
func IsDefaultRoute(route hcloud.NetworkRoute) bool { return Prefix(route.Destination).Bits() == 0 }
