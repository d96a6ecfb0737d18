// Package catalogue says what each add-on is: its chart, its values as derived
// from the cluster, what it waits for, and what it needs from the nodes. It is
// pure, and links neither Helm nor client-go.
package catalogue

import (
	"cmp"
	"slices"

	"github.com/hkctl/hkctl/controller/internal/model/spec"
	"github.com/hkctl/hkctl/controller/kube"
	"github.com/hkctl/hkctl/controller/pins"
)

// Secrets in kube-system that the controller writes for add-ons.
const (
	HetznerSecret    = "hcloud"
	AutoscalerSecret = "hkctl-autoscaler"
)

// clusterLabel carries the cluster's ID on its resources at Hetzner.
const clusterLabel = "hkctl/cluster"

// Facts are what is known of a cluster beyond its file. Offline, all may be empty.
type Facts struct {
	ClusterID string
	// K3sVersion is the resolved release. If empty, the file's version or channel is used.
	K3sVersion      string
	HetznerEndpoint string
	ChartMirror     string
}

// entry is one row of the catalogue. The release is named after the add-on.
type entry struct {
	name      spec.AddonName
	namespace string
	values    func(target) values
	// complete adds what depends on the user's own values or version.
	complete func(target, *Release)
	// bootstrap add-ons come first, since no node is usable without them.
	bootstrap bool
	after     []spec.AddonName
	secret    string
	ingress   bool
	holdsData bool
	// tolerations and nodeSelector are the paths, in its values, that place its main workload.
	tolerations  string
	nodeSelector string
	// companions are the paths to the settings of its other pods: webhooks, hook jobs and the like.
	// Each has its own tolerations and nodeSelector there, and by default tolerates what the main workload does.
	companions []string
	// intolerant names those of its pods that no value can give a toleration.
	intolerant string
	// indirect are workloads that its operator, or k3s, creates.
	indirect []kube.Object
}

func entries() []entry {
	const system = kube.SystemNamespace
	return []entry{
		{name: spec.AddonCCM, namespace: system, values: ccmValues, bootstrap: true, secret: HetznerSecret},
		{name: spec.AddonCilium, namespace: system, values: ciliumValues, complete: addCiliumGateway, bootstrap: true},
		{
			name: spec.AddonCalico, namespace: "tigera-operator", values: calicoValues, complete: addCalicoKinds, bootstrap: true,
			indirect: []kube.Object{workload("DaemonSet", "calico-system", "calico-node"), workload("Deployment", "calico-system", "calico-typha")},
		},
		{
			name: spec.AddonCSI, namespace: system, values: csiValues, complete: addEncryptedClass, secret: HetznerSecret,
			tolerations: "controller.tolerations", nodeSelector: "controller.nodeSelector",
		},
		{name: spec.AddonMetricsServer, namespace: system, values: metricsServerValues, tolerations: "tolerations", nodeSelector: "nodeSelector"},
		{
			name: spec.AddonAutoscaler, namespace: system, values: func(t target) values { return t.onCloudServers(autoscalerValues(t)) }, complete: addQuotas, secret: AutoscalerSecret,
			tolerations: "tolerations", nodeSelector: "nodeSelector",
		},
		{name: spec.AddonTraefik, namespace: "traefik", values: traefikValues, complete: addTraefikGateway, ingress: true, tolerations: "tolerations", nodeSelector: "nodeSelector"},
		{
			name: spec.AddonHAProxy, namespace: "haproxy", values: haproxyValues, ingress: true,
			tolerations: "controller.tolerations", nodeSelector: "controller.nodeSelector", companions: []string{"crdjob"},
		},
		{
			name: spec.AddonIngressNginx, namespace: "ingress-nginx", values: nginxValues, ingress: true,
			tolerations: "controller.tolerations", nodeSelector: "controller.nodeSelector", companions: []string{"controller.admissionWebhooks.patch", "defaultBackend"},
		},
		{
			name: spec.AddonCertManager, namespace: "cert-manager", values: certManagerValues, complete: addCertManagerGateway,
			tolerations: "tolerations", nodeSelector: "nodeSelector", companions: []string{"webhook", "cainjector", "startupapicheck"},
		},
		{
			name: spec.AddonLonghorn, namespace: "longhorn-system", values: longhornValues, complete: addLonghornTolerations, holdsData: true,
			tolerations: "global.tolerations", nodeSelector: "global.nodeSelector", companions: []string{"longhornManager", "longhornDriver", "longhornUI"},
			indirect: []kube.Object{workload("DaemonSet", "longhorn-system", "longhorn-csi-plugin")},
		},
		{name: spec.AddonSMB, namespace: system, values: smbValues, tolerations: "controller.tolerations", nodeSelector: "controller.nodeSelector"},
		{name: spec.AddonLocalStorage, namespace: system, indirect: []kube.Object{workload("Deployment", system, "local-path-provisioner")}},
		{
			name: spec.AddonRancher, namespace: "cattle-system", values: rancherValues, holdsData: true,
			after: []spec.AddonName{spec.AddonCertManager}, tolerations: "extraTolerations", intolerant: "hook jobs",
		},
	}
}

func workload(kind, namespace, name string) kube.Object {
	return kube.Object{APIVersion: "apps/v1", Kind: kind, Namespace: namespace, Name: name}
}

// Release is an add-on, or one of the user's charts, as this cluster is to have it.
type Release struct {
	// Name is also that of the Helm release.
	Name      string
	Namespace string
	// Chart is empty for an add-on that ships with k3s.
	Chart kube.Chart
	// Kinds are those that the chart uses and does not define.
	Kinds kube.Kinds
	// Values are final, secrets included.
	Values spec.Values
	// Addon is false for the user's own charts.
	Addon bool
	// Managed is false once it is handed over to another tool.
	Managed bool
	// Bootstrap marks what no node is usable without.
	Bootstrap bool
	// Ingress marks an ingress controller behind a Hetzner load balancer.
	Ingress bool
	// Gateway is set if hkctl applies one beside it.
	Gateway *Gateway
	// After are the add-ons that must be ready before it is installed.
	After []spec.AddonName
	// Secret is the Secret of hkctl's that its pods read, if any.
	Secret string
	// Indirect are workloads that count towards its health if they exist.
	Indirect []kube.Object
}

// BuiltIn reports whether k3s installs it.
func (r Release) BuiltIn() bool { return r.Chart.Name == "" }

// Releases returns the enabled add-ons, each after those that it waits for, and then the user's charts.
func Releases(c *spec.Cluster, facts Facts) []Release {
	t := newTarget(c, facts)
	var releases []Release
	for _, e := range entries() {
		if c.AddonEnabled(e.name) {
			releases = append(releases, e.release(t))
		}
	}
	for _, chart := range c.Charts {
		releases = append(releases, Release{
			Name: chart.Name, Namespace: chart.Namespace, Managed: true, After: Foundation(c),
			Values: withSecrets(merge(nil, chart.Values), chart.SecretValues),
			Chart: kube.Chart{
				Repository: chart.Repo, Name: chart.Chart, Version: chart.Version,
				Username: chart.Username, Password: chart.Password.Reveal(),
			},
		})
	}
	return releases
}

func (e entry) release(t target) Release {
	r := Release{
		Name: string(e.name), Namespace: e.namespace, Addon: true, Managed: t.AddonManaged(e.name),
		Bootstrap: e.bootstrap, Ingress: e.ingress && !t.ServiceLB(), Secret: e.secret, Indirect: e.indirect,
	}
	if !e.bootstrap {
		r.After = slices.Concat(Foundation(t.Cluster), e.after)
	}
	if pin, ok := pins.ChartFor(r.Name, t.minor); ok {
		own := t.Addons[e.name]
		r.Chart = kube.Chart{Repository: cmp.Or(t.facts.ChartMirror, pin.Repository), Name: pin.Name, Version: cmp.Or(own.Version, pin.Version)}
		r.Values = withSecrets(merge(e.values(t), own.Values), own.SecretValues)
		r.Values = e.shareTolerations(r.Values)
		if e.complete != nil {
			e.complete(t, &r)
		}
	}
	return r
}

// Foundation lists the enabled add-ons that everything else waits for.
func Foundation(c *spec.Cluster) []spec.AddonName {
	var names []spec.AddonName
	for _, e := range entries() {
		if e.bootstrap && c.AddonEnabled(e.name) {
			names = append(names, e.name)
		}
	}
	return names
}

// AddonAt returns the add-on that a release of this namespace and name would be.
func AddonAt(namespace, release string) (spec.AddonName, bool) {
	ours := slices.ContainsFunc(entries(), func(e entry) bool { return string(e.name) == release && e.namespace == namespace })
	if !ours {
		return "", false
	}
	return spec.AddonName(release), true
}

// HoldsData reports whether uninstalling the add-on deletes data, which needs --allow-delete.
func HoldsData(name spec.AddonName) bool {
	return slices.ContainsFunc(entries(), func(e entry) bool { return e.name == name && e.holdsData })
}

// BeforeUninstall returns objects to apply before an add-on's chart lets itself be uninstalled.
func BeforeUninstall(name spec.AddonName) []byte {
	if name != spec.AddonLonghorn {
		return nil
	}
	return []byte(`{"apiVersion": "longhorn.io/v1beta2", "kind": "Setting", "value": "true",
		"metadata": {"namespace": "longhorn-system", "name": "deleting-confirmation-flag"}}`)
}

// target is the cluster that values are derived for.
type target struct {
	*spec.Cluster
	facts Facts
	// minor is that of Kubernetes.
	minor int
}

// assumedMinor stands in, offline, for a channel such as "stable".
const assumedMinor = 36

func newTarget(c *spec.Cluster, facts Facts) target {
	facts.ClusterID = cmp.Or(facts.ClusterID, "00000000")
	return target{Cluster: c, facts: facts, minor: cmp.Or(minorOf(cmp.Or(facts.K3sVersion, c.K3s.Version)), assumedMinor)}
}
