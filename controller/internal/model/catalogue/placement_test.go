package catalogue

import (
	"testing"

	"github.com/hkctl/hkctl/controller/internal/model/spec"
	"github.com/hkctl/hkctl/controller/kube"
)

func TestTyphaRunsOnEveryPoolBeforeNodesAreReady(t *testing.T) {
	taint := spec.Taint{Key: "dedicated", Value: "web", Effect: spec.NoExecute}
	c := cluster(func(c *spec.Cluster) { c.Network.CNI, c.Workers[0].Taints = spec.Calico, []spec.Taint{taint} })
	var tolerations []toleration
	if err := convert(lookup(releaseOf(t, c, Facts{}, spec.AddonCalico).Values, "installation.typhaDeployment.spec.template.spec.tolerations"), &tolerations); err != nil {
		t.Fatal(err)
	}
	taints := []spec.Taint{taint, spec.ControlPlaneTaint()}
	for _, key := range []string{kube.TaintUninitialized, "node.kubernetes.io/not-ready", "node.kubernetes.io/network-unavailable"} {
		taints = append(taints, spec.Taint{Key: key, Effect: spec.NoSchedule})
	}
	if by, repelled := untoleratedTaint(taints, tolerations); repelled {
		t.Errorf("%s keeps Typha away", by)
	}
	if _, repelled := untoleratedTaint([]spec.Taint{{Key: "node.kubernetes.io/unschedulable", Effect: spec.NoSchedule}}, tolerations); !repelled {
		t.Error("Typha would come back to a node that is being drained")
	}
}

func TestLonghornsOwnPodsTolerateWhatItsManagerDoes(t *testing.T) {
	global := values{"tolerations": []any{values{"key": "a", "value": "b", "effect": "NoSchedule"}, values{"key": "c", "operator": "Exists"}}}
	for want, own := range map[string]spec.Values{
		`null`:                nil,
		`"a=b:NoSchedule;c:"`: {"global": global},
		`":"`:                 {"global": global, "longhornManager": values{"tolerations": []any{values{"operator": "Exists"}}}},
		`"own:"`:              {"global": global, "defaultSettings": values{"taintToleration": "own:"}},
	} {
		c := cluster(func(c *spec.Cluster) { c.Addons[spec.AddonLonghorn] = spec.Addon{Enabled: spec.On, Values: own} })
		if got := encoded(t, lookup(releaseOf(t, c, Facts{}, spec.AddonLonghorn).Values, "defaultSettings.taintToleration")); got != want {
			t.Errorf("got %s, want %s", got, want)
		}
	}
}
