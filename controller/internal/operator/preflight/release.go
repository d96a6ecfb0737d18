package preflight

import (
	"github.com/hkctl/hkctl/controller/internal/model/catalogue"
	"github.com/hkctl/hkctl/controller/internal/model/config/rules"
	"github.com/hkctl/hkctl/controller/internal/model/finding"
	"github.com/hkctl/hkctl/controller/internal/model/k3sversion"
	hkctlv1 "github.com/hkctl/hkctl/proto/hkctl/v1"
)

// release checks what a channel turned out to be. A file that names the minor was checked when it was read.
func (c *check) release(release *hkctlv1.K3SRelease) {
	channel, name := release.GetRequested(), release.GetVersion()
	version, _ := k3sversion.Parse(name)
	named := rules.K3sMinor(channel)
	switch {
	case named == version.Minor:
	case named > 0:
		c.add("k3s.version", finding.K3sReleaseUnsuitable.Newf("the k3s channel %s leads to %s, which is of another minor release", channel, name))
	case version.Minor < rules.OldestMinor && name != c.previous.GetK3S().GetVersion():
		c.add("k3s.version", finding.K3sReleaseUnsuitable.Newf("the k3s channel %s leads to %s, and hkctl is made for v1.%d and newer", channel, name, rules.OldestMinor))
	default:
		c.found = append(c.found, catalogue.CheckRelease(c.cluster, name)...)
	}
}
