package provision

import (
	"context"

	"github.com/hetznercloud/hcloud-go/v2/hcloud"

	"github.com/hkctl/hkctl/controller/internal/adapter/hetznerapi"
	"github.com/hkctl/hkctl/controller/internal/model/finding"
	"github.com/hkctl/hkctl/controller/internal/model/hetznerdata"
	"github.com/hkctl/hkctl/controller/internal/model/spec"
	hkctlv1 "github.com/hkctl/hkctl/proto/hkctl/v1"
)

// Lock takes the cluster's name in the project by creating its network or,
// with no network of its own, its firewall. It is a cluster's first write, and
// fails if another cluster or a stranger holds the name.
func Lock(ctx context.Context, client *hetznerapi.Client, cluster *spec.Cluster, clusterID string) error {
	holder, err := Find(ctx, client, cluster.Name)
	if err != nil || holder == clusterID {
		return err
	}
	if holder != "" {
		return finding.ClusterExists.Errorf("the project already has a cluster named %q (ID %s)", cluster.Name, holder)
	}
	p := newPass(client, cluster, clusterID)
	if hetznerdata.OwnsNetwork(cluster) {
		_, err = p.createNetwork(ctx)
	} else {
		_, err = p.createFirewall(ctx, nil)
	}
	return err
}

// Find returns the ID of the cluster that holds a name in the project, or "".
func Find(ctx context.Context, client *hetznerapi.Client, name string) (string, error) {
	named := hetznerapi.Labelled(hetznerdata.LabelName + "=" + name + "," + hetznerdata.LabelCluster)
	networks, err := client.API.Network.AllWithOpts(ctx, hcloud.NetworkListOpts{ListOpts: named})
	if err != nil {
		return "", hetznerapi.Explain(err, "look for the network of cluster %q", name)
	}
	if network := first(networks); network != nil {
		return network.Labels[hetznerdata.LabelCluster], nil
	}
	walls, err := client.API.Firewall.AllWithOpts(ctx, hcloud.FirewallListOpts{ListOpts: named})
	if err != nil {
		return "", hetznerapi.Explain(err, "look for the firewall of cluster %q", name)
	}
	if wall := first(walls); wall != nil {
		return wall.Labels[hetznerdata.LabelCluster], nil
	}
	return "", nil
}

// CheckProject returns an error unless the token sees the cluster's firewall or its own network.
func CheckProject(ctx context.Context, client *hetznerapi.Client, clusterID string, infrastructure *hkctlv1.Infrastructure) error {
	if id := infrastructure.GetFirewallId(); id != 0 {
		wall, _, err := client.API.Firewall.GetByID(ctx, id)
		if err != nil || wall != nil && hetznerdata.Owned(wall.Labels, clusterID) {
			return hetznerapi.Explain(err, "read the cluster's firewall")
		}
	}
	if id := infrastructure.GetNetworkId(); id != 0 {
		network, _, err := client.API.Network.GetByID(ctx, id)
		if err != nil || network != nil && hetznerdata.Owned(network.Labels, clusterID) {
			return hetznerapi.Explain(err, "read the cluster's network")
		}
	}
	return finding.WrongProject.Errorf("the token sees neither the firewall nor the network of the cluster with ID %s", clusterID)
}

// Gone reports whether a server no longer exists: its ID answers 404 while the
// same token still sees the cluster. With an error, the answer is false.
func Gone(ctx context.Context, client *hetznerapi.Client, clusterID string, infrastructure *hkctlv1.Infrastructure, serverID int64) (bool, error) {
	if server, err := client.Server(ctx, serverID); err != nil || server != nil {
		return false, err
	}
	err := CheckProject(ctx, client, clusterID, infrastructure)
	return err == nil, err
}
