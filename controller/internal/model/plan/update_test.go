package plan_test

import (
	"slices"
	"strings"
	"testing"
	"time"

	"github.com/hkctl/hkctl/controller/internal/model/finding"
	"github.com/hkctl/hkctl/controller/internal/model/plan"
	"github.com/hkctl/hkctl/controller/internal/model/spec"
	hkctlv1 "github.com/hkctl/hkctl/proto/hkctl/v1"
)

func details(made *hkctlv1.Plan, name string) (all []string) {
	for _, change := range made.GetChanges() {
		if change.GetName() == name {
			all = append(all, change.GetDetail())
		}
	}
	return all
}

func TestUpdateJoinsChartsAndNewSettingsToTheOldControllersPlan(t *testing.T) {
	wanted := base()
	wanted.Workers[0].Count = 2
	wanted.Addons[spec.AddonLonghorn] = spec.Addon{Enabled: spec.On, Version: "1.0.0"}
	theirs := planned(t, func(c *spec.Cluster, _ *plan.Input) { *c = *wanted.Clone() })
	wanted.Rollout.Soak = spec.Duration(time.Minute)
	made, err := plan.Update{
		From: "v1.0.0", To: "v2.0.0", Current: revision(t, base()), Wanted: revision(t, wanted), Theirs: theirs, Unknown: []string{"soak"},
		Inherited: plan.Inherited{Addons: []*hkctlv1.AddonStatus{{Name: "longhorn", Version: "1.0.0"}, {Name: "traefik", Version: "2.0.0"}}},
	}.Plan()
	if err != nil {
		t.Fatal(err)
	}
	for name, want := range map[string]string{
		"hk-controller": "v1.0.0 to v2.0.0", "traefik": "chart 2.0.0 to ", "longhorn": "chart 1.0.0 stays", "rollout.soak": "set to 1m",
	} {
		if got := details(made, name); len(got) != 1 || !strings.HasPrefix(got[0], want) {
			t.Errorf("%s: got %q, want %q", name, got, want)
		}
	}
	if !finding.List(made.GetFindings()).Has(finding.PlanIncomplete) || !slices.Equal(plan.Deletable(made), []string{"prod-web-3"}) {
		t.Errorf("got %v", made)
	}
}

func TestKubernetesMinorThatMovesAPinShowsTheChart(t *testing.T) {
	calico := func(version string) *spec.Cluster {
		c := base()
		c.Network.CNI, c.K3s.Version = spec.Calico, version
		return c
	}
	made := planned(t, func(c *spec.Cluster, in *plan.Input) {
		*c, in.Record = *calico("v1.36.0+k3s1"), running(t, calico("v1.35.0+k3s1"))
	})
	if got := details(made, "calico"); len(got) != 1 || !strings.Contains(got[0], " to v3.") {
		t.Errorf("got %q", got)
	}
}

func TestAddonWhoseDerivedValuesChangeIsShown(t *testing.T) {
	// The CCM is paced by the cluster's size.
	made := planned(t, func(c *spec.Cluster, _ *plan.Input) { c.Workers[0].Count = 40 })
	if got := details(made, "hcloud-ccm"); len(got) != 1 {
		t.Errorf("got %q", got)
	}
}
