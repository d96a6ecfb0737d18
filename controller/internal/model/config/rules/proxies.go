package rules

import (
	"net/netip"
	"regexp"
	"slices"
	"strings"

	"github.com/hkctl/hkctl/controller/internal/model/finding"
	"github.com/hkctl/hkctl/controller/internal/model/spec"
)

var (
	proxyVariable   = regexp.MustCompile(`(?im)(^|[\s"'=])https?_proxy=\S`)
	noProxyVariable = regexp.MustCompile(`(?im)(?:^|[\s"'=])no_proxy=["']?([^\n"']*)`)
)

// proxyFiles checks an environment for k3s. k3s exempts the ranges of pods and Services by itself, but not the nodes'.
func (c *checker) proxyFiles(at string, files []spec.File) {
	for i, f := range files {
		if !c.Network.Private.On() || !strings.Contains(f.Path, "k3s") || !proxyVariable.MatchString(f.Content) {
			continue
		}
		exempt := false
		for _, match := range noProxyVariable.FindAllStringSubmatch(f.Content, -1) {
			exempt = exempt || slices.ContainsFunc(items(match[1]), func(item string) bool {
				r, err := netip.ParsePrefix(item)
				return item == "*" || err == nil && r.Overlaps(c.Network.Subnet)
			})
		}
		if !exempt {
			c.report(finding.FileRisk, index(at, i), "%s gives k3s a proxy, which it would also use to reach the other nodes", quote(f.Path)).
				fix("Add ", c.Network.CIDR.String(), " to NO_PROXY, or use CONTAINERD_HTTPS_PROXY for images alone.")
		}
	}
}
