package rules

import (
	"github.com/hkctl/hkctl/controller/internal/model/finding"
	"github.com/hkctl/hkctl/controller/internal/model/spec"
)

func (c *checker) nat(nat *spec.NAT) {
	const countPath, standbyPath = "network.nat.count", "network.nat.standby_location"
	c.hetzner("network.nat.type", nat.Type, "cx23")
	c.ownLocation("network.nat.location", nat.Location)
	switch count := nat.Servers(); {
	case count < 1 || count > 2:
		c.report(finding.FileLimit, countPath, "there can be 1 or 2 NAT servers, not %d", count).fix("Use 2 for a standby. For none, remove `nat`.")
	case nat.StandbyLocation == "":
	case count == 1:
		c.report(finding.FileConflict, standbyPath, "a single NAT server has no standby").fix("Set `count: 2`, or remove `standby_location`.").uses(countPath)
	default:
		c.ownLocation(standbyPath, nat.StandbyLocation)
	}
}
