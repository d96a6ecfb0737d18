package helm

import (
	"cmp"
	"encoding/json"
	"fmt"
	"log/slog"
	"maps"
	"net/netip"
	"os"
	"path/filepath"
	"regexp"
	"slices"
	"strings"
	"testing"

	"helm.sh/helm/v4/pkg/action"
	"helm.sh/helm/v4/pkg/chart/common"
	"helm.sh/helm/v4/pkg/chart/v2/loader"
	chartutil "helm.sh/helm/v4/pkg/chart/v2/util"
	release "helm.sh/helm/v4/pkg/release/v1"
	releaseutil "helm.sh/helm/v4/pkg/release/v1/util"
	appsv1 "k8s.io/api/apps/v1"
	corev1 "k8s.io/api/core/v1"
	"k8s.io/apimachinery/pkg/runtime"
	"k8s.io/apimachinery/pkg/runtime/serializer"
	"k8s.io/apimachinery/pkg/util/yaml"
	"k8s.io/client-go/kubernetes/scheme"

	"github.com/hkctl/hkctl/controller/internal/model/catalogue"
	"github.com/hkctl/hkctl/controller/internal/model/spec"
	"github.com/hkctl/hkctl/controller/pins"
)

// upstreamVariants between them reach every branch of every add-on's values.
func upstreamVariants() map[string]func(*spec.Cluster) {
	return map[string]func(*spec.Cluster){
		"v1.33.4+k3s1": func(c *spec.Cluster) {
			c.Network.CNI, c.Network.NativeRouting, c.Network.KubeProxy = spec.Cilium, true, spec.Off
			c.Ingress = spec.Ingress{RedirectToHTTPS: true, TrustedIPs: []netip.Prefix{netip.MustParsePrefix("192.0.2.0/24")}}
			c.Ingress.LoadBalancer.Hostname, c.Ingress.GatewayAPI = "lb.example.com", true
			c.Storage = spec.Storage{EncryptionPassphrase: spec.Secret{Env: "PASSPHRASE"}, EncryptByDefault: true}
		},
		"v1.34.3+k3s1": func(c *spec.Cluster) { c.Network.CNI = spec.Calico },
		"v1.35.0+k3s1": func(c *spec.Cluster) { c.Network.CNI, c.Network.Private = spec.Cilium, spec.Off },
		"v1.36.0+k3s1": func(c *spec.Cluster) { c.Network.CNI, c.Network.Private = spec.Calico, spec.Off },
		"v1.37.0+k3s1": func(c *spec.Cluster) {
			c.Network.CNI, c.Workers, c.ControlPlanes[0].Count = spec.Cilium, nil, 1
			delete(c.Addons, spec.AddonRancher)
		},
	}
}

func everyAddon() *spec.Cluster {
	c := &spec.Cluster{
		Name:          "prod",
		ControlPlanes: []spec.Pool{{Name: "cp", Type: "cx23", Location: "fsn1", Count: 3, Taints: []spec.Taint{{Key: "etcd", Effect: spec.NoExecute}}}},
		Workers: []spec.Pool{
			{Name: "general", Type: "cx33", Location: "fsn1", Count: 3},
			{Name: "burst", Type: "cax21", Location: "fsn1", Autoscale: &spec.Autoscale{Max: 9}, Fallback: []spec.Placement{{Type: "cx33"}}},
		},
		Addons: map[spec.AddonName]spec.Addon{},
	}
	for _, name := range spec.AddonNames() {
		c.Addons[name] = spec.Addon{Enabled: spec.On}
	}
	c.Addons[spec.AddonRancher] = spec.Addon{Enabled: spec.On, Values: spec.Values{"hostname": "rancher.example.com"}}
	return c
}

func upstreamFolder(t *testing.T) string {
	folder := os.Getenv("HKCTL_UPSTREAM_CHARTS")
	if folder == "" {
		t.Skip("set HKCTL_UPSTREAM_CHARTS to a folder of upstream's charts")
	}
	return folder
}

// The folder holds each pinned chart as NAME-VERSION.tgz, or unpacked as NAME-VERSION.
func upstreamPath(folder, name, version string) string {
	path := filepath.Join(folder, name+"-"+version)
	if _, err := os.Stat(path); err != nil {
		return path + ".tgz"
	}
	return path
}

func TestValuesSuitUpstreamCharts(t *testing.T) {
	folder := upstreamFolder(t)
	unchecked := map[string]bool{}
	for _, pin := range pins.Charts() {
		unchecked[pin.Name+"-"+pin.Version] = true
	}
	for version, vary := range upstreamVariants() {
		c := everyAddon()
		vary(c)
		c.Defaults()
		for _, r := range catalogue.Releases(c, catalogue.Facts{ClusterID: "0123456789abcdef", K3sVersion: version, HetznerEndpoint: "http://192.0.2.1/v1"}) {
			if r.BuiltIn() {
				continue
			}
			name := r.Chart.Name + "-" + r.Chart.Version
			delete(unchecked, name)
			t.Run(name+" on "+version, func(t *testing.T) { checkValues(t, upstreamPath(folder, r.Chart.Name, r.Chart.Version), version, r) })
		}
	}
	if len(unchecked) > 0 {
		t.Errorf("no variant uses %v", slices.Sorted(maps.Keys(unchecked)))
	}
}

func TestPinsKnowWhatUpstreamChartsRefuse(t *testing.T) {
	folder := upstreamFolder(t)
	for _, pin := range pins.Charts() {
		loaded, err := loader.Load(upstreamPath(folder, pin.Name, pin.Version))
		must(t, err)
		first, _ := pins.ChartFor(pin.Addon, 0)
		for minor := 18; minor < 45; minor++ {
			accepts := chartutil.IsCompatibleRange(cmp.Or(loaded.Metadata.KubeVersion, "*"), fmt.Sprintf("v1.%d.1+k3s1", minor))
			if want := minor >= first.Kubernetes.From && (minor <= pin.Kubernetes.To || !pin.Kubernetes.RefusesNewer); accepts != want {
				t.Errorf("%s %s has kubeVersion %q, which its pin contradicts for 1.%d", pin.Name, pin.Version, loaded.Metadata.KubeVersion, minor)
			}
		}
	}
}

func TestAdviceOnTaintsPlacesEveryUpstreamPod(t *testing.T) {
	folder := upstreamFolder(t)
	c := everyAddon()
	c.K3s.Version, c.Workers, c.ControlPlanes[0].Taints = "v1.35", c.Workers[:1], nil
	c.Workers[0].Taints = []spec.Taint{{Key: "dedicated", Effect: spec.NoSchedule}}
	c.Defaults()
	advice := regexp.MustCompile(`set addons\.([a-z-]+)\.values\.([A-Za-z.]+)`)
	for _, f := range catalogue.Check(c) {
		addon := spec.Addon{Enabled: spec.Off}
		if match := advice.FindStringSubmatch(f.GetFix()); match != nil {
			var value any = []any{map[string]any{"key": "dedicated", "operator": "Exists"}}
			for _, key := range slices.Backward(strings.Split(match[2], ".")) {
				value = map[string]any{key: value}
			}
			addon = spec.Addon{Enabled: spec.On, Values: value.(map[string]any)}
		}
		c.Addons[spec.AddonName(f.GetAddon())] = addon
	}
	must(t, catalogue.Check(c).Err())

	pods := 0
	for _, r := range catalogue.Releases(c, catalogue.Facts{}) {
		if r.BuiltIn() || r.Name == string(spec.AddonAutoscaler) {
			continue
		}
		manifest, err := template(upstreamPath(folder, r.Chart.Name, r.Chart.Version), "v1.35.0+k3s1", r, asHelmGets(t, r))
		must(t, err)
		for _, document := range releaseutil.SplitManifests(manifest) {
			// A Job's and a DaemonSet's pods stand at the same place.
			var workload appsv1.Deployment
			if yaml.Unmarshal([]byte(document), &workload) != nil || len(workload.Spec.Template.Spec.Containers) == 0 {
				continue
			}
			pods++
			if !slices.ContainsFunc(workload.Spec.Template.Spec.Tolerations, func(toleration corev1.Toleration) bool {
				return slices.Contains([]string{"", "dedicated", spec.ControlPlaneTaint().Key}, toleration.Key)
			}) {
				t.Errorf("%s %s of %s has nowhere to run", workload.Kind, workload.Name, r.Name)
			}
		}
	}
	if pods < 20 {
		t.Errorf("only %d workloads were rendered", pods)
	}
}

func asHelmGets(t *testing.T, r catalogue.Release) (values map[string]any) {
	encoded, err := json.Marshal(r.Values)
	must(t, err)
	must(t, json.Unmarshal(encoded, &values))
	return values
}

func checkValues(t *testing.T, path, version string, r catalogue.Release) {
	fresh := func() map[string]any { return asHelmGets(t, r) }
	manifest, err := template(path, version, r, fresh())
	must(t, err)
	if r.Name == string(spec.AddonLonghorn) && strings.Contains(manifest, "kind: NetworkPolicy") {
		t.Error("its policies would keep volumes from attaching")
	}
	strict := serializer.NewCodecFactory(scheme.Scheme, serializer.EnableStrict).UniversalDeserializer()
	for _, document := range releaseutil.SplitManifests(manifest) {
		if len(objectsIn(document, "")) == 0 {
			continue
		}
		if _, _, err := strict.Decode([]byte(document), nil, nil); err != nil && !runtime.IsNotRegisteredError(err) {
			t.Errorf("Kubernetes would refuse %v: %v", objectsIn(document, ""), err)
		}
	}
	if !strings.Contains(fmt.Sprint(objectsIn(manifest, r.Namespace)), "Deployment "+r.Namespace+"/") {
		t.Errorf("no Deployment among %v", objectsIn(manifest, r.Namespace))
	}

	// A key exists if the chart has a default for it, or if the chart's output depends on it.
	loaded, err := loader.Load(path)
	must(t, err)
	for _, keys := range leaves(fresh(), nil) {
		if parent := descend(loaded.Values, keys); parent != nil {
			if _, known := parent[keys[len(keys)-1]]; known {
				continue
			}
		}
		without := fresh()
		delete(descend(without, keys), keys[len(keys)-1])
		again, _ := template(path, version, r, fresh())
		if again != manifest {
			t.Fatalf("cannot tell whether %s is used, since the chart's output varies", strings.Join(keys, "."))
		}
		if changed, err := template(path, version, r, without); err == nil && changed == manifest {
			t.Errorf("the chart ignores %s", strings.Join(keys, "."))
		}
	}
}

// template does what `helm template` does, and leaves out Secrets, which charts fill at random.
func template(path, version string, r catalogue.Release, values map[string]any) (string, error) {
	loaded, err := loader.Load(path)
	if err != nil {
		return "", err
	}
	install := action.NewInstall(action.NewConfiguration(action.ConfigurationSetLogger(slog.DiscardHandler)))
	install.ReleaseName, install.Namespace, install.DryRunStrategy, install.HideSecret = r.Name, r.Namespace, action.DryRunClient, true
	install.APIVersions = common.VersionSet{"cert-manager.io/v1", "policy/v1/PodDisruptionBudget"}
	if install.KubeVersion, err = common.ParseKubeVersion(version); err != nil {
		return "", err
	}
	rendered, err := install.Run(loaded, values)
	if err != nil {
		return "", err
	}
	manifest := rendered.(*release.Release).Manifest
	for _, hook := range rendered.(*release.Release).Hooks {
		if hook.Kind == "Job" {
			manifest += "\n---\n" + hook.Manifest
		}
	}
	return manifest, nil
}

func leaves(tree map[string]any, prefix []string) (paths [][]string) {
	for key, value := range tree {
		path := append(slices.Clone(prefix), key)
		if nested, ok := value.(map[string]any); ok && len(nested) > 0 {
			paths = append(paths, leaves(nested, path)...)
		} else {
			paths = append(paths, path)
		}
	}
	return paths
}

// descend returns the object that would hold the last of the keys.
func descend(tree map[string]any, keys []string) map[string]any {
	for _, key := range keys[:len(keys)-1] {
		tree, _ = tree[key].(map[string]any)
	}
	return tree
}
