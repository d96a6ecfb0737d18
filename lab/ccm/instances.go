package ccm

import (
	"context"
	"fmt"
	"slices"
	"strconv"
	"strings"
	"time"

	"github.com/hetznercloud/hcloud-go/v2/hcloud"
	corev1 "k8s.io/api/core/v1"
	cloudprovider "k8s.io/cloud-provider"
)

const (
	providerPrefix   = "hcloud://"
	addressFamily    = "HCLOUD_INSTANCES_ADDRESS_FAMILY"
	zoneLabelEnabled = "HCLOUD_INSTANCES_ZONE_LABEL_ENABLED"
)

var legacyZones = map[string]string{
	"fsn1": "fsn1-dc14", "nbg1": "nbg1-dc3", "hel1": "hel1-dc2", "ash": "ash-dc1", "hil": "hil-dc1", "sin": "sin-dc1",
}

// instances answers the node controller and the node lifecycle controller. Each question is a lookup of its own.
type instances struct{ *Cloud }

func (c instances) InstanceExists(ctx context.Context, node *corev1.Node) (bool, error) {
	server, err := c.lookUp(ctx, "InstanceExists", node)
	return server != nil, err
}

func (c instances) InstanceShutdown(ctx context.Context, node *corev1.Node) (bool, error) {
	server, err := c.require(ctx, "InstanceShutdown", node)
	return err == nil && server.Status == hcloud.ServerStatusOff, err
}

func (c instances) InstanceMetadata(ctx context.Context, node *corev1.Node) (*cloudprovider.InstanceMetadata, error) {
	server, err := c.require(ctx, "InstanceMetadata", node)
	if err != nil {
		return nil, err
	}
	metadata := &cloudprovider.InstanceMetadata{
		ProviderID: providerPrefix + strconv.FormatInt(server.ID, 10), NodeAddresses: c.addresses(server),
		InstanceType: server.ServerType.Name, Region: server.Location.Name,
		AdditionalLabels: map[string]string{"instance.hetzner.cloud/provided-by": "cloud"},
	}
	if c.enabled(zoneLabelEnabled) {
		metadata.Zone = legacyZones[server.Location.Name]
	}
	return metadata, nil
}

func (c instances) require(ctx context.Context, question string, node *corev1.Node) (*hcloud.Server, error) {
	server, err := c.lookUp(ctx, question, node)
	if err == nil && server == nil {
		err = fmt.Errorf("hcloud/instancesv2.%s: failed to get instance metadata: no matching server found for node '%s': server not found", question, node.Name)
	}
	return server, err
}

func (c instances) lookUp(ctx context.Context, question string, node *corev1.Node) (*hcloud.Server, error) {
	server, err := c.serverOf(ctx, node, c.servers.maxAge)
	if err != nil {
		err = fmt.Errorf("hcloud/instancesv2.%s: failed to get hcloud server %q: %w", question, node.Name, err)
		if c.lookupFailed != nil && ctx.Err() == nil {
			c.lookupFailed(err)
		}
	}
	return server, err
}

// serverOf finds a Node's server by its provider ID, or else by its name. It is nil if there is none.
func (c *Cloud) serverOf(ctx context.Context, node *corev1.Node, maxAge time.Duration) (*hcloud.Server, error) {
	if node.Spec.ProviderID == "" {
		return c.servers.find(ctx, serverKey{name: node.Name}, maxAge)
	}
	id, err := serverID(node.Spec.ProviderID)
	if err != nil {
		return nil, err
	}
	return c.servers.find(ctx, serverKey{id: id}, maxAge)
}

func serverID(providerID string) (int64, error) {
	id, ok := strings.CutPrefix(providerID, providerPrefix)
	if !ok {
		return 0, fmt.Errorf("providerID does not have one of the expected prefixes (hcloud://, hrobot://, hcloud://bm-): %s", providerID)
	}
	return strconv.ParseInt(id, 10, 64)
}

func (c instances) addresses(server *hcloud.Server) []corev1.NodeAddress {
	addresses := []corev1.NodeAddress{{Type: corev1.NodeHostName, Address: server.Name}}
	family := c.getenv(addressFamily)
	if public := server.PublicNet.IPv4; family != "ipv6" && !public.IsUnspecified() {
		addresses = append(addresses, corev1.NodeAddress{Type: corev1.NodeExternalIP, Address: public.IP.String()})
	}
	if public := server.PublicNet.IPv6; (family == "ipv6" || family == "dualstack") && !public.IsUnspecified() {
		host := slices.Clone(public.IP)
		host[len(host)-1] |= 1
		addresses = append(addresses, corev1.NodeAddress{Type: corev1.NodeExternalIP, Address: host.String()})
	}
	for _, private := range server.PrivateNet {
		if c.network != nil && private.Network.ID == c.network.ID {
			addresses = append(addresses, corev1.NodeAddress{Type: corev1.NodeInternalIP, Address: private.IP.String()})
		}
	}
	return addresses
}
