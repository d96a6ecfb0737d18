package bootstrap

import (
	"slices"

	"github.com/hkctl/hkctl/controller/internal/adapter/hetznerapi"
	"github.com/hkctl/hkctl/controller/internal/model/finding"
	"github.com/hkctl/hkctl/controller/internal/model/hetznerdata"
	"github.com/hkctl/hkctl/controller/internal/model/spec"
	"github.com/hkctl/hkctl/controller/internal/operator/home"
)

// Begin notes the settings that a run is about to build into the network and the first control plane.
// The wave's other servers need no such note, since the controller gives back those that do not fit.
func Begin(setup *home.Setup, c *spec.Cluster) {
	setup.Network, setup.FirstName, setup.FirstServer = networkSettings(c), firstName(c), firstServerSettings(c)
}

// CheckResumable refuses a file that contradicts what an earlier run made. The servers are the cluster's.
func CheckResumable(setup *home.Setup, c *spec.Cluster, servers []*hetznerapi.Server) (found finding.List) {
	compare := func(made string, was, now []home.Setting) {
		for _, setting := range now {
			i := slices.IndexFunc(was, func(s home.Setting) bool { return s.Name == setting.Name })
			if i >= 0 && was[i] != setting {
				found = append(found, finding.FirstApplyChanged.Newf("an earlier apply made %s with %s %q, and the file now has %q", made, setting.Name, was[i].Value, setting.Value))
			}
		}
	}
	compare("the cluster", setup.Network, networkSettings(c))
	isFirst := func(s *hetznerapi.Server) bool {
		return s.Name == setup.FirstName && s.Status != hetznerdata.StatusDeleting
	}
	switch first := firstName(c); {
	case !slices.ContainsFunc(servers, isFirst):
	case first != setup.FirstName:
		found = append(found, finding.FirstApplyChanged.Newf("an earlier apply began with %s, and the file now begins with %s", setup.FirstName, first))
	default:
		compare(first, setup.FirstServer, firstServerSettings(c))
	}
	return found
}

func firstName(c *spec.Cluster) string { return spec.ServerName(c.Name, firstPool(c).Name, 1) }

func networkSettings(c *spec.Cluster) []home.Setting {
	n := c.Network
	settings := []home.Setting{{Name: "network.private", Value: n.Private.String()}}
	if !n.Private.On() {
		return settings
	}
	settings = append(settings, home.Setting{Name: "network.existing", Value: n.Existing})
	return append(settings, home.Setting{Name: "network.cidr", Value: n.CIDR.String()}, home.Setting{Name: "the subnet", Value: n.CloudSubnet().String()})
}

// firstServerSettings are those that only a replacement could change, and a sole control plane is never replaced.
func firstServerSettings(c *spec.Cluster) []home.Setting {
	pool := firstPool(c)
	return []home.Setting{
		{Name: "the image", Value: hetznerdata.ImageName(c, pool)},
		{Name: "public_ipv4", Value: pool.PublicIPv4.String()},
		{Name: "public_ipv6", Value: pool.PublicIPv6.String()},
	}
}
