package preflight

import (
	"cmp"
	"context"
	"slices"
	"strings"

	"github.com/hetznercloud/hcloud-go/v2/hcloud"

	"github.com/hkctl/hkctl/controller/internal/adapter/hetznerapi"
	"github.com/hkctl/hkctl/controller/internal/model/catalogue"
	"github.com/hkctl/hkctl/controller/internal/model/finding"
	"github.com/hkctl/hkctl/controller/internal/model/spec"
)

// balancerUse is what the file asks of one load balancer.
type balancerUse struct {
	subject, typeName, location string
	ports                       int
	// targets is 0 where any node forwards to the others, so that some may be left out.
	targets int
}

// balancerUses gives each with its path in the file.
func balancerUses(cluster *spec.Cluster) (uses []balancerUse, paths []string) {
	if api := cluster.API.LoadBalancer; api.Enabled {
		uses, paths = []balancerUse{{subject: "the Kubernetes API", typeName: api.Type, location: api.Location}}, []string{"api.load_balancer.type"}
	}
	if cluster.ServiceLB() {
		return uses, paths
	}
	own := cluster.Ingress.LoadBalancer
	uses, paths = append(uses, balancerUse{subject: "the ingress", typeName: own.Type, location: own.Location}), append(paths, "ingress.load_balancer.type")
	for _, s := range catalogue.WithFinalIngress(cluster, catalogue.BalancedServices(cluster)) {
		typeName := cmp.Or(s.Settings["type"], catalogue.CCMSetting(cluster, "HCLOUD_LOAD_BALANCERS_TYPE"), "lb11")
		use := balancerUse{subject: s.Subject, typeName: typeName, location: cmp.Or(s.Settings["location"], catalogue.CCMLocation(cluster), own.Location), ports: len(s.Ports)}
		if s.LocalTraffic && s.Settings["node-selector"] == "" {
			use.targets = cluster.MaxNodeCount()
			if cluster.ControlPlanesTainted() {
				use.targets -= cluster.ControlPlaneCount()
			}
		}
		if !strings.Contains(use.typeName+use.location, "{{") { // Only its chart can fill in a template.
			uses, paths = append(uses, use), append(paths, s.Path)
		}
	}
	return uses, paths
}

// balancers checks only what is new, so that a change at Hetzner cannot block an apply that has nothing to do with it.
func (c *check) balancers(ctx context.Context) error {
	had := map[balancerUse]bool{}
	if c.old != nil {
		before, _ := balancerUses(c.old)
		for _, use := range before {
			had[use] = true
		}
	}
	uses, paths := balancerUses(c.cluster)
	if !slices.ContainsFunc(uses, func(use balancerUse) bool { return !had[use] }) {
		return nil
	}
	types, err := c.client.API.LoadBalancerType.All(ctx)
	if err != nil {
		return hetznerapi.Explain(err, "list load balancer types")
	}
	types = slices.DeleteFunc(types, func(t *hcloud.LoadBalancerType) bool {
		return t.Deprecation != nil && !c.now.Before(t.Deprecation.UnavailableAfter)
	})
	for i, use := range uses {
		if !had[use] {
			c.balancer(paths[i], use, types)
		}
	}
	return nil
}

func (c *check) balancer(path string, use balancerUse, types []*hcloud.LoadBalancerType) {
	if _, known := c.catalogue.Zones[use.location]; !known {
		c.add(path, finding.LocationUnknown.Newf("Hetzner has no location %q", use.location)).Fix = "Choose one of " + strings.Join(c.catalogue.Locations(), ", ") + "."
	}
	var names []string
	for _, t := range types {
		names = append(names, t.Name)
	}
	const larger = "Choose a larger type: with `ingress.load_balancer.type` for the ingress, or else with the annotation " + catalogue.BalancerPrefix + "type."
	switch i := slices.Index(names, use.typeName); {
	case i < 0:
		c.add(path, finding.TypeUnknown.Newf("Hetzner has no load balancer type %q", use.typeName)).Fix = "Choose one of " + strings.Join(names, ", ") + "."
	case use.ports > types[i].MaxServices:
		c.add(path, finding.FileLimit.Newf("%s has %d ports, and an %s takes %d", use.subject, use.ports, use.typeName, types[i].MaxServices)).Fix = larger
	case use.targets > types[i].MaxTargets:
		c.add(path, finding.FileRisk.Newf("%s keeps traffic on the node that receives it, and an %s reaches only %d of %d nodes", use.subject, use.typeName, types[i].MaxTargets, use.targets)).Fix = larger
	}
}
