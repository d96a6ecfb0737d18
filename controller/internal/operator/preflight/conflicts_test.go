package preflight_test

import (
	"fmt"
	"strings"
	"testing"

	"github.com/hkctl/hkctl/controller/internal/model/spec"
	"github.com/hkctl/hkctl/lab/hetzner"
	hkctlv1 "github.com/hkctl/hkctl/proto/hkctl/v1"
)

func TestReservationsMustLeaveRoomOnEveryType(t *testing.T) {
	inWorld(t, hetzner.Options{}, func(w *world) {
		w.cluster.Node.KubeReserved = spec.Reservation{CPU: "4", Memory: "8Gi"}
		w.cluster.Workers = nil
		revision := &hkctlv1.Revision{}
		if _, found := w.run("settings-conflict node.kube_reserved"); !strings.Contains(found[0].GetMessage(), "4 of its 2 cores and 8.0 of its 4 GB") {
			w.Error(found)
		}

		// A running cluster is not refused over what it has.
		running := w.cluster.Clone()
		running.Defaults()
		var err error
		revision.Spec, err = spec.Marshal(running)
		w.ok(err)
		w.previous = revision
		w.run("setting-doubtful node.kube_reserved")

		w.previous, w.cluster.Node = nil, spec.Node{}
		w.cluster.Workers = []spec.Pool{{Name: "web", Type: "cx33", Location: "fsn1", Count: 1, KubeletArgs: []string{"kube-reserved=memory=2Gi", "system-reserved=memory=2Gi"}}}
		w.run()
		w.cluster.Workers[0].Fallback = []spec.Placement{{Type: "cx23"}}
		w.run("settings-conflict workers[0].kubelet_args[0]")
		w.cluster.Workers, w.cluster.Node.Swap = nil, 40*spec.GiB
		w.run("settings-conflict node.swap")
	})
}

func TestDeprecatedImage(t *testing.T) {
	inWorld(t, hetzner.Options{}, func(w *world) {
		w.cluster.OS = spec.Debian12
		w.inject("deprecate-image", "debian-12")
		revision, _ := w.run("image-deprecated os")
		w.inject("deprecate-image", "debian-12", "-1")
		w.run("image-unusable os")
		w.previous = revision
		w.run("image-deprecated os")
	})
}

func TestLoadBalancersLimitsHoldForTheFinalValues(t *testing.T) {
	inWorld(t, hetzner.Options{}, func(w *world) {
		const at = " addons.traefik.values.service.annotations"
		traefik := func(values spec.Values) {
			w.cluster.Addons = map[spec.AddonName]spec.Addon{spec.AddonTraefik: {Values: values}}
		}
		annotated := func(key, value string) {
			traefik(spec.Values{"service": map[string]any{"annotations": map[string]any{"load-balancer.hetzner.cloud/" + key: value}}})
		}
		annotated("type", "lb99")
		w.run("type-unknown" + at)
		annotated("location", "atlantis")
		w.run("location-unknown" + at)

		ports := map[string]any{}
		for port := range 4 {
			ports[fmt.Sprint("p", port)] = map[string]any{"port": 9000 + port, "expose": map[string]any{"default": true}}
		}
		traefik(spec.Values{"ports": ports})
		w.run("limit-exceeded" + at)
		w.cluster.Ingress.LoadBalancer.Type = "lb21"
		w.run()

		traefik(spec.Values{"service": map[string]any{"spec": map[string]any{"externalTrafficPolicy": "Local"}}})
		w.cluster.Workers[0].Count = 80
		w.run("setting-doubtful" + at)
	})
}

func TestNodeGroupsMustFitTheAutoscalersEnvironment(t *testing.T) {
	inWorld(t, hetzner.Options{}, func(w *world) {
		for i := range 33 {
			w.cluster.Workers = append(w.cluster.Workers, spec.Pool{Name: fmt.Sprint("p", i), Type: "cx23", Locations: []string{"fsn1", "nbg1"}, Autoscale: &spec.Autoscale{Max: 1}})
		}
		w.run("autoscaler-config workers")
		w.cluster.Workers = w.cluster.Workers[:33]
		w.run()
	})
}
