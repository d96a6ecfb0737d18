package plan_test

import (
	"slices"
	"testing"

	"github.com/hkctl/hkctl/controller/internal/model/plan"
	"github.com/hkctl/hkctl/controller/internal/model/spec"
	"github.com/hkctl/hkctl/controller/kube"
)

func TestAShrinkPrefersNodesWithNoData(t *testing.T) {
	for want, c := range map[string]struct {
		withData          []string
		unhealthy, chosen string
	}{
		"prod-web-1": {withData: []string{"prod-web-2", "prod-web-3"}, unhealthy: "prod-web-3"},
		"prod-web-2": {withData: []string{"prod-web-3"}},
		"prod-web-3": {withData: []string{"prod-web-3"}, unhealthy: "prod-web-1", chosen: "prod-web-3"},
	} {
		made := planned(t, func(wanted *spec.Cluster, in *plan.Input) {
			wanted.Workers[0].Count = 2
			in.Unhealthy, in.Chosen = map[string]bool{c.unhealthy: true}, map[string]bool{c.chosen: true}
			for _, name := range c.withData {
				in.Kubernetes.LocalVolumes = append(in.Kubernetes.LocalVolumes, kube.LocalVolume{Name: name, UID: name, Nodes: []string{name}})
			}
		})
		if got := plan.Deletable(made); !slices.Equal(got, []string{want}) {
			t.Errorf("%+v: %v goes, want %s", c, got, want)
		}
	}
}
