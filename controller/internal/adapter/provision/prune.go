package provision

import (
	"context"

	"github.com/hkctl/hkctl/controller/internal/adapter/hetznerapi"
	"github.com/hkctl/hkctl/controller/internal/model/hetznerdata"
	"github.com/hkctl/hkctl/controller/internal/model/loss"
	"github.com/hkctl/hkctl/controller/internal/model/spec"
)

// Prune deletes empty placement groups, and the load balancers that the spec
// has no use for and whose loss is approved. Call it when no server is being
// created and no node still uses the API's load balancer.
func Prune(ctx context.Context, client *hetznerapi.Client, cluster *spec.Cluster, clusterID string, approval loss.Approval) error {
	groups, err := listGroups(ctx, client, clusterID)
	if err != nil {
		return err
	}
	for _, group := range groups {
		if len(group.Servers) > 0 {
			continue
		}
		if _, err := client.API.PlacementGroup.Delete(ctx, group); hetznerapi.IgnoreMissing(err) != nil {
			return hetznerapi.Explain(err, "delete placement group %q", group.Name)
		}
	}
	balancers, err := listBalancers(ctx, client, hetznerdata.Selector(clusterID))
	for _, balancer := range balancers {
		if balancerOf(balancer).UnusedUnder(cluster, clusterID) && approval.Allows(loss.LoadBalancer(balancer.ID)) {
			if _, _, err := client.API.LoadBalancer.DeleteWithResult(ctx, balancer); hetznerapi.IgnoreMissing(err) != nil {
				return hetznerapi.Explain(err, "delete load balancer %q", balancer.Name)
			}
		}
	}
	return err
}
