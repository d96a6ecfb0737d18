package rules

import (
	"strings"

	"github.com/hkctl/hkctl/controller/internal/model/finding"
	"github.com/hkctl/hkctl/controller/internal/model/spec"
)

// The limits of a file. Each is far above what a cluster of Kubernetes' 5,000 nodes needs.
const (
	maxPools       = 1000
	maxNodeGroups  = 2000
	maxPlacements  = 32
	maxKubeletArgs = 500
	maxValueDepth  = 64
)

// limits runs first and alone, since the other rules take time that grows with what it counts.
func (c *checker) limits() {
	if n := len(c.ControlPlanes) + len(c.Workers); n > maxPools {
		c.report(finding.FileTooLarge, "workers", "%d pools are over the limit of %d", n, maxPools).fix("Use fewer, larger pools.")
		return
	}
	groups := 0
	for path, p := range c.PoolsByPath() {
		if len(p.Locations) > maxPlacements || len(p.Fallback) > maxPlacements {
			c.report(finding.FileTooLarge, path, "pool %s is over the limit of %d locations or fallbacks", quote(p.Name), maxPlacements).fix("List fewer.")
		} else if p.Autoscaled() && groups <= maxNodeGroups {
			groups += len(p.Placements())
		}
	}
	if groups > maxNodeGroups {
		c.report(finding.FileTooLarge, "workers", "the autoscaled pools are over the limit of %d types and locations in all", maxNodeGroups).fix("Use fewer locations or fallbacks.")
	}
	for path, args := range c.kubeletArgLists() {
		if len(args) > maxKubeletArgs {
			c.report(finding.FileTooLarge, path, "%d kubelet arguments are over the limit of %d", len(args), maxKubeletArgs).fix("List each flag once.")
		}
	}
	secretDepth := func(at string, values spec.SecretValues) {
		for path := range values {
			if strings.Count(path, ".") >= maxValueDepth {
				c.report(finding.FileTooLarge, at+".secret_values", "a secret's path is over the limit of %d levels", maxValueDepth).fix("Give a path such as auth.password.")
				return
			}
		}
	}
	for _, name := range sortedKeys(c.Addons) {
		secretDepth("addons."+string(name), c.Addons[name].SecretValues)
	}
	for i, chart := range c.Charts {
		secretDepth(index("charts", i), chart.SecretValues)
	}
}
