// Package kubeone imports a KubeOne manifest for Hetzner, with its Terraform output where there is one.
// KubeOne runs kubeadm, so only what also means something to k3s carries over.
package kubeone

import (
	"cmp"
	"net/netip"
	"strings"

	"github.com/hkctl/hkctl/controller/internal/model/config/rules"
	"github.com/hkctl/hkctl/controller/internal/model/config/yamldoc"
	"github.com/hkctl/hkctl/controller/internal/model/finding"
	"github.com/hkctl/hkctl/controller/internal/model/spec"
	"github.com/hkctl/hkctl/controller/internal/operator/importer/draft"
	"github.com/hkctl/hkctl/controller/internal/operator/importer/setting"
)

// Matches reports whether a document is a KubeOne manifest.
func Matches(root *yamldoc.Node) bool {
	return root.Get("kind").Given() && root.Get("kind").Text == "KubeOneCluster"
}

// MatchesOutput reports whether a document is the output of KubeOne's Terraform.
func MatchesOutput(root *yamldoc.Node) bool { return root.Get("kubeone_hosts").Get("value") != nil }

type converter struct {
	*draft.Draft
	// output is Terraform's, or an absent value.
	output setting.Value
}

// Convert makes a draft from a manifest and, unless it is nil, the Terraform output.
func Convert(manifest, output *setting.Source) *draft.Draft {
	manifest.Table = Table()
	if output == nil {
		output = &setting.Source{Tree: &yamldoc.Node{}}
	}
	c := &converter{Draft: draft.New(manifest), output: output.Root()}
	c.In.Get("apiVersion").Skip()
	c.In.Get("kind").Skip()
	provider := c.In.Get("cloudProvider")
	if hetzner := provider.Get("hetzner"); !hetzner.Given() && !hetzner.Null() && provider.Get("name").Lower() != "hetzner" {
		provider.Note(finding.ImportInvalid, "the manifest's cloudProvider is not Hetzner").Fix = "Start from `hkctl init`."
	}
	name := c.In.Get("name").Or(c.output.Get("kubeone_hosts.value.control_plane.cluster_name"))
	if c.SetName(name, "kubeone"); !name.Set() {
		name.Note(finding.ImportChoose, "the manifest has no name, so the cluster is called kubeone")
	}
	c.version()
	c.OS = spec.Ubuntu2404
	c.pools()
	c.network()
	c.api()
	c.components()
	c.addons()
	manifest.Declare(output.Variables()...)
	manifest.Found = append(manifest.Found, output.Found...)
	return c.Draft
}

func (c *converter) version() {
	v := c.In.Get("versions.kubernetes")
	if parts := strings.Split(strings.TrimPrefix(v.Word(), "v"), "."); len(parts) > 1 {
		c.SetVersion(v, "v"+parts[0]+"."+parts[1]) // Not every patch of Kubernetes has a k3s release.
	}
}

func (c *converter) network() {
	in, n := c.In.Get("clusterNetwork"), &c.Network
	c.SetRanges(netip.Prefix{}, cmp.Or(in.Get("podSubnet").Prefix(), netip.MustParsePrefix("10.244.0.0/16")),
		cmp.Or(in.Get("serviceSubnet").Prefix(), netip.MustParsePrefix("10.96.0.0/12")))
	n.ClusterDomain = in.Get("serviceDomainName").Lower()
	ports := in.Get("nodePortRange")
	c.K3sKey(ports, spec.RoleControlPlane, "service-node-port-range", ports.Words()...)
	if size := in.Get("nodeCIDRMaskSizeIPv4"); size.Set() {
		c.K3sKey(size, spec.RoleControlPlane, "kube-controller-manager-arg", "node-cidr-mask-size="+size.Word())
	}
	n.KubeProxy = draft.Off(in.Get("kubeProxy.skipInstallation").Bool(false))
	switch cni := in.Get("cni"); {
	case cni.Get("cilium").Given():
		n.CNI = spec.Cilium
		if mode := cni.Get("cilium.kubeProxyReplacement").Lower(); mode == "strict" || mode == "true" {
			n.KubeProxy = spec.Off
		}
		if cni.Get("cilium.enableHubble").Bool(false) {
			c.SetLiteral(spec.AddonCilium, "hubble.relay.enabled", true)
			c.SetLiteral(spec.AddonCilium, "hubble.ui.enabled", true)
		}
	case cni.Get("external").Given():
		n.CNI = spec.NoCNI
	default:
		n.Encryption = cni.Get("weaveNet.encrypted").Bool(false)
		cni.Skip().Note(finding.ImportMended, "Flannel, with k3s's network policies, takes the place of Canal or Weave Net")
	}
}

func (c *converter) api() {
	output := c.output.Get("kubeone_api.value")
	host := c.In.Get("apiEndpoint.host").Or(output.Get("endpoint")).Word()
	if _, err := netip.ParseAddr(host); err != nil { // An address is the old load balancer's.
		c.API.Hostname = host
	}
	if port := c.In.Get("apiEndpoint.port"); port.Int(6443) != 6443 {
		port.Note(finding.ImportUnsupported, "unsupported: apiEndpoint.port (the API is always on port 6443)")
	}
	c.API.TLSNames = append(c.In.Get("apiEndpoint.alternativeNames").Words(), output.Get("apiserver_alternative_names").Words()...)
	lb := c.In.Get("cloudProvider.hetzner.controlPlane.loadBalancer")
	c.API.LoadBalancer = spec.APILoadBalancer{
		Enabled: c.ControlPlaneCount() > 1 || lb.Given(), Type: lb.Get("type").Lower(), Location: lb.Get("location").Lower(), Public: draft.Off(!lb.Get("publicIP").Bool(true)),
	}
	if oidc := c.In.Get("features.openidConnect"); oidc.Get("enable").Bool(false) {
		config := oidc.Get("config")
		c.API.OIDC = &spec.OIDC{
			IssuerURL: config.Get("issuerUrl").Word(), ClientID: cmp.Or(config.Get("clientId").Word(), "kubernetes"),
			UsernameClaim: cmp.Or(config.Get("usernameClaim").Word(), "sub"), UsernamePrefix: cmp.Or(config.Get("usernamePrefix").Word(), "oidc:"),
			GroupsClaim: cmp.Or(config.Get("groupsClaim").Word(), "groups"), GroupsPrefix: cmp.Or(config.Get("groupsPrefix").Word(), "oidc:"),
		}
	} else {
		oidc.Skip()
	}
}

func (c *converter) components() {
	for _, pair := range [][2]string{{"apiServer", "kube-apiserver-arg"}, {"controllerManager", "kube-controller-manager-arg"}, {"scheduler", "kube-scheduler-arg"}} {
		component := c.In.Get("controlPlaneComponents." + pair[0])
		args := pairs(component.Get("flags"), "=")
		if gates := pairs(component.Get("featureGates"), "="); gates != nil {
			args = append(args, "feature-gates="+strings.Join(gates, ","))
		}
		c.K3sKey(component, spec.RoleControlPlane, pair[1], args...)
	}
	c.K3s.KubeletArgs = kubelet(c.In.Get("kubeletConfig"), &c.Node)
	for host, in := range c.In.Get("containerRuntime.containerd.registries").Fields() {
		c.Registry(host, func(r *spec.Registry) {
			r.Mirrors, r.InsecureSkipVerify = draft.Endpoints(in.Get("mirrors")), in.Get("tlsConfig.insecureSkipVerify").Bool(false)
			c.RegistryAuth(r, host, in.Get("auth"))
		})
	}
}

func pairs(v setting.Value, between string) []string {
	var all []string
	for key, value := range v.Fields() {
		all = append(all, key+between+value.Text())
	}
	return all
}

func kubelet(in setting.Value, node *spec.Node) []string {
	var args []string
	for _, flag := range [][2]string{
		{"kube-reserved", strings.Join(pairs(in.Get("kubeReserved"), "="), ",")},
		{"system-reserved", strings.Join(pairs(in.Get("systemReserved"), "="), ",")},
		{"eviction-hard", strings.Join(pairs(in.Get("evictionHard"), "<"), ",")},
		{"max-pods", in.Get("maxPods").Word()},
	} {
		if flag[1] != "" {
			args = append(args, flag[0]+"="+flag[1])
		}
	}
	return draft.KubeletArgs(in, node, args)
}

func (c *converter) addons() {
	c.Enable(spec.AddonTraefik, false) // KubeOne installs no ingress controller.
	c.Enable(spec.AddonMetricsServer, c.In.Get("features.metricsServer.enable").Bool(true))
	c.Enable(spec.AddonCSI, !c.In.Get("cloudProvider.disableBundledCSIDrivers").Bool(false))
	for _, release := range c.In.Get("helmReleases").Items() {
		c.chart(release)
	}
	for _, addon := range c.In.Get("addons.addons").Items() {
		if release := addon.Get("helmRelease"); release.Given() {
			c.chart(release)
		}
	}
}

func (c *converter) chart(in setting.Value) {
	chart := spec.Chart{Chart: in.Get("chart").Word(), Repo: in.Get("repoURL").Word(), Version: in.Get("version").Word(), Namespace: in.Get("namespace").Word()}
	if address := cmp.Or(in.Get("chartURL").Word(), chart.Chart); strings.HasPrefix(address, "oci://") {
		i := strings.LastIndex(address, "/")
		chart.Repo, chart.Chart = address[:i], address[i+1:]
	}
	chart.Name = cmp.Or(in.Get("releaseName").Word(), chart.Chart)
	if chart.Repo == "" || !rules.ExactVersion(chart.Version) {
		in.Skip().Note(finding.ImportChoose, "the Helm release %s was left out, since it needs a repository and an exact version", yamldoc.Quote(chart.Name)).Fix = "Add it under `charts`."
		return
	}
	for _, values := range in.Get("values").Items() {
		chart.Values = draft.MergeValues(chart.Values, draft.Values(c.ReadBeside(values.Get("valuesFile"))))
		chart.Values = draft.MergeValues(chart.Values, draft.Values(values.Get("inline")))
	}
	if chart.Username = in.Get("auth.username").Text(); chart.Username != "" {
		chart.Password = c.Secret(in.Get("auth.password"), chart.Name+"_REPO_PASSWORD")
	}
	// The user's own release of something in the catalogue stays theirs.
	c.Enable(spec.AddonName(chart.Name), false)
	c.Charts = append(c.Charts, chart)
}
