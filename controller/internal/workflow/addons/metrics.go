package addons

import (
	"cmp"
	"slices"

	"github.com/hkctl/hkctl/controller/internal/model/catalogue"
	"github.com/hkctl/hkctl/controller/internal/model/node"
	"github.com/hkctl/hkctl/controller/kube"
	hkctlv1 "github.com/hkctl/hkctl/proto/hkctl/v1"
)

// metricsJobs keeps the Service that leads to the controllers' metrics, if the cluster is to have it.
func metricsJobs(in Inputs, revision *hkctlv1.Revision) []job {
	if !catalogue.HasMetricsService(in.Spec, revision) {
		return nil
	}
	var addresses []string
	for _, n := range in.Record.GetNodes() {
		if address := cmp.Or(n.GetServer().GetPrivateIp(), n.GetServer().GetPublicIpv4()); address != "" && node.IsControlPlane(n) && node.HasMachine(n) && node.HasJoined(n) {
			addresses = append(addresses, address)
		}
	}
	if len(addresses) == 0 {
		return nil
	}
	slices.Sort(addresses)
	text := catalogue.MetricsManifest(in.Spec.Controller.Metrics.Port, slices.Compact(addresses))
	return []job{manifestJob(kube.ManifestRequest{Name: catalogue.MetricsService, YAML: []byte(text), Fingerprint: digest(text)})}
}
