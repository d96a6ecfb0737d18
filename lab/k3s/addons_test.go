//go:build linux

package k3s_test

import (
	"fmt"
	"net"
	"net/http"
	"net/http/httptest"
	"testing"

	"github.com/hetznercloud/hcloud-go/v2/hcloud"
	"helm.sh/helm/v4/pkg/chart/common"
	"helm.sh/helm/v4/pkg/chart/common/util"
	"helm.sh/helm/v4/pkg/chart/v2/loader"
	"helm.sh/helm/v4/pkg/engine"

	"github.com/hkctl/hkctl/controller/pins"
	"github.com/hkctl/hkctl/lab/charts"
	"github.com/hkctl/hkctl/lab/hetzner"
	"github.com/hkctl/hkctl/lab/k3s/release"
	"github.com/hkctl/hkctl/lab/machine"
)

// project serves a Hetzner API that lists node-2 and node-3 at their private addresses.
func (w world) project() (api *hetzner.API, endpoint string) {
	w.Helper()
	api = hetzner.New(hetzner.Options{})
	w.Cleanup(api.Close)
	listener, err := w.backend.Listen()
	w.must(err)
	web := &httptest.Server{Listener: listener, Config: &http.Server{Handler: api}}
	web.Start()
	w.Cleanup(web.Close)

	ctx, client := w.Context(), api.Client()
	_, addresses, _ := net.ParseCIDR("10.0.0.0/16")
	network, _, err := client.Network.Create(ctx, hcloud.NetworkCreateOpts{Name: "net", IPRange: addresses, Subnets: []hcloud.NetworkSubnet{
		{Type: hcloud.NetworkSubnetTypeCloud, IPRange: addresses, NetworkZone: hcloud.NetworkZoneEUCentral},
	}})
	w.must(err)
	for _, name := range []string{"node-2", "node-3"} {
		created, _, err := client.Server.Create(ctx, hcloud.ServerCreateOpts{
			Name: name, ServerType: &hcloud.ServerType{Name: "cx23"}, Image: &hcloud.Image{Name: "debian-12"},
			Location: &hcloud.Location{Name: "fsn1"}, Networks: []*hcloud.Network{network},
		})
		w.must(err)
		w.must(client.Action.WaitFor(ctx, append(created.NextActions, created.Action)...))
	}
	return api, web.URL + "/v1"
}

// apply renders an add-on's chart from the lab's repository into kube-system.
func (h host) apply(addon, values string) {
	h.Helper()
	repository, err := charts.Handler()
	h.must(err)
	pin, _ := pins.ChartFor(addon, 34)
	archive := httptest.NewRecorder()
	repository.ServeHTTP(archive, httptest.NewRequest(http.MethodGet, "/"+pin.Name+"-"+pin.Version+".tgz", nil))
	chart, err := loader.LoadArchive(archive.Body)
	h.must(err)
	given, err := common.ReadValues([]byte(values))
	h.must(err)
	merged, err := util.ToRenderValues(chart, given, common.ReleaseOptions{Name: addon, Namespace: "kube-system"}, nil)
	h.must(err)
	files, err := engine.Render(chart, merged)
	h.must(err)
	h.write("/root/objects.yaml", files[pin.Name+"/templates/objects.yaml"])
	h.run("k3s kubectl -n kube-system apply -f /root/objects.yaml")
}

func TestAgentWaitsForTheCNIAndTheCCM(t *testing.T) {
	w := newLongWorld(t)
	api, endpoint := w.project()
	const (
		external = "kubelet-arg: [cloud-provider=external]"
		system   = "k3s kubectl -n kube-system "
		ccmPods  = " -l app.kubernetes.io/name=hcloud-cloud-controller-manager"
	)
	server := w.boot(2, "server", release.Latest)
	server.start("token: secret", "disable-cloud-controller: true", "flannel-backend: none", "disable-kube-proxy: true",
		"disable: [servicelb, traefik, metrics-server, local-storage]", external)
	agent := w.boot(3, "agent", release.Latest)
	agent.start(joinFirst, "token: secret", external)
	server.await(nodes(".status.conditions[*].message")+" | grep -o 'cni plugin not initialized' | wc -l", "2")
	server.expect("k3s etcd-snapshot save", "etcd datastore disabled")

	server.apply("cilium", "kubeProxyReplacement: true")
	agent.awaitLog("waiting for removal of node.cloudprovider")

	setToken := func(token string) {
		server.run(system + "delete secret hcloud --ignore-not-found; " +
			system + "create secret generic hcloud --from-literal network=net --from-literal token=" + token)
	}
	setToken("wrong")
	server.apply("hcloud-ccm", fmt.Sprintf(`{networking: {enabled: true}, nodeSelector: {kubernetes.io/hostname: node-2},
  env: {HCLOUD_ENDPOINT: {value: %q}, HCLOUD_NETWORK_ROUTES_ENABLED: {value: "false"}}}`, endpoint))
	server.await(system+"logs"+ccmPods+" | grep -c 'could not be initialized.*unauthorized'", "1")
	agent.expect("systemctl is-active k3s", "activating")
	setToken(api.Token())
	server.run(system + "delete pods" + ccmPods)
	agent.awaitActive()
	server.await(nodes(".spec.providerID")+" | tr -d 0-9", "hcloud:// hcloud://")

	server.apply("traefik", "service: {annotations: {load-balancer.hetzner.cloud/location: fsn1}}")
	server.await(system+"get service traefik -o jsonpath={.status.loadBalancer.ingress[0].ip} | grep -c .", "1")
	port := server.run(system + "get service traefik -o jsonpath={.spec.ports[0].nodePort}")
	server.await("curl -sm5 10.0.0.2:"+port+" 10.0.0.3:"+port, "404 page not found\n404 page not found")
	server.run(system + "delete service traefik")
	if left, err := api.Client().LoadBalancer.All(t.Context()); err != nil || len(left) > 0 {
		t.Errorf("load balancers after their Service was deleted: %v, %v", left, err)
	}

	w.must(w.backend.Power(t.Context(), agent.id, machine.PowerOff))
	gone, _, err := api.Client().Server.GetByName(t.Context(), "node-3")
	w.must(err)
	_, _, err = api.Client().Server.DeleteWithResult(t.Context(), gone)
	w.must(err)
	server.await(nodes(".metadata.name"), "node-2")
}
