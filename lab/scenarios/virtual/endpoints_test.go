package virtual

import (
	"slices"
	"testing"

	"github.com/hetznercloud/hcloud-go/v2/hcloud"

	"github.com/hkctl/hkctl/lab/scenarios"
)

func (w world) balancers() (api, ingress *hcloud.LoadBalancer) {
	w.t.Helper()
	all, err := w.API.Client().LoadBalancer.All(w.t.Context())
	w.inConsole(nil, nil, err)
	for _, balancer := range all {
		if balancer.Labels["hkctl/role"] == "api" {
			api = balancer
		} else {
			ingress = balancer
		}
	}
	return api, ingress
}

func (w world) publicAddresses(servers ...string) (addresses []string) {
	for _, name := range servers {
		addresses = append(addresses, w.cloudServer(name).PublicNet.IPv4.IP.String())
	}
	return addresses
}

func TestApplyAndStatusShowTheEndpoints(t *testing.T) {
	inWorld(t, func(w world) {
		w.WriteFile("cluster.yaml", cluster(1, 0))
		alone := decode[scenarios.Status](w, w.Must("apply", "--yes", "-o", "json")).Endpoints
		only := w.publicAddresses("prod-cp-1")[0]
		w.expect("endpoints of one node", slices.Concat(alone.API, alone.Ingress, alone.Egress), only, only, only)

		w.WriteFile("cluster.yaml", cluster(1, 1, "api: {load_balancer: {enabled: true}}", "ingress: {load_balancer: {hostname: shop.example}}"))
		applied := w.Must("apply", "--yes", "--allow-delete")
		api, ingress := w.balancers()
		got := w.status().Endpoints
		w.expect("api", got.API, api.PublicNet.IPv4.IP.String())
		w.expect("ingress", got.Ingress, ingress.PublicNet.IPv4.IP.String(), ingress.PublicNet.IPv6.IP.String())
		w.expect("egress", got.Egress, w.publicAddresses("prod-cp-1", "prod-general-1")...)
		for _, text := range []string{applied, w.Must("status")} {
			w.expectText(text, slices.Concat(got.API, got.Ingress, got.Egress), nil)
		}

		w.Apply(cluster(1, 1, "addons: {traefik: {enabled: false}}"), "--allow-delete")
		w.expectText(w.Must("status", "-o", "json"), []string{`"ingress": []`}, nil)
		w.expect("api", w.status().Endpoints.API, only)
	})
}
