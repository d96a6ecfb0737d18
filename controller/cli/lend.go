package cli

import (
	"cmp"
	"context"
	"fmt"
	"net"

	"github.com/hetznercloud/hcloud-go/v2/hcloud"

	"github.com/hkctl/hkctl/controller/internal/operator/client"
	"github.com/hkctl/hkctl/controller/internal/operator/proxy"
	"github.com/hkctl/hkctl/proto/relay"
)

// hetznerDialer returns what a controller may borrow: connections to Hetzner's API, and to nothing else.
func (a *app) hetznerDialer() client.Dialer {
	api := relay.AddressOf(cmp.Or(a.endpoints().GetHetzner(), hcloud.Endpoint))
	// HKCTL_PROXY is for servers alone.
	dial, unusable := proxy.FromEnvironment(func(name string) string {
		if name == proxy.Variable {
			return ""
		}
		return a.getenv(name)
	}, a.env.Dial)
	return func(ctx context.Context, network, address string) (net.Conn, error) {
		if unusable != nil {
			return nil, unusable
		}
		if address != api {
			return nil, fmt.Errorf("hkctl knows Hetzner's API as %s, and will not connect to %s", api, address)
		}
		return dial(ctx, network, address)
	}
}
