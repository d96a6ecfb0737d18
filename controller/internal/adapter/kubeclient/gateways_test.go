package kubeclient_test

import (
	"crypto/sha256"
	"encoding/json"
	"fmt"
	"net/http"
	"net/http/httptest"
	"os"
	"path/filepath"
	"slices"
	"strings"
	"testing"

	"helm.sh/helm/v4/pkg/chart/v2/loader"
	chartutil "helm.sh/helm/v4/pkg/chart/v2/util"

	"github.com/hkctl/hkctl/controller/internal/model/catalogue"
	"github.com/hkctl/hkctl/controller/internal/model/config"
	"github.com/hkctl/hkctl/controller/internal/model/spec"
	"github.com/hkctl/hkctl/controller/kube"
	"github.com/hkctl/hkctl/controller/pins"
	"github.com/hkctl/hkctl/lab/charts"
)

// chartBench installs the add-ons of the examples on an API server.
type chartBench struct {
	apiServer
	mirror string
}

func newChartBench(t *testing.T, repository http.Handler) chartBench {
	web := httptest.NewServer(repository)
	t.Cleanup(web.Close)
	return chartBench{startAPIServer(t), web.URL}
}

func example(t *testing.T, name string) *spec.Cluster {
	c, found := config.Load("../../../../examples/" + name + ".yaml")
	check(t, found.Err())
	if c.AddonEnabled(spec.AddonCertManager) {
		// No pod runs here, so its hook would never end.
		c.Addons[spec.AddonCertManager] = spec.Addon{Enabled: spec.On, Values: spec.Values{"startupapicheck": map[string]any{"enabled": false}}}
	}
	return c
}

func (b chartBench) release(c *spec.Cluster, name spec.AddonName) catalogue.Release {
	all := catalogue.Releases(c, catalogue.Facts{ClusterID: "0123456789abcdef", ChartMirror: b.mirror})
	return all[slices.IndexFunc(all, func(r catalogue.Release) bool { return r.Name == string(name) })]
}

func (b chartBench) request(c *spec.Cluster, name spec.AddonName, approval ...string) kube.ReleaseRequest {
	r := b.release(c, name)
	return kube.ReleaseRequest{Namespace: r.Namespace, Name: r.Name, Chart: r.Chart, Kinds: r.Kinds, Values: must(json.Marshal(r.Values)), Fingerprint: "f", Approval: approval}
}

// switchOn installs an add-on without the Gateway API, plans the change, and makes it.
func (b chartBench) switchOn(t *testing.T, c *spec.Cluster, name spec.AddonName) {
	t.Helper()
	before := c.Clone()
	before.Ingress.GatewayAPI, before.Storage = false, spec.Storage{}
	check(t, second(b.InstallRelease(t.Context(), b.request(before, name))))
	if losses, err := b.InstallLosses(t.Context(), b.request(c, name)); err != nil || len(losses) > 0 {
		t.Fatalf("the plan for %s: %v, %v", name, losses, err)
	}
	check(t, second(b.InstallRelease(t.Context(), b.request(c, name))))
}

// serveOwnGateway does what Cilium's operator does for a Gateway, and returns its Service's UID.
func (b chartBench) serveOwnGateway(t *testing.T, namespace, name string) string {
	uid := b.kubectl(t, "-n "+namespace+" get gateway "+name+" -o jsonpath={.metadata.uid}")
	return b.kubectl(t, "create -f - -o jsonpath={.metadata.uid}", fmt.Sprintf(`{"apiVersion": "v1", "kind": "Service", "spec": {"type": "LoadBalancer", "ports": [{"port": 80}]},
		"metadata": {"namespace": %q, "name": "cilium-gateway-%s", "ownerReferences": [{"apiVersion": %q, "kind": "Gateway", "name": %[2]q, "uid": %[4]q, "controller": true}]}}`,
		namespace, name, kube.GatewayAPIVersion, uid))
}

func (b chartBench) gateway(t *testing.T, c *spec.Cluster) kube.Gateway {
	object, _ := catalogue.DefaultGateway(c)
	return must(b.Health(t.Context(), []kube.Object{object})).Gateways[0]
}

func TestGatewaysAndEncryptedVolumesOnARealAPIServer(t *testing.T) {
	ctx, b := t.Context(), newChartBench(t, must(charts.Handler()))
	traefik := example(t, "gateway-api")
	b.switchOn(t, traefik, spec.AddonTraefik)

	b.kubectl(t, "-n traefik patch gateway traefik-gateway --subresource=status --type=merge --patch-file=/dev/stdin",
		`{"status": {"listeners": [{"name": "web", "conditions": [{"type": "ResolvedRefs", "status": "False", "reason": "InvalidCertificateRef", "message": "no Secret"}]}]}}`)
	if got := b.gateway(t, traefik); !got.Seen || got.Class != "traefik" || fmt.Sprint(got.Faults) != "[listener web: InvalidCertificateRef: no Secret]" {
		t.Errorf("the Gateway is %+v", got)
	}

	const annotate = "annotate --overwrite crd tlsroutes." + pins.GatewayGroup + " " + pins.GatewayGroup + "/bundle-version="
	for _, test := range []struct {
		annotations, want string
		err               error
	}{
		{"v1.2.0", "v1.2.0", kube.ErrRejected},
		{"v1.5.1", "v1.5.1", nil},
		{"v1.2.0 hkctl/bundle-version=v1.2.0", pins.GatewayVersion, nil},
		{"v9.0.0 hkctl/bundle-version=v9.0.0", "v9.0.0", nil},
	} {
		b.kubectl(t, annotate+test.annotations)
		expectError(t, "a kind of "+test.annotations, second(b.InstallRelease(ctx, b.request(traefik, spec.AddonTraefik))), test.err)
		b.expect(t, "get crd tlsroutes."+pins.GatewayGroup+" -o jsonpath={.metadata.annotations}", `k8s.io/bundle-version":"`+test.want)
	}

	b.kubectl(t, "create -f -", "{apiVersion: "+kube.GatewayAPIVersion+", kind: Gateway, metadata: {name: own}, spec: {gatewayClassName: traefik}}",
		"{apiVersion: "+kube.GatewayAPIVersion+", kind: Gateway, metadata: {name: other}, spec: {gatewayClassName: other}}")
	b.serveOwnGateway(t, "default", "own")
	b.serveOwnGateway(t, "default", "other")
	traefik.Ingress.GatewayAPI = false
	expectRefused(t, second(b.InstallRelease(ctx, b.request(traefik, spec.AddonTraefik))), "Service default/cilium-gateway-own")

	cilium := example(t, "gateway-api-cilium")
	b.switchOn(t, cilium, spec.AddonCilium)
	must(b.ApplyManifest(ctx, kube.ManifestRequest{Name: "gateway", YAML: b.release(cilium, spec.AddonCilium).Gateway.Manifest}))
	if got := b.gateway(t, cilium); !got.Seen || got.Class != "cilium" || len(got.Faults) > 0 {
		t.Errorf("the Gateway is %+v", got)
	}

	b.checkCiliumsServices(t)

	const volume = `{apiVersion: v1, kind: PersistentVolume, metadata: {name: %s}, spec: {accessModes: [ReadWriteOnce], capacity: {storage: 10Gi},
		csi: {driver: csi.hetzner.cloud, volumeHandle: "7", nodePublishSecretRef: {namespace: kube-system, name: %s}}}}`
	b.kubectl(t, "create -f -", "# YAML\n"+strings.ReplaceAll(fmt.Sprintf(volume+"\n---\n"+volume, "ours", catalogue.PassphraseSecret, "theirs", "another"), "\t", " "))
	if got := must(b.VolumesOpenedBy(ctx, catalogue.PassphraseSecret)); !slices.Equal(got, []kube.DriverVolume{{Name: "ours", Handle: "7"}}) {
		t.Errorf("the encrypted volumes are %v", got)
	}
}

// checkCiliumsServices starts with the class cilium, and the Services of two Gateways that are not of it.
func (b chartBench) checkCiliumsServices(t *testing.T) {
	ctx := t.Context()
	ofClass := func(class string) kube.ManifestRequest {
		return kube.ManifestRequest{Name: "shop", Fingerprint: class, YAML: fmt.Appendf(nil, `{"apiVersion": %q, "kind": "Gateway", "metadata": {"name": "shop"}, "spec": {"gatewayClassName": %q}}`, kube.GatewayAPIVersion, class)}
	}
	b.kubectl(t, "create -f -", "{apiVersion: "+kube.GatewayAPIVersion+", kind: GatewayClass, metadata: {name: second}, spec: {controllerName: io.cilium/gateway-controller}}")
	must(b.ApplyManifest(ctx, ofClass("cilium")))
	service := b.serveOwnGateway(t, "default", "shop")
	must(b.ApplyManifest(ctx, ofClass("second")))
	for _, class := range []string{"traefik", "missing", "a/b"} {
		if got := must(b.ManifestLosses(ctx, []kube.ManifestRequest{ofClass(class)})); len(got) != 1 || got[0].UID != service || got[0].Manifest != "shop" {
			t.Errorf("the class %s loses %+v", class, got)
		}
		expectRefused(t, second(b.ApplyManifest(ctx, ofClass(class))), "Service default/cilium-gateway-shop")
	}

	abandoned := must(b.AbandonedServices(ctx))
	if fmt.Sprint(abandoned) != "[Service default/cilium-gateway-other Service default/cilium-gateway-own]" {
		t.Fatalf("the abandoned Services are %v", abandoned)
	}
	expectRefused(t, b.DeleteAbandonedServices(ctx, kube.Approval{abandoned[0].UID}), "Service default/cilium-gateway-own")
	check(t, b.DeleteAbandonedServices(ctx, kube.Approval{abandoned[0].UID, abandoned[1].UID, service}))
	if left := b.kubectl(t, "get services -o name"); strings.Count(left, "cilium-gateway-") != 1 || !strings.Contains(left, "cilium-gateway-shop") {
		t.Errorf("the Services left are %s", left)
	}
}

// upstreamMirror packs the charts of a folder, and checks the Gateway API's files against their pins.
func upstreamMirror(t *testing.T, addons ...spec.AddonName) http.Handler {
	folder, packed := os.Getenv("HKCTL_UPSTREAM_CHARTS"), t.TempDir()
	if folder == "" {
		t.Skip("set HKCTL_UPSTREAM_CHARTS to a folder of upstream's charts")
	}
	index := map[string][]map[string]any{}
	for _, addon := range addons {
		pin, _ := pins.ChartFor(string(addon), 0)
		loaded := must(loader.Load(must(filepath.Glob(filepath.Join(folder, pin.Name+"-"+pin.Version+"*")))[0]))
		loaded.Metadata.Version = pin.Version // Some get theirs only as they are released.
		index[pin.Name] = []map[string]any{{"version": pin.Version, "urls": []string{filepath.Base(must(chartutil.Save(loaded, packed)))}}}
	}
	check(t, os.WriteFile(filepath.Join(packed, "index.yaml"), must(json.Marshal(map[string]any{"entries": index})), 0o600))
	for _, kind := range pins.GatewayKinds() {
		if sum := sha256.Sum256(must(os.ReadFile(filepath.Join(folder, pins.GatewayKindsFolder, kind.File())))); fmt.Sprintf("%x", sum) != kind.SHA256 {
			t.Errorf("%s does not match its pin", kind.File())
		}
	}
	mux := http.NewServeMux()
	mux.Handle("/", http.FileServer(http.Dir(packed)))
	mux.Handle("/"+pins.GatewayKindsFolder+"/", http.FileServer(http.Dir(folder)))
	return mux
}

func (b chartBench) applyExample(t *testing.T, c *spec.Cluster) {
	t.Helper()
	b.switchOn(t, c, spec.AddonCertManager)
	b.kubectl(t, "delete validatingwebhookconfigurations,mutatingwebhookconfigurations --all") // No pod would answer them.
	check(t, second(b.ApplyManifest(t.Context(), kube.ManifestRequest{Name: "example", YAML: []byte(c.Manifests[0].Content)})))
}

func TestUpstreamTraefikAndCSIDriverInstall(t *testing.T) {
	ctx, b := t.Context(), newChartBench(t, upstreamMirror(t, spec.AddonTraefik, spec.AddonCertManager, spec.AddonCSI))
	c := example(t, "gateway-api")
	c.Ingress.RedirectToHTTPS = true
	b.switchOn(t, c, spec.AddonTraefik)
	b.applyExample(t, c)
	b.expect(t, "-n traefik get deployment traefik -o yaml", "--providers.kubernetesgateway\n", "web.address=:80/", "websecure.address=:443/", "ip_unprivileged_port_start", "web.allowACMEByPass=true")
	b.expect(t, "-n traefik get gatewayclass/traefik gateway/traefik-gateway -o yaml", "from: All", "port: 80\n")
	b.expect(t, "-n cert-manager get deployment cert-manager -o yaml", "--enable-gateway-api\n")
	if got := b.gateway(t, c); got.Seen || len(got.Faults) > 0 {
		t.Errorf("with no controller, the Gateway is %+v", got)
	}
	c.Ingress.GatewayAPI = false
	must(b.InstallRelease(ctx, b.request(c, spec.AddonTraefik)))
	b.expect(t, "get httproutes", "shop")

	b.switchOn(t, example(t, "encrypted-volumes"), spec.AddonCSI)
	b.expect(t, "get storageclasses", "hcloud-volumes  ", "hcloud-volumes-encrypted (default)")
	b.expect(t, "get storageclass hcloud-volumes-encrypted -o yaml", "node-publish-secret-name: "+catalogue.PassphraseSecret, "labels: hkctl/encrypted=true")
}

func TestUpstreamCiliumInstalls(t *testing.T) {
	ctx, b := t.Context(), newChartBench(t, upstreamMirror(t, spec.AddonCilium, spec.AddonCertManager))
	c := example(t, "gateway-api-cilium")
	c.Ingress.LoadBalancer.Hostname = "lb.example.com" // With it, the Gateway has every annotation.
	b.switchOn(t, c, spec.AddonCilium)
	must(b.ApplyManifest(ctx, kube.ManifestRequest{Name: "gateway", YAML: b.release(c, spec.AddonCilium).Gateway.Manifest}))
	b.applyExample(t, c)
	b.expect(t, "-n kube-system get configmap/cilium-config gatewayclass/cilium -o yaml", `enable-gateway-api: "true"`, `kube-proxy-replacement: "true"`)
	b.expect(t, "-n kube-system get daemonset/cilium deployment/cilium-operator -o jsonpath={..metadata.generation}", "2 2")
	b.expect(t, "-n cert-manager get deployment cert-manager -o yaml", "--enable-gateway-api-listenerset")

	service := b.serveOwnGateway(t, "kube-system", "hkctl")
	expectRefused(t, b.DeleteManifest(ctx, "gateway", nil), "Service kube-system/cilium-gateway-hkctl")
	c.Ingress.GatewayAPI = false
	expectRefused(t, second(b.InstallRelease(ctx, b.request(c, spec.AddonCilium))), "Service kube-system/cilium-gateway-hkctl")
	must(b.InstallRelease(ctx, b.request(c, spec.AddonCilium, service)))
}
