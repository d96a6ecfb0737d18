package catalogue

import (
	"fmt"
	"iter"
	"maps"
	"net/netip"
	"slices"
	"strconv"
	"strings"

	"github.com/hkctl/hkctl/controller/internal/model/config/yamldoc"
	"github.com/hkctl/hkctl/controller/internal/model/finding"
	"github.com/hkctl/hkctl/controller/internal/model/spec"
)

// final is an add-on's values as Helm will get them, with what is found wrong with them.
type final struct {
	target
	entry
	values  values
	version string
	found   finding.List
}

// finalOf leaves out the secrets that only a reference gives, whose values are not known offline.
func (t target) finalOf(e entry) *final {
	known, own := *t.Cluster, t.Addons[e.name]
	own.SecretValues = maps.Clone(own.SecretValues)
	maps.DeleteFunc(own.SecretValues, func(_ string, s spec.Secret) bool { return s.Reveal() == "" })
	known.Addons = map[spec.AddonName]spec.Addon{}
	maps.Copy(known.Addons, t.Addons)
	known.Addons[e.name] = own
	r := e.release(target{&known, t.facts, t.minor})
	f := &final{target: t, entry: e, version: r.Chart.Version}
	_ = convert(r.Values, &f.values) // Values hold only what JSON does. Afterwards, ours and the user's have the same types.
	return f
}

// installed yields the add-ons whose values hkctl passes to Helm.
func (t target) installed() iter.Seq[*final] {
	return func(yield func(*final) bool) {
		for _, e := range entries() {
			if e.values != nil && t.AddonEnabled(e.name) && t.AddonManaged(e.name) && !yield(t.finalOf(e)) {
				return
			}
		}
	}
}

// text is a single value as a template would print it, or "".
func (f *final) text(path string) string { return textOf(lookup(f.values, path)) }

func textOf(value any) string {
	switch value.(type) {
	case nil, values, []any:
		return ""
	default:
		return fmt.Sprint(value)
	}
}

func (f *final) on(path string) bool {
	on, _ := strconv.ParseBool(f.text(path))
	return on
}

func (f *final) number(path string) int {
	n, _ := strconv.Atoi(f.text(path))
	return n
}

// ranges reads a list of address ranges, or one text with commas.
func (f *final) ranges(path string) (all []netip.Prefix) {
	list, _ := lookup(f.values, path).([]any)
	for _, item := range append(slices.Clone(list), f.text(path)) {
		for text := range strings.SplitSeq(textOf(item), ",") {
			if addr, err := netip.ParseAddr(strings.TrimSpace(text)); err == nil {
				all = append(all, netip.PrefixFrom(addr, addr.BitLen()))
			} else if r, err := netip.ParsePrefix(strings.TrimSpace(text)); err == nil {
				all = append(all, r)
			}
		}
	}
	return all
}

func holds(outer, inner netip.Prefix) bool {
	return outer.Contains(inner.Addr()) && outer.Bits() <= inner.Bits()
}

// pathOf is where the cluster file sets a value, or would.
func (f *final) pathOf(value string) string {
	at := "addons." + string(f.name) + ".values"
	for _, key := range splitPath(value) {
		at = yamldoc.Join(at, key)
	}
	return at
}

// report words a finding about a value. It quotes none, since any may be a secret.
func (f *final) report(kind finding.Kind, value, problem, fix string) {
	f.reportAt(kind, f.pathOf(value), fmt.Sprintf("%s's value %s %s", f.name, yamldoc.Printable(strings.Join(splitPath(value), ".")), problem), fix)
}

func (f *final) reportAt(kind finding.Kind, path, message, fix string) {
	found := kind.Newf("%s", message)
	found.Addon, found.Path, found.Fix = string(f.name), path, fix
	f.found = append(f.found, found)
}

// overrides reports a value that takes the place of what a setting of the file gives.
func (f *final) overrides(kind finding.Kind, value, setting string) {
	var ours values
	_ = convert(f.entry.values(f.target), &ours)
	if want, have := lookup(ours, value), lookup(f.values, value); want != nil && fmt.Sprint(want) != fmt.Sprint(have) {
		f.report(kind, value, "contradicts "+setting, "Remove the value, and say it with `"+setting+"`.")
	}
}

// older reports whether the chart is of a series before the given one.
func (f *final) older(major, minor int) bool { return seriesOf(f.version).before(major, minor) }

// checkValues returns the final values that defeat the file's other settings, or each other.
func (t target) checkValues() (found finding.List) {
	for f := range t.installed() {
		switch f.name {
		case spec.AddonCCM:
			f.checkCCM()
		case spec.AddonCSI:
			f.checkCSI()
		case spec.AddonCilium:
			f.checkCilium()
		case spec.AddonCalico:
			f.checkCalico()
		case spec.AddonLonghorn:
			f.checkLonghorn()
		case spec.AddonCertManager:
			f.checkCertManager()
		case spec.AddonAutoscaler:
			f.checkAutoscaler()
		case spec.AddonTraefik, spec.AddonHAProxy, spec.AddonIngressNginx:
			f.checkIngress()
		}
		f.checkGateway()
		f.checkProxy()
		found = append(found, f.found...)
	}
	return append(found, t.checkIngressSettings()...)
}
