package catalogue

import (
	"strings"
	"testing"

	"github.com/hkctl/hkctl/controller/internal/model/spec"
)

// kube-hetzner #429: the pools' taints left an add-on nowhere to run.
func TestCheck(t *testing.T) {
	dedicated := []spec.Taint{{Key: "dedicated", Value: "web", Effect: spec.NoSchedule}}
	taintWorkers := func(c *spec.Cluster) { c.Workers[0].Taints = dedicated }
	traefik := func(v spec.Values) func(*spec.Cluster) {
		return func(c *spec.Cluster) { c.Addons[spec.AddonTraefik] = spec.Addon{Values: v} }
	}
	enable := func(name spec.AddonName, v spec.Values) func(*spec.Cluster) {
		return func(c *spec.Cluster) { c.Addons[name] = spec.Addon{Enabled: spec.On, Values: v} }
	}
	all := []any{values{"operator": "Exists"}}
	type changes = []func(*spec.Cluster)
	for name, test := range map[string]struct {
		changes changes
		want    string
	}{
		"defaults": {},
		"all tainted": {changes{taintWorkers}, "workers[0].taints: traefik has nowhere to run: " +
			"pool cp has the taint node-role.kubernetes.io/control-plane:NoSchedule; pool general has the taint dedicated=web:NoSchedule"},
		"tolerated":       {changes{taintWorkers, traefik(spec.Values{"tolerations": []any{values{"key": "dedicated", "value": "web"}}})}, ""},
		"other value":     {changes{taintWorkers, traefik(spec.Values{"tolerations": []any{values{"key": "dedicated", "value": "db"}}})}, "traefik has nowhere"},
		"mere preference": {changes{func(c *spec.Cluster) { c.Workers[0].Taints = []spec.Taint{{Key: "a", Effect: spec.PreferNoSchedule}} }}, ""},
		"handed over":     {changes{taintWorkers, func(c *spec.Cluster) { c.Addons[spec.AddonTraefik] = spec.Addon{Managed: spec.Off} }}, ""},
		"empty pool":      {changes{taintWorkers, func(c *spec.Cluster) { c.Workers = append(c.Workers, spec.Pool{Name: "none"}) }}, "traefik has nowhere"},
		"autoscaled pool": {changes{taintWorkers, func(c *spec.Cluster) {
			c.Workers = append(c.Workers, spec.Pool{Name: "burst", Location: "fsn1", Autoscale: &spec.Autoscale{Max: 1}})
		}}, ""},
		"selector":          {changes{traefik(spec.Values{"nodeSelector": values{"tier": "web"}})}, "pool general lacks the label tier=web"},
		"built-in selector": {changes{traefik(spec.Values{"nodeSelector": values{"kubernetes.io/arch": "amd64"}})}, ""},
		"DNS": {changes{taintWorkers, func(c *spec.Cluster) {
			c.ControlPlanes[0].Taints, c.Addons[spec.AddonTraefik] = dedicated, spec.Addon{Enabled: spec.Off}
		}}, "coredns has nowhere"},
		"Rancher with no name": {changes{func(c *spec.Cluster) { c.Addons[spec.AddonRancher] = spec.Addon{Enabled: spec.On} }}, "addons.rancher: rancher needs a host name"},
		"webhook":              {changes{taintWorkers, traefik(spec.Values{"tolerations": all}), enable(spec.AddonCertManager, spec.Values{"tolerations": all})}, ""},
		"webhook on its own": {changes{taintWorkers, traefik(spec.Values{"tolerations": all}),
			enable(spec.AddonCertManager, spec.Values{"tolerations": all, "webhook": values{"tolerations": []any{values{"key": "other"}}}})}, "cert-manager has nowhere"},
		"hook's selector": {changes{enable(spec.AddonHAProxy, spec.Values{"crdjob": values{"nodeSelector": values{"tier": "web"}}})}, "haproxy has nowhere"},
		"Rancher's hooks": {changes{taintWorkers, traefik(spec.Values{"tolerations": all}), enable(spec.AddonCertManager, spec.Values{"tolerations": all}),
			enable(spec.AddonRancher, spec.Values{"hostname": "r", "extraTolerations": all})}, "rancher has nowhere"},
	} {
		found := Check(cluster(func(c *spec.Cluster) {
			for _, change := range test.changes {
				change(c)
			}
		}))
		switch {
		case test.want == "" && len(found) == 0:
		case test.want != "" && len(found) == 1 && strings.Contains(found[0].GetPath()+": "+found[0].GetMessage(), test.want):
		default:
			t.Errorf("%s: got %v, want %q", name, found, test.want)
		}
	}
}
