package catalogue

import (
	"fmt"
	"maps"
	"slices"
	"strings"

	"github.com/hkctl/hkctl/controller/internal/finding"
	"github.com/hkctl/hkctl/controller/internal/spec"
	hkctlv1 "github.com/hkctl/hkctl/proto/hkctl/v1"
)

// lastRancherMinor is the newest Kubernetes that a pinned Rancher chart accepts.
const lastRancherMinor = 36

// Check returns the add-ons that cannot work in a cluster whose defaults are
// applied. Each finding has its Path in the cluster file, but no file or line.
func Check(c *spec.Cluster) finding.List {
	t := newTarget(c, Facts{})
	var found finding.List
	for _, e := range entries() {
		if !c.AddonEnabled(e.name) || !c.AddonManaged(e.name) || e.tolerations == "" {
			continue
		}
		final := e.release(t).Values
		if e.name == spec.AddonRancher {
			found = append(found, t.checkRancher(final)...)
		}
		var pod placement
		// Values of another shape are the chart's to refuse.
		if convert(lookup(final, e.tolerations), &pod.tolerations) != nil || convert(lookup(final, e.nodeSelector), &pod.selector) != nil {
			continue
		}
		if f := t.checkPlacement(string(e.name), pod); f != nil {
			f.Fix = fmt.Sprintf("Add a pool that takes it, set addons.%s.values.%s, or set addons.%[1]s.enabled to false.", e.name, e.tolerations)
			found = append(found, f)
		}
	}
	return slices.Concat(found, t.checkCoreDNS(), t.checkDividedPools())
}

type placement struct {
	tolerations []toleration
	selector    map[string]string
}

func (t target) checkPlacement(name string, pod placement) *hkctlv1.Finding {
	var reasons []string
	path := "addons." + name
	for at, pool := range t.PoolsByPath() {
		if pool.MaxCount() == 0 {
			continue
		}
		if taint, repelled := repels(t.TaintsOf(*pool), pod.tolerations); repelled {
			reasons = append(reasons, fmt.Sprintf("pool %s has the taint %s", pool.Name, taint))
			if len(pool.Taints) > 0 {
				path = at + ".taints"
			}
		} else if label, lacking := lacks(*pool, pod.selector); lacking {
			reasons = append(reasons, fmt.Sprintf("pool %s lacks the label %s", pool.Name, label))
		} else {
			return nil
		}
	}
	if len(reasons) == 0 {
		return nil // A cluster with no servers is refused for that.
	}
	f := finding.AddonNowhereToRun.Newf("%s has nowhere to run: %s", name, strings.Join(reasons, "; "))
	f.Addon, f.Path = name, path
	return f
}

// lacks returns a selected label that the pool's nodes will not have. Labels
// with a prefix get the benefit of the doubt, since Kubernetes and add-ons set many.
func lacks(pool spec.Pool, selector map[string]string) (string, bool) {
	for _, key := range slices.Sorted(maps.Keys(selector)) {
		have, set := pool.Labels[key]
		if set && have != selector[key] || !set && !strings.Contains(key, "/") {
			return key + "=" + selector[key], true
		}
	}
	return "", false
}

// checkCoreDNS covers the one workload of k3s's that every cluster needs.
func (t target) checkCoreDNS() finding.List {
	if slices.Contains(t.K3s.ServerConfig["disable"].Items, "coredns") {
		return nil
	}
	f := t.checkPlacement("coredns", placement{tolerations: []toleration{
		tolerate("CriticalAddonsOnly", ""), tolerate(spec.ControlPlaneTaint().Key, spec.NoSchedule),
	}})
	if f == nil {
		return nil
	}
	f.Fix = "Add a pool without taints, or use CriticalAddonsOnly as the key of one pool's taint."
	return finding.List{f}
}

func (t target) checkRancher(final values) finding.List {
	var found finding.List
	add := func(need, fix string) {
		f := finding.AddonNeeds.Newf("rancher needs %s", need)
		f.Addon, f.Path, f.Fix = string(spec.AddonRancher), "addons.rancher", fix
		found = append(found, f)
	}
	exposure := lookup(final, "networkExposure.type")
	if hostname := final["hostname"]; (hostname == nil || hostname == "") && exposure != "none" {
		add("a host name", "Set addons.rancher.values.hostname, such as rancher.example.com.")
	}
	if t.minor > lastRancherMinor && t.Addons[spec.AddonRancher].Version == "" {
		add(fmt.Sprintf("Kubernetes 1.%d or older", lastRancherMinor), "Choose an older k3s.version, or set addons.rancher.version to a release that supports this one.")
	}
	return found
}
