package provision_test

import (
	"slices"
	"testing"

	"github.com/hetznercloud/hcloud-go/v2/hcloud"

	"github.com/hkctl/hkctl/controller/internal/adapter/provision"
	"github.com/hkctl/hkctl/controller/internal/model/hetznerdata"
	"github.com/hkctl/hkctl/controller/internal/model/loss"
	"github.com/hkctl/hkctl/controller/internal/model/spec"
	hkctlv1 "github.com/hkctl/hkctl/proto/hkctl/v1"
)

const ingressBalancer = "prod-traefik-01234567"

// serviceBalancer makes a load balancer as the CCM does, with the label that the controller adds.
func (w *world) serviceBalancer(name, serviceUID string) *hcloud.LoadBalancer {
	w.Helper()
	result, _, err := w.outside.LoadBalancer.Create(w.Context(), hcloud.LoadBalancerCreateOpts{
		Name: name, LoadBalancerType: &hcloud.LoadBalancerType{Name: "lb11"}, Location: &hcloud.Location{Name: "fsn1"},
		Labels: map[string]string{hetznerdata.LabelServiceUID: serviceUID, hetznerdata.LabelCluster: clusterID},
	})
	w.finish(result.Action, nil, err)
	return result.LoadBalancer
}

func TestAnIngressBalancerThatOutlivedItsServiceGetsTheNewUID(t *testing.T) {
	inWorld(t, func(w *world) {
		w.ensure()
		balancer, node := w.serviceBalancer(ingressBalancer, "earlier"), w.node("web", 1)
		w.finish(w.outside.LoadBalancer.AddServerTarget(w.Context(), balancer, hcloud.LoadBalancerAddServerTargetOpts{Server: &hcloud.Server{ID: node.GetServer().GetId()}}))
		record := &hkctlv1.Record{ClusterId: clusterID, Nodes: map[string]*hkctlv1.NodeRecord{node.GetName(): node}}
		for _, want := range []int{3, 1} {
			before := w.client.Requests()
			targets, err := provision.IngressTargets(w.Context(), w.client, w.cluster, record, spec.AddonTraefik, "later")
			w.ok(err)
			if sent := w.client.Requests() - before; sent != want || !slices.Equal(targets.Unhealthy, []string{"prod-web-1"}) {
				w.Errorf("got %v with %d requests, want the node with %d", targets, sent, want)
			}
		}
	})
}

func TestTheIngressBalancerGoesWhenServiceLBTakesOver(t *testing.T) {
	inWorld(t, func(w *world) {
		w.ensure()
		w.serviceBalancer("shop", "users")
		// The plan shows a user's own only if its Service goes too.
		w.losses = append(w.losses, loss.LoadBalancer(w.serviceBalancer(ingressBalancer, "ingress").ID), loss.LoadBalancer(w.serviceBalancer("blog", "deleted").ID))
		prune := func() { w.ok(provision.Prune(w.Context(), w.client, w.cluster, clusterID, w.approved())) }
		w.withoutWrites(prune)
		w.cluster.Ingress.LoadBalancer.Enabled = spec.Off
		prune()
		settle()
		if w.count("load_balancer") != 1 || !slices.Contains(w.api.Resources(), "load_balancer shop") {
			w.Errorf("left: %v", w.api.Resources())
		}
	})
}
