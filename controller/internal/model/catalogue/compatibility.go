package catalogue

import (
	"fmt"
	"slices"
	"strings"

	"github.com/hkctl/hkctl/controller/internal/model/finding"
	"github.com/hkctl/hkctl/controller/internal/model/spec"
	"github.com/hkctl/hkctl/controller/pins"
)

// CheckRelease returns what keeps the add-ons from working with a release of k3s,
// or a numbered channel. Each finding has its Path in the cluster file.
func CheckRelease(c *spec.Cluster, k3sVersion string) finding.List {
	t := newTarget(c, Facts{K3sVersion: k3sVersion})
	var found finding.List
	var older []string
	for _, e := range entries() {
		pin, known := t.knownChart(e.name)
		if !known || !c.AddonEnabled(e.name) || !c.AddonManaged(e.name) {
			continue
		}
		refuse := func(limit int, direction string) {
			f := finding.AddonNeeds.Newf("%s %s needs Kubernetes 1.%d or %s, which rules out k3s %s", e.name, pin.Version, limit, direction, k3sVersion)
			f.Addon, f.Path = pin.Addon, "addons."+pin.Addon
			f.Fix = fmt.Sprintf("Set `k3s.version: v1.%d`, or set addons.%s.version to a release that supports Kubernetes 1.%d.", limit, e.name, t.minor)
			found = append(found, f)
		}
		switch first, _ := pins.ChartFor(pin.Addon, 0); {
		case t.minor < first.Kubernetes.From:
			refuse(first.Kubernetes.From, "newer")
		case t.minor > pin.Kubernetes.To && pin.Kubernetes.RefusesNewer:
			refuse(pin.Kubernetes.To, "older")
		case t.minor > pin.Kubernetes.To:
			older = append(older, fmt.Sprintf("%s %s is for Kubernetes up to 1.%d", e.name, pin.Version, pin.Kubernetes.To))
		}
	}
	if len(older) > 0 {
		f := finding.AddonOlderThanK3s.Newf("k3s %s is newer than what the makers of some add-ons support", k3sVersion)
		f.Path, f.Evidence = "k3s.version", older
		found = append(found, f)
	}
	return slices.Concat(found, t.checkAutoscalerVersion(), t.checkPoolImages(), t.checkDividedPools())
}

// knownChart returns what is known of the chart that an add-on gets. A version of
// the user's own is known if it differs from a pin only in its patch number.
func (t target) knownChart(name spec.AddonName) (pins.Chart, bool) {
	own := t.Addons[name].Version
	if own == "" {
		return pins.ChartFor(string(name), t.minor)
	}
	for _, pin := range pins.Charts() {
		if pin.Addon == string(name) && seriesOf(pin.Version) == seriesOf(own) {
			pin.Version = own
			return pin, true
		}
	}
	return pins.Chart{}, false
}

// series is a version without its patch number.
type series struct{ major, minor int }

// before is false for the zero value.
func (s series) before(major, minor int) bool {
	return s != series{} && (s.major < major || s.major == major && s.minor < minor)
}

// seriesOf returns the zero value for anything but a version.
func seriesOf(version string) (s series) {
	if _, err := fmt.Sscanf(strings.TrimPrefix(version, "v"), "%d.%d", &s.major, &s.minor); err != nil {
		return series{}
	}
	return s
}

// minorOf returns the 34 of v1.34 or v1.34.3+k3s1, and 0 for anything else.
func minorOf(version string) int {
	if s := seriesOf(version); s.major == 1 {
		return s.minor
	}
	return 0
}
