package ccm

import (
	"context"
	"errors"
	"fmt"
	"slices"
	"strconv"
	"strings"
	"time"

	"github.com/hetznercloud/hcloud-go/v2/hcloud"
	"github.com/syself/hrobot-go/models"
	corev1 "k8s.io/api/core/v1"
	cloudprovider "k8s.io/cloud-provider"
)

const (
	providerPrefix   = "hcloud://"
	providedBy       = "instance.hetzner.cloud/provided-by"
	addressFamily    = "HCLOUD_INSTANCES_ADDRESS_FAMILY"
	zoneLabelEnabled = "HCLOUD_INSTANCES_ZONE_LABEL_ENABLED"
)

var legacyZones = map[string]string{
	"fsn1": "fsn1-dc14", "nbg1": "nbg1-dc3", "hel1": "hel1-dc2", "ash": "ash-dc1", "hil": "hil-dc1", "sin": "sin-dc1",
}

// instances answers the node controller and the node lifecycle controller. Each question is a lookup of its own.
type instances struct{ *Cloud }

// instance is a cloud server, a dedicated one, or neither.
type instance struct {
	cloud *hcloud.Server
	robot *models.Server
}

func (c instances) InstanceExists(ctx context.Context, node *corev1.Node) (bool, error) {
	found, err := c.lookUp(ctx, "InstanceExists", node)
	return found != instance{}, err
}

func (c instances) InstanceShutdown(ctx context.Context, node *corev1.Node) (bool, error) {
	found, err := c.require(ctx, "InstanceShutdown", node)
	if found.robot != nil {
		reset, err := c.robot.api.ResetGet(found.robot.ServerNumber)
		return err == nil && reset.OperatingStatus == "shut off", err
	}
	return err == nil && found.cloud.Status == hcloud.ServerStatusOff, err
}

func (c instances) InstanceMetadata(ctx context.Context, node *corev1.Node) (*cloudprovider.InstanceMetadata, error) {
	found, err := c.require(ctx, "InstanceMetadata", node)
	if err != nil {
		return nil, err
	}
	if found.robot != nil {
		return robotMetadata(found.robot, node), nil
	}
	server := found.cloud
	metadata := &cloudprovider.InstanceMetadata{
		ProviderID: providerPrefix + strconv.FormatInt(server.ID, 10), NodeAddresses: c.addresses(server),
		InstanceType: server.ServerType.Name, Region: server.Location.Name,
		AdditionalLabels: map[string]string{providedBy: "cloud"},
	}
	if c.enabled(zoneLabelEnabled) {
		metadata.Zone = legacyZones[server.Location.Name]
	}
	return metadata, nil
}

func (c instances) require(ctx context.Context, question string, node *corev1.Node) (instance, error) {
	found, err := c.lookUp(ctx, question, node)
	if err == nil && found == (instance{}) {
		err = fmt.Errorf("hcloud/instancesv2.%s: failed to get instance metadata: no matching server found for node '%s': server not found", question, node.Name)
	}
	return found, err
}

// lookUp goes by the provider ID. An unknown prefix is an error that costs no request; with no ID, both APIs are asked for the name.
func (c instances) lookUp(ctx context.Context, question string, node *corev1.Node) (found instance, err error) {
	_, isRobot := robotNumber(node.Spec.ProviderID)
	if !isRobot {
		found.cloud, err = c.serverOf(ctx, node, c.servers.maxAge)
	}
	if err == nil && (isRobot || node.Spec.ProviderID == "" && c.robot != nil) {
		found.robot, err = c.robotServerOf(node)
	}
	if found.cloud != nil && found.robot != nil {
		err = errors.New("found both a cloud & robot server for its name")
	}
	if err == nil {
		return found, nil
	}
	err = fmt.Errorf("hcloud/instancesv2.%s: failed to get hcloud server %q: %w", question, node.Name, err)
	if c.lookupFailed != nil && ctx.Err() == nil {
		c.lookupFailed(err)
	}
	return instance{}, err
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
