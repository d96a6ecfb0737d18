package catalogue

import (
	"fmt"
	"strings"

	"github.com/hkctl/hkctl/controller/internal/model/spec"
	hkctlv1 "github.com/hkctl/hkctl/proto/hkctl/v1"
)

// MetricsService names the Service in kube-system that leads to each controller's metrics, and its manifest.
const MetricsService = "hkctl-metrics"

// HasMetricsService reports whether a revision has that Service. One that no plan showed it for gets it with the next apply.
func HasMetricsService(c *spec.Cluster, revision *hkctlv1.Revision) bool {
	return c.Controller.Metrics.Enabled && revision.GetPlannedBy() != ""
}

// metricsObjects has no selector, since controllers are not pods. Prometheus finds
// targets by Endpoints or by EndpointSlices, as it is configured, so there are both.
const metricsObjects = `apiVersion: v1
kind: Service
metadata: {name: %[1]s, namespace: kube-system, labels: {app.kubernetes.io/name: %[1]s}}
spec:
  clusterIP: None
  ports: [{name: metrics, port: %[2]d, protocol: TCP}]
---
apiVersion: v1
kind: Endpoints
metadata:
  name: %[1]s
  namespace: kube-system
  labels: {app.kubernetes.io/name: %[1]s, endpointslice.kubernetes.io/skip-mirror: "true"}
subsets:
  - ports: [{name: metrics, port: %[2]d, protocol: TCP}]
    addresses: [%[3]s]
---
apiVersion: discovery.k8s.io/v1
kind: EndpointSlice
metadata:
  name: %[1]s
  namespace: kube-system
  labels: {app.kubernetes.io/name: %[1]s, kubernetes.io/service-name: %[1]s, endpointslice.kubernetes.io/managed-by: hkctl}
addressType: IPv4
ports: [{name: metrics, port: %[2]d, protocol: TCP}]
endpoints: [%[4]s]
`

// MetricsManifest returns the Service for some IPv4 addresses. A controller that is down stays in it, so that its scrape fails.
func MetricsManifest(port int, addresses []string) string {
	var subset, endpoints []string
	for _, address := range addresses {
		subset = append(subset, fmt.Sprintf("{ip: %q}", address))
		endpoints = append(endpoints, fmt.Sprintf("{addresses: [%q], conditions: {ready: true}}", address))
	}
	return fmt.Sprintf(metricsObjects, MetricsService, port, strings.Join(subset, ", "), strings.Join(endpoints, ", "))
}
