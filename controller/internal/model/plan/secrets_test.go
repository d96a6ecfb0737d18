package plan_test

import (
	"encoding/json"
	"fmt"
	"strings"
	"testing"

	"github.com/hkctl/hkctl/controller/internal/model/catalogue"
	"github.com/hkctl/hkctl/controller/internal/model/plan"
	"github.com/hkctl/hkctl/controller/internal/model/spec"
)

func withValues(t *testing.T, values, secret string) *spec.Cluster {
	c := base()
	c.Charts = []spec.Chart{{Name: "shop", Namespace: "shop", Repo: "https://charts.example", Chart: "shop", Version: "1.0.0"}}
	if err := json.Unmarshal([]byte(strings.ReplaceAll(values, "GUESS", secret)), &c.Charts[0].Values); err != nil {
		t.Fatal(err)
	}
	return c
}

func TestPlanExportAndRenderHideTheSameValues(t *testing.T) {
	between := func(old, wanted *spec.Cluster, viewer bool) (int, string) {
		made := planned(t, func(c *spec.Cluster, in *plan.Input) {
			*c, in.Record, in.Viewer = *wanted.Clone(), running(t, old.Clone()), viewer
		})
		return len(made.GetChanges()), made.String()
	}
	for values, becomesReference := range map[string]bool{
		`{"url": "postgres://u:GUESS@db/x"}`: true, `{"cfg": "password = GUESS"}`: true, `{"hdr": "Authorization: Bearer GUESS"}`: true,
		`{"DB_PASS": "GUESS"}`: true, `{"secrets": {"db": "GUESS"}}`: true, `{"credentials": {"key": "GUESS"}}`: true,
		`{"args": ["--password=GUESS", "--token", "GUESS"]}`: false, `{"passwords": ["GUESS"]}`: false, `{"cfg": "password = GUESS\n"}`: false,
	} {
		old, wanted := withValues(t, values, "hush1"), withValues(t, values, "hush2")
		if changes, text := between(old, wanted, false); changes != 1 || strings.Contains(text, "hush") || !strings.Contains(text, plan.SecretNote) {
			t.Errorf("%s: an admin gets %s", values, text)
		}
		if changes, text := between(old, wanted, true); changes != 0 {
			t.Errorf("%s: a viewer gets %s", values, text)
		}
		old.Defaults()
		if rendered, err := catalogue.Render(old, catalogue.Facts{}); err != nil || strings.Contains(fmt.Sprint(rendered), "hush") {
			t.Errorf("%s: rendered %v, %v", values, rendered, err)
		}

		exported := old.Clone()
		exported.ReferToSecrets()
		if got := len(exported.Charts[0].SecretValues) == 1; got != becomesReference {
			t.Errorf("%s: an admin's export has %v", values, exported.Charts[0])
		}
		exported = exported.Redacted()
		withheld := exported.DropHidden()
		if left := fmt.Sprint(exported.Charts[0].Values); strings.Contains(left, "hush") || strings.Contains(left, spec.Hidden) || (len(withheld) == 0) != becomesReference {
			t.Errorf("%s: a viewer's export has %s, and withholds %v", values, left, withheld)
		}
		if becomesReference {
			there, _ := between(old, exported, true)
			back, _ := between(exported, old, true)
			if there+back != 0 {
				t.Errorf("%s: a viewer's plan has %d changes to the export, and %d from it", values, there, back)
			}
		}
	}
}

func TestK3sArgumentsAreHiddenAndWithheld(t *testing.T) {
	c := base()
	c.K3s.ServerConfig = spec.K3sConfig{"kube-apiserver-arg": spec.K3sList("v=2", "oidc-client-secret=hush")}
	safe := c.Redacted()
	if got := fmt.Sprint(safe.K3s.ServerConfig["kube-apiserver-arg"].Items, safe.HiddenPaths()); got != "[v=2 oidc-client-secret=[redacted]] [k3s.server_config.kube-apiserver-arg]" {
		t.Errorf("got %s", got)
	}
}

func TestArgumentsAndAnnotationsAreWithheld(t *testing.T) {
	c := base()
	c.Autoscaler.ExtraArgs = []string{"--v=2", "--api-token=hush"}
	c.Workers[0].Annotations = spec.Annotations{"example.com/api-key": "hush"}
	safe := c.Redacted()
	const want = "[autoscaler.extra_args workers[0].annotations.example.com/api-key] [--v=2] map[]"
	if withheld := safe.DropHidden(); fmt.Sprint(withheld, safe.Autoscaler.ExtraArgs, safe.Workers[0].Annotations) != want {
		t.Errorf("withheld %v, and left %v and %v", withheld, safe.Autoscaler.ExtraArgs, safe.Workers[0].Annotations)
	}
}

func TestValuesNameTheRealLoadBalancer(t *testing.T) {
	text := planned(t, func(c *spec.Cluster, in *plan.Input) {
		in.Record.ClusterId = "0a1b2c3d"
		c.Addons[spec.AddonTraefik] = spec.Addon{Values: spec.Values{"service": map[string]any{"annotations": map[string]any{"load-balancer.hetzner.cloud/name-x": "y"}}}}
	}).String()
	if !strings.Contains(text, "prod-traefik-0a1b2c3d") {
		t.Errorf("got %s", text)
	}
}
