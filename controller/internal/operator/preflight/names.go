package preflight

import (
	"context"

	"github.com/hkctl/hkctl/controller/internal/adapter/hetznerapi"
	"github.com/hkctl/hkctl/controller/internal/model/finding"
	"github.com/hkctl/hkctl/controller/internal/model/hetznerdata"
	"github.com/hkctl/hkctl/controller/internal/model/spec"
)

// NewName looks, before a first apply, for strangers that hold a name which the
// cluster needs. The ID is that of an apply that is being resumed, or "".
func NewName(ctx context.Context, client *hetznerapi.Client, cluster *spec.Cluster, clusterID string) finding.List {
	var found finding.List
	err := visitNamesakes(ctx, client, cluster, func(kind, name string, labels map[string]string) {
		if !hetznerdata.Owned(labels, clusterID) {
			f := finding.NameTaken.Newf("the project already has a %s named %q that is not this cluster's", kind, name)
			f.Path = "name"
			found = append(found, f)
		}
	})
	return append(found, finding.Explain(err, finding.HetznerUnavailable)...)
}

// visitNamesakes visits each resource that has one of the cluster's names.
func visitNamesakes(ctx context.Context, client *hetznerapi.Client, cluster *spec.Cluster, visit func(kind, name string, labels map[string]string)) error {
	api, name := client.API, cluster.Name
	if hetznerdata.OwnsNetwork(cluster) {
		if network, _, err := api.Network.GetByName(ctx, name); err != nil {
			return hetznerapi.Explain(err, "look for network %q", name)
		} else if network != nil {
			visit("network", name, network.Labels)
		}
	}
	if wall, _, err := api.Firewall.GetByName(ctx, name); err != nil {
		return hetznerapi.Explain(err, "look for firewall %q", name)
	} else if wall != nil {
		visit("firewall", name, wall.Labels)
	}
	if cluster.API.LoadBalancer.Enabled {
		if balancer, _, err := api.LoadBalancer.GetByName(ctx, hetznerdata.APIBalancerName(name)); err != nil {
			return hetznerapi.Explain(err, "look for the API's load balancer")
		} else if balancer != nil {
			visit("load balancer", balancer.Name, balancer.Labels)
		}
	}
	servers, err := client.Servers(ctx, "")
	for _, pool := range hetznerdata.Pools(cluster) {
		for _, server := range servers {
			if n, ok := spec.ServerNumber(name, pool.Name, server.Name); ok && n <= pool.Count && !pool.Autoscaled() {
				visit("server", server.Name, server.Labels)
			}
		}
	}
	return err
}
