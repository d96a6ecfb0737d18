package catalogue

import (
	"encoding/json"
	"fmt"
	"regexp"
	"slices"
	"strings"
	"testing"

	"github.com/hkctl/hkctl/controller/internal/model/spec"
)

const clusterID = "0123456789abcdef"

// cluster has three control planes and two workers, unless changed.
func cluster(change func(*spec.Cluster)) *spec.Cluster {
	c := &spec.Cluster{
		Name:          "prod",
		ControlPlanes: []spec.Pool{{Name: "cp", Type: "cx23", Location: "nbg1", Count: 3}},
		Workers:       []spec.Pool{{Name: "general", Type: "cx33", Location: "fsn1", Count: 2}},
		Addons:        map[spec.AddonName]spec.Addon{},
	}
	if change != nil {
		change(c)
	}
	c.Defaults()
	return c
}

func releaseOf(t *testing.T, c *spec.Cluster, facts Facts, name spec.AddonName) Release {
	t.Helper()
	all := Releases(c, facts)
	at := slices.IndexFunc(all, func(r Release) bool { return r.Name == string(name) })
	if at < 0 {
		t.Fatalf("%s is not enabled", name)
	}
	return all[at]
}

func encoded(t *testing.T, value any) string {
	t.Helper()
	data, err := json.Marshal(value)
	if err != nil {
		t.Fatal(err)
	}
	return string(data)
}

// kube-hetzner #1886, hetzner-k3s #237, kube-hetzner #1335: versions floated. kube-hetzner #411: they came from GitHub's API.
func TestEveryAddonIsPinnedAndNeedsNoGitHubAPI(t *testing.T) {
	exact := regexp.MustCompile(`^v?\d+\.\d+\.\d+$`)
	var names []spec.AddonName
	for _, e := range entries() {
		names = append(names, e.name)
		for minor := 33; minor <= 37; minor++ {
			r := e.release(newTarget(cluster(nil), Facts{K3sVersion: fmt.Sprintf("v1.%d.0+k3s1", minor)}))
			if e.name != spec.AddonLocalStorage && (!exact.MatchString(r.Chart.Version) || !strings.HasPrefix(r.Chart.Repository, "https://")) {
				t.Errorf("%s on 1.%d: %+v", e.name, minor, r.Chart)
			}
			if strings.Contains(r.Chart.Repository, "api.github.com") {
				t.Errorf("%s needs GitHub's API", e.name)
			}
		}
	}
	if !slices.Equal(slices.Sorted(slices.Values(names)), slices.Sorted(slices.Values(spec.AddonNames()))) {
		t.Errorf("the catalogue has %v, and the cluster file %v", names, spec.AddonNames())
	}
}

func TestValuesFollowTheCluster(t *testing.T) {
	public := func(c *spec.Cluster) { c.Network.Private = spec.Off }
	single := func(c *spec.Cluster) { c.Workers, c.ControlPlanes[0].Count = nil, 1 }
	const annotation = `service.annotations.load-balancer\.hetzner\.cloud/`
	for _, test := range []struct {
		change     func(*spec.Cluster)
		addon      spec.AddonName
		path, want string
	}{
		// CCM 167: a Service got no load balancer for want of a location.
		{nil, spec.AddonCCM, "env.HCLOUD_LOAD_BALANCERS_LOCATION.value", `"nbg1"`},
		{nil, spec.AddonCCM, "env.HCLOUD_ENDPOINT.value", `"http://lab/v1"`},
		{nil, spec.AddonCCM, "networking", `{"clusterCIDR":"10.42.0.0/16","enabled":true}`},
		{nil, spec.AddonCCM, "env.HCLOUD_NETWORK_ROUTES_ENABLED.value", `"false"`},
		{public, spec.AddonCCM, "env.HCLOUD_LOAD_BALANCERS_USE_PRIVATE_IP.value", `"false"`},
		{single, spec.AddonCCM, "env.HCLOUD_LOAD_BALANCERS_ENABLED.value", `"false"`},
		{nil, spec.AddonCSI, "controller.volumeExtraLabels", `{"hkctl/cluster":"` + clusterID + `"}`},
		{nil, spec.AddonCSI, "node.podSecurityContext.seLinuxOptions.type", `"spc_t"`},
		{func(c *spec.Cluster) { c.Addons[spec.AddonSMB] = spec.Addon{Enabled: spec.On} }, spec.AddonSMB, "securityContext.seLinuxOptions.type", `"spc_t"`},
		{nil, spec.AddonTraefik, annotation + "name", `"prod-traefik-01234567"`},
		{nil, spec.AddonTraefik, "deployment.replicas", "2"},
		{nil, spec.AddonTraefik, "ports.web.proxyProtocol.trustedIPs", `["10.0.0.0/16","10.42.0.0/16"]`},
		{public, spec.AddonTraefik, annotation + "uses-proxyprotocol", `"false"`},
		{single, spec.AddonTraefik, "ports.web.proxyProtocol", "null"},
		{single, spec.AddonTraefik, "podDisruptionBudget.enabled", "false"},
		{func(c *spec.Cluster) { c.Network.CNI = spec.Cilium }, spec.AddonCilium, "MTU", "1450"},
		{func(c *spec.Cluster) { c.Network.CNI = spec.Calico }, spec.AddonCalico, "installation.calicoNetwork.mtu", "1400"},
		{func(c *spec.Cluster) { c.Network.CNI, c.Network.Encryption = spec.Calico, true }, spec.AddonCalico, "installation.calicoNetwork.mtu", "1390"},
		{func(c *spec.Cluster) { c.Network.CNI = spec.Cilium; public(c) }, spec.AddonCilium, "encryption.enabled", "true"},
		{func(c *spec.Cluster) { c.Addons[spec.AddonLonghorn] = spec.Addon{Enabled: spec.On} }, spec.AddonLonghorn, "persistence", `{"defaultClass":false,"defaultClassReplicaCount":2}`},
	} {
		r := releaseOf(t, cluster(test.change), Facts{ClusterID: clusterID, HetznerEndpoint: "http://lab/v1"}, test.addon)
		if got := encoded(t, lookup(r.Values, test.path)); got != test.want {
			t.Errorf("%s: %s is %s, want %s", test.addon, test.path, got, test.want)
		}
	}
}

func withOwnValues(c *spec.Cluster) {
	c.Addons[spec.AddonTraefik] = spec.Addon{
		Version:      "1.2.3",
		Values:       spec.Values{"deployment": values{"kind": "DaemonSet"}, "topologySpreadConstraints": nil, "apiKey": "an-inline-secret"},
		SecretValues: spec.SecretValues{`deployment.labels.a\.b`: spec.Literal("hunter2"), "unresolved": spec.Secret{Env: "X"}},
	}
	c.Charts = []spec.Chart{{Name: "web", Repo: "oci://example.com/charts", Version: "1.0.0", Password: spec.Literal("hunter2")}}
}

func TestUsersValuesAreMergedOverOurs(t *testing.T) {
	c := cluster(withOwnValues)
	r := releaseOf(t, c, Facts{ChartMirror: "http://mirror"}, spec.AddonTraefik)
	if got, want := encoded(t, r.Values["deployment"]), `{"kind":"DaemonSet","labels":{"a.b":"hunter2"},"podAnnotations":{"cluster-autoscaler.kubernetes.io/safe-to-evict":"true"},"replicas":2}`; got != want {
		t.Errorf("got %s, want %s", got, want)
	}
	if value, kept := r.Values["topologySpreadConstraints"]; !kept || value != nil {
		t.Errorf("a null became %v", value)
	}
	if r.Chart.Version != "1.2.3" || r.Chart.Repository != "http://mirror" {
		t.Errorf("got %+v", r.Chart)
	}
	if own := releaseOf(t, c, Facts{ChartMirror: "http://mirror"}, "web"); own.Chart.Repository != "oci://example.com/charts" {
		t.Errorf("the user's chart comes from %s", own.Chart.Repository)
	}
	if strings.Contains(encoded(t, c.Addons[spec.AddonTraefik].Values), "hunter2") {
		t.Error("merging changed the spec")
	}
}

func TestRenderHoldsNoSecret(t *testing.T) {
	rendered, err := Render(cluster(withOwnValues), Facts{})
	text := encoded(t, rendered)
	if err != nil || strings.Contains(text, "hunter2") || strings.Contains(text, "an-inline-secret") || !strings.Contains(text, `"unresolved":"[redacted]"`) {
		t.Errorf("got %s, %v", text, err)
	}
}

func TestNeeds(t *testing.T) {
	c := cluster(func(c *spec.Cluster) {
		c.Addons[spec.AddonLonghorn] = spec.Addon{Enabled: spec.On, Managed: spec.Off}
		c.Addons[spec.AddonSMB], c.Addons[spec.AddonLocalStorage] = spec.Addon{Enabled: spec.On}, spec.Addon{Enabled: spec.On}
		c.Network.CNI, c.Workers[0].OS = spec.Cilium, spec.Debian13
	})
	for _, test := range []struct{ got, want string }{
		{fmt.Sprint(HostNeeds(cluster(nil), c.Workers[0])), fmt.Sprint(Needs{})},
		{fmt.Sprint(HostNeeds(c, c.Workers[0])), "{[open-iscsi nfs-common cryptsetup cifs-utils] [iscsi_tcp dm_crypt] [iscsid.service] []  " + longhornDevicesRule + "}"},
		{fmt.Sprint(HostNeeds(c, c.ControlPlanes[0]).SELinuxBooleans), "[virt_use_nfs virt_use_samba domain_kernel_load_modules]"},
		{fmt.Sprint(K3sNeeds(cluster(nil))), "{[traefik metrics-server servicelb local-storage] vxlan false false}"},
		{fmt.Sprint(K3sNeeds(c)), "{[traefik metrics-server servicelb] none true false}"},
		{K3sNeeds(cluster(func(c *spec.Cluster) { c.Network.Private = spec.Off })).FlannelBackend, "wireguard-native"},
	} {
		if test.got != test.want {
			t.Errorf("got %s, want %s", test.got, test.want)
		}
	}
}
