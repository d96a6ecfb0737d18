package catalogue

import (
	"slices"
	"strings"

	"github.com/hkctl/hkctl/controller/internal/model/spec"
	"github.com/hkctl/hkctl/controller/kube"
	"github.com/hkctl/hkctl/proto/layout"
)

const (
	coreDNS = "coredns"
	// k3s leaves out a manifest of its own that has this file beside it.
	skipCoreDNS = layout.K3sDataDir + "/server/manifests/coredns.yaml.skip"
)

// CoreDNS returns the cluster's DNS as a release that k3s installs, unless the cluster file turns it off.
func CoreDNS(c *spec.Cluster) (_ Release, deployed bool) {
	release := Release{Name: coreDNS, Namespace: kube.SystemNamespace, Managed: true, Indirect: []kube.Object{workload("Deployment", kube.SystemNamespace, coreDNS)}}
	return release, !slices.ContainsFunc(c.ControlPlanes, func(pool spec.Pool) bool { return turnsOffCoreDNS(c, pool) })
}

func turnsOffCoreDNS(c *spec.Cluster, pool spec.Pool) bool {
	own := c.K3sConfigOf(pool)
	for _, item := range slices.Concat(own["disable"].Items, own["disable+"].Items) {
		for name := range strings.SplitSeq(item, ",") {
			if strings.TrimSpace(name) == coreDNS {
				return true
			}
		}
	}
	return slices.ContainsFunc(c.NodeSettings(pool).Files, func(file spec.File) bool { return file.Path == skipCoreDNS })
}
