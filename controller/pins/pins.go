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
	Kubernetes Minors
}

// Minors are the releases of Kubernetes 1.x that a chart is for.
type Minors struct {
	// From is the first to get this version in place of the add-on's previous row.
	// In an add-on's first row, it is the oldest that the chart's kubeVersion admits.
	From int
	// To is the newest that upstream supports, or that existed when the chart was released.
	To int
	// RefusesNewer is set if the chart's kubeVersion ends at To.
	RefusesNewer bool
}

// CalicoKinds is the chart that holds Calico's kinds from v3.32. It is released with the operator's chart.
const CalicoKinds = "crd.projectcalico.org.v1"

const (
	hetzner = "https://charts.hetzner.cloud"
	calico  = "https://docs.tigera.io/calico/charts"
	// Rancher's "stable" repository lacks the first releases of each minor.
	rancher = "https://releases.rancher.com/server-charts/latest"
)

// Charts returns every pin. An add-on's rows are ordered by their first minor.
func Charts() []Chart {
	return []Chart{
		{"hcloud-ccm", hetzner, "hcloud-cloud-controller-manager", "1.35.0", Minors{To: 36}},
		{"hcloud-csi", hetzner, "hcloud-csi", "2.22.1", Minors{To: 36}},
		{"metrics-server", "https://kubernetes-sigs.github.io/metrics-server", "metrics-server", "3.13.1", Minors{To: 36}},
		{"traefik", "https://traefik.github.io/charts", "traefik", "41.3.0", Minors{From: 25, To: 36}},
		{"haproxy", "https://haproxytech.github.io/helm-charts", "kubernetes-ingress", "1.52.1", Minors{From: 23, To: 36}},
		{"ingress-nginx", "https://kubernetes.github.io/ingress-nginx", "ingress-nginx", "4.15.1", Minors{From: 21, To: 35}},
		{"cert-manager", "https://charts.jetstack.io", "cert-manager", "v1.21.1", Minors{From: 22, To: 36}},
		{"cilium", "https://helm.cilium.io", "cilium", "1.20.0", Minors{From: 21, To: 36}},
		{"calico", calico, "tigera-operator", "v3.31.7", Minors{To: 35}},
		{"calico", calico, "tigera-operator", "v3.32.1", Minors{From: 36, To: 36}},
		{"longhorn", "https://charts.longhorn.io", "longhorn", "1.12.1", Minors{From: 25, To: 36}},
		{"rancher", rancher, "rancher", "2.14.4", Minors{To: 35, RefusesNewer: true}},
		{"rancher", rancher, "rancher", "2.15.0", Minors{From: 36, To: 36, RefusesNewer: true}},
		{"csi-driver-smb", "https://raw.githubusercontent.com/kubernetes-csi/csi-driver-smb/master/charts", "csi-driver-smb", "1.20.3", Minors{To: 36}},
		{"cluster-autoscaler", "https://kubernetes.github.io/autoscaler", "cluster-autoscaler", "9.59.0", Minors{To: 36}},
	}
}

// ChartFor returns an add-on's pin for Kubernetes 1.minor, or the nearest one. An add-on that ships with k3s has none.
func ChartFor(addon string, minor int) (pin Chart, found bool) {
	for _, chart := range Charts() {
		if chart.Addon == addon && (!found || chart.Kubernetes.From <= minor) {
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
