package provision

import (
	"context"
	"slices"

	"github.com/hetznercloud/hcloud-go/v2/hcloud"

	"github.com/hkctl/hkctl/controller/internal/adapter/hetznerapi"
	"github.com/hkctl/hkctl/controller/internal/model/hetznerdata"
	"github.com/hkctl/hkctl/controller/internal/model/spec"
)

// Prune deletes empty placement groups, and the load balancers of the API and
// the ingress if the spec no longer has them. Call it when no server is being
// created and no node still uses the API's load balancer.
func Prune(ctx context.Context, client *hetznerapi.Client, cluster *spec.Cluster, clusterID string) error {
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
	abandoned := hetznerdata.AbandonedBalancers(cluster, clusterID)
	if cluster.API.LoadBalancer.Enabled && len(abandoned) == 0 {
		return nil
	}
	balancers, err := listBalancers(ctx, client, hetznerdata.Selector(clusterID))
	if err != nil {
		return err
	}
	for _, balancer := range balancers {
		// hkctl never protects the ingress's, so whoever did wants it kept.
		unusedIngress := slices.Contains(abandoned, balancer.Name) && !balancer.Protection.Delete
		if unusedAPI := isAPIBalancer(balancer) && !cluster.API.LoadBalancer.Enabled; !unusedAPI && !unusedIngress {
			continue
		}
		if balancer.Protection.Delete && !cluster.DeleteProtection.LoadBalancers {
			err = client.Finish(ctx)(client.API.LoadBalancer.ChangeProtection(ctx, balancer, hcloud.LoadBalancerChangeProtectionOpts{Delete: new(false)}))
		}
		if err == nil {
			_, _, err = client.API.LoadBalancer.DeleteWithResult(ctx, balancer)
		}
		if err = hetznerapi.IgnoreMissing(err); err != nil {
			return hetznerapi.Explain(err, "delete load balancer %q", balancer.Name)
		}
	}
	return nil
}
