package hetznerdata

import (
	"strconv"
	"strings"

	"github.com/hkctl/hkctl/controller/internal/model/spec"
)

// Labels at Hetzner. Running clusters carry them, so they never change.
const (
	// LabelCluster holds the cluster's ID, and alone says whose a resource is.
	LabelCluster = "hkctl/cluster"
	// LabelName holds the cluster's name, by which destroy finds what an earlier destroy kept.
	LabelName = "hkctl/name"
	LabelPool = "hkctl/pool"
	// LabelRole holds one of the roles below.
	LabelRole = "hkctl/role"
	// LabelNode names the node that a volume or a floating IP was last given to.
	LabelNode = "hkctl/node"
	// LabelVolume holds a volume's name in its pool's list.
	LabelVolume = "hkctl/volume"
	// LabelEncrypted marks a volume of the encrypted storage class.
	LabelEncrypted = "hkctl/encrypted"
	// LabelIngress names the ingress controller that a load balancer serves.
	LabelIngress = "hkctl/ingress"
	// LabelProtected, on the firewall, makes destroy refuse. On any other
	// resource it marks a protection that hkctl set, and so may lift.
	LabelProtected = "hkctl/protected"
	// LabelBackups marks a server whose backups hkctl switched on, and so may switch off.
	LabelBackups = "hkctl/backups"
	// LabelVSwitch, on a network, marks a vSwitch subnet that hkctl added, and so may remove.
	LabelVSwitch = "hkctl/vswitch"
	// LabelWave marks the servers that hkctl ordered itself; see Wave.
	LabelWave = "hkctl/wave"
	// LabelOS and LabelVersion describe a snapshot.
	LabelOS      = "hkctl/os"
	LabelVersion = "hkctl/version"

	// LabelNodeGroup is set by cluster-autoscaler.
	LabelNodeGroup = "hcloud/node-group"
	// LabelServiceUID is set by the CCM on its load balancers.
	LabelServiceUID = "hcloud-ccm/service-uid"
)

// Values of LabelRole.
const (
	RoleControlPlane = "control-plane"
	RoleWorker       = "worker"
	RoleNAT          = "nat"
	// RoleAPI marks the load balancer of the Kubernetes API.
	RoleAPI = "api"
)

// Selector matches every resource that carries the cluster's ID.
func Selector(clusterID string) string { return LabelCluster + "=" + clusterID }

// Owned reports whether the labels carry the cluster's ID.
func Owned(labels map[string]string, clusterID string) bool {
	return clusterID != "" && labels[LabelCluster] == clusterID
}

// OwnsServer reports whether a server is the cluster's: it carries the ID, or
// the autoscaler made it for one of the cluster's node groups, past or present.
func OwnsServer(labels map[string]string, clusterName, clusterID string) bool {
	if _, claimed := labels[LabelCluster]; claimed || clusterID == "" {
		return Owned(labels, clusterID)
	}
	group := labels[LabelNodeGroup]
	mark := "-" + clusterID[:min(len(clusterID), spec.ShortIDLength)]
	at := strings.LastIndex(group, mark)
	if at < 0 || !strings.HasPrefix(group[:at], clusterName+"-") {
		return false
	}
	rank, _ := strconv.Atoi(strings.TrimPrefix(group[at+len(mark):], "-"))
	return group == spec.NodeGroupName(clusterName, group[len(clusterName)+1:at], clusterID, rank)
}
