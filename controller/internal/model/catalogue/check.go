package catalogue

import (
	"fmt"
	"iter"
	"maps"
	"slices"
	"strings"

	"github.com/hkctl/hkctl/controller/internal/model/config/yamldoc"
	"github.com/hkctl/hkctl/controller/internal/model/finding"
	"github.com/hkctl/hkctl/controller/internal/model/hetznerdata"
	"github.com/hkctl/hkctl/controller/internal/model/spec"
	hkctlv1 "github.com/hkctl/hkctl/proto/hkctl/v1"
)

// Check returns the add-ons that cannot work in a cluster whose defaults are applied. Each finding has its
// Path in the cluster file, but no file or line. Behind a channel such as stable, CheckRelease is still to come.
func Check(c *spec.Cluster) finding.List {
	t := newTarget(c, Facts{})
	var found finding.List
	for _, e := range entries() {
		if !c.AddonEnabled(e.name) || !c.AddonManaged(e.name) || e.tolerations == "" {
			continue
		}
		final := e.release(t).Values
		if e.name == spec.AddonRancher {
			found = append(found, checkRancher(final)...)
		}
		if f := t.checkPods(e, final); f != nil {
			found = append(found, f)
		}
	}
	// Where an add-on has nowhere to run, what its values say about the pools would only repeat that.
	if found = append(found, t.checkCoreDNS()...); len(found) == 0 {
		found = t.checkValues()
	}
	if minorOf(c.K3s.Version) > 0 {
		found = append(found, CheckRelease(c, c.K3s.Version)...)
	}
	return found
}

// checkPods reports the first of an add-on's pods that has nowhere to run.
func (t target) checkPods(e entry, final values) *hkctlv1.Finding {
	if e.intolerant != "" {
		if f := t.checkPlacement(string(e.name), placement{}); f != nil {
			f.Fix = fmt.Sprintf("Its %s take no tolerations. Add a pool without taints, or set addons.%s.enabled to false.", e.intolerant, e.name)
			return f
		}
	}
	type paths struct{ tolerations, selector string }
	all := []paths{{e.tolerations, e.nodeSelector}}
	for _, at := range e.companions {
		if lookup(final, at+".enabled") != false {
			all = append(all, paths{at + ".tolerations", at + ".nodeSelector"})
		}
	}
	for _, at := range all {
		var pod placement
		// Values of another shape are the chart's to refuse.
		if convert(lookup(final, at.tolerations), &pod.tolerations) != nil || convert(lookup(final, at.selector), &pod.selector) != nil {
			continue
		}
		if f := t.checkPlacement(string(e.name), pod); f != nil {
			change := "set addons." + string(e.name) + ".values." + at.tolerations
			if len(pod.selector) > 0 {
				change += " or " + at.selector
			}
			f.Fix = fmt.Sprintf("Add a pool that takes it, %s, or set addons.%s.enabled to false.", change, e.name)
			return f
		}
	}
	return nil
}

type placement struct {
	tolerations []toleration
	selector    map[string]string
}

func (t target) checkPlacement(name string, pod placement) *hkctlv1.Finding {
	var reasons []string
	path := "addons." + name
	for at, pool := range t.poolsWithServers() {
		// An external pool starts empty, so it counts only for a pod that was sent there.
		if pool.External && len(pod.selector) == 0 {
			continue
		}
		if taint, repelled := untoleratedTaint(t.TaintsOf(pool), pod.tolerations); repelled {
			reasons = append(reasons, fmt.Sprintf("pool %s has the taint %s", pool.Name, taint))
			if len(pool.Taints) > 0 {
				path = at + ".taints"
			}
		} else if label, lacking := lacks(pool, pod.selector); lacking {
			reasons = append(reasons, fmt.Sprintf("pool %s lacks the label %s", pool.Name, yamldoc.Printable(label)))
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

// poolsWithServers yields each pool that can have any, with its Role set, by its path.
func (t target) poolsWithServers() iter.Seq2[string, spec.Pool] {
	return func(yield func(string, spec.Pool) bool) {
		pools := t.Pools()
		for at := range t.PoolsByPath() {
			if (pools[0].MaxCount() > 0 || pools[0].External) && !yield(at, pools[0]) {
				return
			}
			pools = pools[1:]
		}
	}
}

// lacks returns a selected label that the pool's nodes will not have.
func lacks(pool spec.Pool, selector map[string]string) (string, bool) {
	for _, key := range slices.Sorted(maps.Keys(selector)) {
		if have, set, known := NodeLabel(pool, key); known && (!set || have != selector[key]) {
			return key + "=" + selector[key], true
		}
	}
	return "", false
}

// NodeLabel says what a label is on the nodes of a pool whose Role is set. Most labels
// with a prefix are not known, since Kubernetes and add-ons set many.
func NodeLabel(pool spec.Pool, key string) (value string, set, known bool) {
	if value, set = pool.Labels[key]; set {
		return value, true, true
	}
	switch role, isRole := strings.CutPrefix(key, "node-role.kubernetes.io/"); {
	case key == hetznerdata.LabelPool:
		return pool.Name, true, true
	case isRole && pool.Role == spec.RoleControlPlane && (role == "control-plane" || role == "etcd"):
		return "true", true, true
	case isRole:
		return "", false, role != "master" || pool.Role == spec.RoleWorker // Only older releases of k3s set that one.
	default:
		return "", false, !strings.Contains(key, "/")
	}
}

// checkCoreDNS covers the one workload of k3s's that every cluster needs.
func (t target) checkCoreDNS() finding.List {
	if _, deployed := CoreDNS(t.Cluster); !deployed {
		return nil
	}
	f := t.checkPlacement(coreDNS, placement{tolerations: []toleration{
		tolerate("CriticalAddonsOnly", ""), tolerate(spec.ControlPlaneTaint().Key, spec.NoSchedule),
	}})
	if f == nil {
		return nil
	}
	f.Fix = "Add a pool without taints, or use CriticalAddonsOnly as the key of one pool's taint."
	return finding.List{f}
}

func checkRancher(final values) finding.List {
	if hostname := final["hostname"]; hostname != nil && hostname != "" || lookup(final, "networkExposure.type") == "none" {
		return nil
	}
	f := finding.AddonNeeds.Newf("rancher needs a host name")
	f.Addon, f.Path, f.Fix = string(spec.AddonRancher), "addons.rancher", "Set addons.rancher.values.hostname, such as rancher.example.com."
	return finding.List{f}
}
