package plan

import (
	"reflect"
	"slices"
	"strings"

	"github.com/hkctl/hkctl/controller/internal/model/catalogue"
	"github.com/hkctl/hkctl/controller/internal/model/spec"
	hkctlv1 "github.com/hkctl/hkctl/proto/hkctl/v1"
)

const kindChart = "chart"

// installed is the releases of a spec, and the same again as made from its redacted copy.
type installed struct{ whole, redacted map[string]catalogue.Release }

func (p *planner) installedBy(c *spec.Cluster, revision *hkctlv1.Revision) installed {
	return installed{p.releasesOf(c, revision), p.releasesOf(c.Redacted(), revision)}
}

// values are final, so it does not count whether a value comes from hkctl, `values` or `secret_values`.
func (i installed) values(name string) side {
	return side{treeOf(i.whole[name].Values), treeOf(i.redacted[name].Values)}
}

func (p *planner) addons() {
	var before installed
	old := &spec.Cluster{}
	if p.old != nil {
		old, before = p.old, p.installedBy(p.shownOld, p.view.Current())
	}
	after := p.installedBy(p.wanted, p.Wanted)
	for _, name := range spec.AddonNames() {
		p.addon(name, before, after)
	}
	p.charts(old.Charts, before, after)
	p.manifests(old.Manifests)
	p.metricsService()
	p.firstAlerts()
}

func (p *planner) addon(addon spec.AddonName, before, after installed) {
	name := string(addon)
	had, has := p.old != nil && p.old.AddonEnabled(addon), p.wanted.AddonEnabled(addon)
	managed := p.wanted.AddonManaged(addon)
	switch {
	case has && !had && managed:
		change := p.add(create, kindAddon, name, "%s", strings.TrimSpace("install "+after.whole[name].Chart.Version))
		own := spec.Addon{Values: p.wanted.Addons[addon].Values, SecretValues: p.wanted.Addons[addon].SecretValues}
		change.Lines = p.bounded(p.mask(side{}, ownSettings(own)).diff())
	case had && !has && managed && p.old.AddonManaged(addon):
		p.add(remove, kindAddon, name, "uninstall")
	case p.old == nil:
	case had && !managed && p.old.AddonManaged(addon):
		p.add(live, kindAddon, name, "stop managing it, and leave it installed")
	case has && managed:
		details := p.chartChange(addon, before.whole[name].Chart.Version, after.whole[name].Chart.Version)
		if !p.old.AddonManaged(addon) {
			details = append(details, "manage it again")
		}
		values := p.mask(before.values(name), after.values(name))
		own := p.mask(ownSettings(p.shownOld.Addons[addon]), ownSettings(p.wanted.Addons[addon]))
		switch {
		case reflect.DeepEqual(values.before, values.after):
		case reflect.DeepEqual(own.before, own.after):
			details = append(details, "its values follow the other changes")
		default:
			details = append(details, "its settings change")
		}
		if len(details) > 0 {
			p.add(live, kindAddon, name, "%s", withSecretNote(strings.Join(details, "; "), values.secretChanged)).Lines = p.bounded(values.diff())
		}
	default:
		own := p.mask(ownSettings(p.shownOld.Addons[addon]), ownSettings(p.wanted.Addons[addon]))
		if lines := own.diff(); has != had || len(lines) > 0 {
			p.add(live, kindAddon, name, "%s", withSecretNote("its settings change", own.secretChanged)).Lines = p.bounded(lines)
		}
	}
}

// ownSettings is what the file says of an add-on.
func ownSettings(addon spec.Addon) side {
	settings := settingsOf(&spec.Cluster{Addons: map[spec.AddonName]spec.Addon{"": addon}})
	only := func(cluster any) any {
		fields, _ := cluster.(map[string]any)
		addons, _ := fields["addons"].(map[string]any)
		return addons[""]
	}
	return side{only(settings.whole), only(settings.redacted)}
}

func chartName(c spec.Chart) string { return c.Namespace + "/" + c.Name }

// chartSettings is all that decides what one of the user's charts installs, but for its version.
func (i installed) chartSettings(name string) side {
	type settings struct {
		Repo     string      `json:"repo,omitzero"`
		Chart    string      `json:"chart,omitzero"`
		Username string      `json:"username,omitzero"`
		Password string      `json:"password,omitzero"`
		Values   spec.Values `json:"values,omitempty"`
	}
	of := func(r catalogue.Release) any {
		return treeOf(settings{r.Chart.Repository, r.Chart.Name, r.Chart.Username, r.Chart.Password, r.Values})
	}
	return side{of(i.whole[name]), of(i.redacted[name])}
}

func (p *planner) charts(old []spec.Chart, before, after installed) {
	for _, chart := range p.wanted.Charts {
		name := chartName(chart)
		pair := p.mask(before.chartSettings(name), after.chartSettings(name))
		lines := p.bounded(pair.diff())
		switch was, had := before.whole[name]; {
		case !had:
			p.add(create, kindChart, name, "install %s", chart.Version).Lines = lines
		case was.Chart.Version != chart.Version:
			p.add(live, kindChart, name, "%s", withSecretNote("update from "+was.Chart.Version+" to "+chart.Version, pair.secretChanged)).Lines = lines
		case len(lines) > 0:
			p.add(live, kindChart, name, "%s", withSecretNote("update", pair.secretChanged)).Lines = lines
		}
	}
	for _, chart := range old {
		if !slices.ContainsFunc(p.wanted.Charts, func(c spec.Chart) bool { return chartName(c) == chartName(chart) }) {
			p.add(remove, kindChart, chartName(chart), "delete its objects")
		}
	}
}
