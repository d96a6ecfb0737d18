// Package pins lists the chart and version of every add-on. It stands apart
// from the catalogue so that the lab can serve charts of the same names.
package pins

// Chart is one pinned chart.
type Chart struct {
	// Addon is its name in the cluster file.
	Addon      string
	Repository string
	Name       string
	Version    string
	// FromMinor is the first Kubernetes 1.x that gets this version in place of the add-on's previous row.
	FromMinor int
}

const (
	hetzner = "https://charts.hetzner.cloud"
	// Rancher's "stable" repository lacks the first releases of each minor.
	rancher = "https://releases.rancher.com/server-charts/latest"
)

// Charts returns every pin. An add-on's rows are ordered by FromMinor.
func Charts() []Chart {
	return []Chart{
		{"hcloud-ccm", hetzner, "hcloud-cloud-controller-manager", "1.35.0", 0},
		{"hcloud-csi", hetzner, "hcloud-csi", "2.22.1", 0},
		{"metrics-server", "https://kubernetes-sigs.github.io/metrics-server", "metrics-server", "3.13.1", 0},
		{"traefik", "https://traefik.github.io/charts", "traefik", "41.3.0", 0},
		{"haproxy", "https://haproxytech.github.io/helm-charts", "kubernetes-ingress", "1.52.1", 0},
		{"ingress-nginx", "https://kubernetes.github.io/ingress-nginx", "ingress-nginx", "4.15.1", 0},
		{"cert-manager", "https://charts.jetstack.io", "cert-manager", "v1.21.1", 0},
		{"cilium", "https://helm.cilium.io", "cilium", "1.20.0", 0},
		{"calico", "https://docs.tigera.io/calico/charts", "tigera-operator", "v3.31.7", 0},
		{"longhorn", "https://charts.longhorn.io", "longhorn", "1.12.1", 0},
		{"rancher", rancher, "rancher", "2.14.4", 0},
		{"rancher", rancher, "rancher", "2.15.0", 36},
		{"csi-driver-smb", "https://raw.githubusercontent.com/kubernetes-csi/csi-driver-smb/master/charts", "csi-driver-smb", "1.20.3", 0},
		{"cluster-autoscaler", "https://kubernetes.github.io/autoscaler", "cluster-autoscaler", "9.59.0", 0},
	}
}

// ChartFor returns an add-on's pin for Kubernetes 1.minor. An add-on that ships with k3s has none.
func ChartFor(addon string, minor int) (pin Chart, found bool) {
	for _, chart := range Charts() {
		if chart.Addon == addon && chart.FromMinor <= minor {
			pin, found = chart, true
		}
	}
	return pin, found
}

// AutoscalerTag returns the cluster-autoscaler release for Kubernetes 1.minor, or the nearest one known.
func AutoscalerTag(minor int) string {
	const first = 32
	tags := []string{"v1.32.7", "v1.33.6", "v1.34.5", "v1.35.2", "v1.36.1"}
	return tags[min(max(minor-first, 0), len(tags)-1)]
}
