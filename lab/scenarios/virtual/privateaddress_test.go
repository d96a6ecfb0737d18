package virtual

import (
	"fmt"
	"net"
	"testing"

	"github.com/hetznercloud/hcloud-go/v2/hcloud"
)

// moveInNetwork gives a server another private address, as in the console. With none, it only detaches it.
func (w world) moveInNetwork(name, address string) {
	w.t.Helper()
	ctx, client := w.t.Context(), w.API.Client()
	finish := func(action *hcloud.Action, _ *hcloud.Response, err error) {
		w.t.Helper()
		if err == nil {
			err = client.Action.WaitFor(ctx, action)
		}
		if err != nil {
			w.t.Fatal(err)
		}
	}
	server, _, err := client.Server.GetByName(ctx, name)
	if err != nil {
		w.t.Fatal(err)
	}
	network := server.PrivateNet[0].Network
	finish(client.Server.DetachFromNetwork(ctx, server, hcloud.ServerDetachFromNetworkOpts{Network: network}))
	if address != "" {
		finish(client.Server.AttachToNetwork(ctx, server, hcloud.ServerAttachToNetworkOpts{Network: network, IP: net.ParseIP(address)}))
	}
}

func TestControlPlaneGetsItsPrivateAddressBack(t *testing.T) {
	for _, controlPlanes := range []int{1, 3} {
		t.Run(fmt.Sprint(controlPlanes), func(t *testing.T) {
			inWorld(t, func(w world) {
				w.Apply(cluster(controlPlanes, 1))
				name := fmt.Sprint("prod-cp-", controlPlanes)
				was := w.status().Node(name).PrivateIP
				w.moveInNetwork(name, "10.0.0.77")
				w.Eventually("the move is named", func() bool { _, named := w.status().Find("node-address-moved"); return named })
				w.expectText(w.Must("plan"), []string{"from 10.0.0.77 back to " + was}, nil)
				w.Must("apply", "--yes")
				w.Must("plan", "--exit-code")
				w.Must("node", "reboot", name, "--yes")
				w.awaitReady()
				w.expect("address", []string{w.status().Node(name).PrivateIP}, was)
			})
		})
	}
}

func TestPrivateAddressThatAnotherHasIsNamed(t *testing.T) {
	inWorld(t, func(w world) {
		w.Apply(cluster(1, 1))
		was := w.status().Node("prod-cp-1").PrivateIP
		w.moveInNetwork("prod-cp-1", "10.0.0.77")
		w.moveInNetwork("prod-general-1", was)
		w.expectText(w.fails(1, "hetzner-refused", "apply", "--yes").Fix, []string{was}, nil)
		w.moveInNetwork("prod-general-1", "10.0.0.78")
		w.Must("apply", "--yes")
	})
}
