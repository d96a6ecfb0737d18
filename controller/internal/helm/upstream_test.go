package helm

import (
	"encoding/json"
	"fmt"
	"log/slog"
	"maps"
	"net/netip"
	"os"
	"path/filepath"
	"slices"
	"strings"
	"testing"

	"helm.sh/helm/v4/pkg/action"
	"helm.sh/helm/v4/pkg/chart/common"
	"helm.sh/helm/v4/pkg/chart/v2/loader"
	release "helm.sh/helm/v4/pkg/release/v1"
	releaseutil "helm.sh/helm/v4/pkg/release/v1/util"
	"k8s.io/apimachinery/pkg/runtime"
	"k8s.io/apimachinery/pkg/runtime/serializer"
	"k8s.io/client-go/kubernetes/scheme"

	"github.com/hkctl/hkctl/controller/internal/catalogue"
	"github.com/hkctl/hkctl/controller/internal/spec"
	"github.com/hkctl/hkctl/controller/pins"
)

// upstreamVariants between them reach every branch of every add-on's values.
func upstreamVariants() map[string]func(*spec.Cluster) {
	return map[string]func(*spec.Cluster){
		"v1.33.4+k3s1": func(c *spec.Cluster) {
			c.Network.CNI, c.Network.NativeRouting, c.Network.KubeProxy = spec.Cilium, true, spec.Off
			c.Ingress = spec.Ingress{RedirectToHTTPS: true, TrustedIPs: []netip.Prefix{netip.MustParsePrefix("192.0.2.0/24")}}
			c.Ingress.LoadBalancer.Hostname = "lb.example.com"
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

// The folder holds each pinned chart as NAME-VERSION.tgz, or unpacked as NAME-VERSION.
func TestValuesSuitUpstreamCharts(t *testing.T) {
	folder := os.Getenv("HKCTL_UPSTREAM_CHARTS")
	if folder == "" {
		t.Skip("set HKCTL_UPSTREAM_CHARTS to a folder of upstream's charts")
	}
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
			path := filepath.Join(folder, name)
			if _, err := os.Stat(path); err != nil {
				path += ".tgz"
			}
			t.Run(name+" on "+version, func(t *testing.T) { checkValues(t, path, version, r) })
		}
	}
	if len(unchecked) > 0 {
		t.Errorf("no variant uses %v", slices.Sorted(maps.Keys(unchecked)))
	}
}

func checkValues(t *testing.T, path, version string, r catalogue.Release) {
	encoded, err := json.Marshal(r.Values)
	must(t, err)
	fresh := func() (values map[string]any) {
		must(t, json.Unmarshal(encoded, &values))
		return values
	}
	manifest, err := template(path, version, r, fresh())
	must(t, err)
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
	return rendered.(*release.Release).Manifest, nil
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
