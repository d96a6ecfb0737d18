//go:build linux

package node

import (
	"context"
	"fmt"
	"net"
	"net/netip"
	"os"
	"path/filepath"
	"strings"
	"time"

	"github.com/hkctl/hkctl/lab/internal/broadcast"
	"github.com/hkctl/hkctl/lab/k3s/kube"
	"github.com/hkctl/hkctl/lab/k3s/overlay"
	"github.com/hkctl/hkctl/lab/k3s/proc"
	"github.com/hkctl/hkctl/lab/k3s/supervisor"
)

const overlayAddress = "flannel.alpha.coreos.com/public-ip"

// The pod of the lab's Cilium or Calico chart writes cniMarker on its node: the
// UDP port of its tunnel, and then replacesKubeProxy if the chart was told to.
const (
	cniMarker         = "/run/lab-cni/running"
	replacesKubeProxy = "kube-proxy"
)

// underlay is where the overlay's packets leave the machine.
type underlay struct {
	iface   *net.Interface
	address string
}

// podInterface follows flannel, which takes the default route unless told
// otherwise, or the other CNIs, which take the node's address.
func (n *Node) podInterface(grant supervisor.Grant) (underlay, error) {
	if grant.FlannelBackend == "none" {
		iface, err := n.ownInterface()
		return underlay{iface, n.IP}, err
	}
	iface, err := n.flannelInterface()
	if err != nil {
		return underlay{}, err
	}
	address, err := firstIPv4(iface)
	return underlay{iface, address}, err
}

func (n *Node) runNetwork(ctx context.Context, grant supervisor.Grant, api *kube.Client, under underlay) error {
	if err := overlay.RouteServices(grant.ServiceIP, under.iface); err != nil {
		return fmt.Errorf("route to %s: %w", grant.ServiceIP, err)
	}
	// The packets are always VXLAN, but on the port that a firewall must open for the real thing.
	port := 8472
	switch grant.FlannelBackend {
	case "wireguard-native":
		port = 51820
	case "none":
		marker, err := os.ReadFile(cniMarker)
		for ; err != nil || len(marker) == 0; marker, err = os.ReadFile(cniMarker) {
			if !broadcast.Sleep(ctx, 250*time.Millisecond) {
				return context.Cause(ctx)
			}
		}
		if _, err := fmt.Sscan(string(marker), &port); err != nil {
			return fmt.Errorf("read the port in %s: %w", cniMarker, err)
		}
		if grant.DisableKubeProxy && strings.Contains(string(marker), replacesKubeProxy) {
			n.startKubeProxy(grant)
		}
	}
	var self overlay.Endpoint
	if err := proc.Until(ctx, 500*time.Millisecond, proc.WaitingFor("PodCIDR"), func() error {
		object, err := kube.Get[kube.Node](ctx, api, kube.NodePath(n.Name))
		if err == nil {
			self, err = endpoint(object)
		}
		return err
	}); err != nil {
		return err
	}
	network, err := overlay.Start(ctx, self, under.iface, port, grant.ClusterCIDR, filepath.Join(n.cniDir(), "10-flannel.conflist"))
	if err != nil {
		return proc.Shutdown{Cause: fmt.Errorf("flannel exited: %w", err)}
	}
	api.Follow(ctx, time.Minute, func() {
		nodes, err := kube.List[kube.Node](ctx, api, kube.Nodes+"?resourceVersion=0")
		proc.Warn("Failed to list the peers of the pod network", err)
		for _, object := range nodes {
			if peer, err := endpoint(object); err == nil && peer.Pods != self.Pods {
				proc.Warn("Failed to route to "+object.Meta.Name, network.Reach(peer))
			}
		}
	}, kube.Nodes)
	return nil
}

func endpoint(object kube.Node) (overlay.Endpoint, error) {
	pods, podsErr := netip.ParsePrefix(object.Spec.PodCIDR)
	address, addressErr := netip.ParseAddr(object.Meta.Annotations[overlayAddress])
	if podsErr != nil || addressErr != nil {
		return overlay.Endpoint{}, fmt.Errorf("node %q pod cidr not assigned", object.Meta.Name)
	}
	return overlay.Endpoint{Pods: pods, Address: address}, nil
}
