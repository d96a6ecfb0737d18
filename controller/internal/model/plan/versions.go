package plan

import (
	"slices"

	"github.com/hkctl/hkctl/controller/internal/model/catalogue"
	"github.com/hkctl/hkctl/controller/internal/model/spec"
	hkctlv1 "github.com/hkctl/hkctl/proto/hkctl/v1"
	"github.com/hkctl/hkctl/proto/layout"
)

const (
	// KindProgram is the kind of a change to the agents or the controllers.
	KindProgram = "program"
	kindAddon   = "addon"
	kindSetting = "setting"
	kindK3s     = "k3s"
)

// Inherited is what another version of hkctl has installed, whose pins and values this one does not know.
type Inherited struct {
	// Addons are as the cluster's status has them.
	Addons []*hkctlv1.AddonStatus
}

// Programs returns the changes that bring a cluster's own programs to a version. For a new cluster, from is empty.
func Programs(from, to string) []*hkctlv1.Change {
	var p planner
	const kind = KindProgram
	if from == "" {
		p.add(create, kind, layout.AgentProgram, "%s", to)
		p.add(create, kind, layout.ControllerProgram, "%s", to)
	} else {
		p.add(live, kind, layout.AgentProgram, "%s to %s; k3s keeps running", from, to)
		p.add(live, kind, layout.ControllerProgram, "%s to %s, one at a time; one that fails is put back", from, to)
	}
	return p.changes
}

// TakeBack returns the changes that undo an update which stopped before it reached the active controller.
func TakeBack(from, to string) []*hkctlv1.Change {
	changes := Programs(from, to)
	changes[1].Detail = "back to " + to + " wherever " + from + " runs"
	return changes
}

// k3s shows the release, which a channel in the file does not tell.
func (p *planner) k3s() {
	release, channel := p.Wanted.GetK3S(), ""
	if release.GetRequested() != release.GetVersion() {
		channel = ", which the channel " + release.GetRequested() + " leads to"
	}
	switch {
	case release.GetVersion() == "":
	case p.old == nil:
		p.add(create, kindK3s, release.GetVersion(), "the release for every node%s", channel)
	case release.GetVersion() != p.view.Current().GetK3S().GetVersion():
		p.add(live, kindK3s, release.GetVersion(), "from %s to this release%s", p.view.Current().GetK3S().GetVersion(), channel)
	}
}

// releasesOf returns the releases as this version of hkctl installs them, by the names of their changes.
func (p *planner) releasesOf(c *spec.Cluster, revision *hkctlv1.Revision) map[string]catalogue.Release {
	releases := map[string]catalogue.Release{}
	for _, release := range catalogue.Releases(c, catalogue.Facts{ClusterID: p.Record.GetClusterId(), K3sVersion: revision.GetK3S().GetVersion()}) {
		if release.Addon {
			releases[release.Name] = release
		} else {
			releases[release.Namespace+"/"+release.Name] = release
		}
	}
	return releases
}

// chartChange says what becomes of the chart of an add-on that stays, if anything may.
func (p *planner) chartChange(name spec.AddonName, from, to string) []string {
	if p.Inherited != nil {
		from = ""
		if i := slices.IndexFunc(p.Inherited.Addons, func(a *hkctlv1.AddonStatus) bool { return a.GetName() == string(name) }); i >= 0 {
			from = p.Inherited.Addons[i].GetVersion()
		}
	}
	switch {
	case to == "":
		return nil
	case from == "":
		return []string{"chart " + to}
	case from != to:
		return []string{"chart " + from + " to " + to}
	case p.Inherited != nil:
		return []string{"chart " + to + " stays, and gets this hkctl's values"}
	}
	return nil
}
