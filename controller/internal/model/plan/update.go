package plan

import (
	"slices"
	"strings"

	"google.golang.org/protobuf/proto"

	"github.com/hkctl/hkctl/controller/internal/model/finding"
	"github.com/hkctl/hkctl/controller/internal/model/record"
	"github.com/hkctl/hkctl/controller/internal/model/spec"
	hkctlv1 "github.com/hkctl/hkctl/proto/hkctl/v1"
)

// Update is an apply by an hkctl that is newer than the cluster's controller.
type Update struct {
	From, To  string
	ClusterID string
	// Current is as the controller describes it, with its secrets hidden.
	Current, Wanted *hkctlv1.Revision
	Inherited       Inherited
	// Theirs is the old controller's plan, made without the keys in Unknown.
	Theirs  *hkctlv1.Plan
	Unknown []string
}

// Plan joins what only this hkctl knows, its programs, charts and new settings, to what only the controller does.
func (u Update) Plan() (*hkctlv1.Plan, error) {
	own, err := u.fromSpecs()
	if err != nil {
		return nil, err
	}
	joined := proto.CloneOf(u.Theirs)
	own = slices.DeleteFunc(own, func(c *hkctlv1.Change) bool {
		isNew := slices.ContainsFunc(strings.Split(c.GetName(), "."), func(key string) bool { return slices.Contains(u.Unknown, key) })
		return c.GetKind() != kindAddon && c.GetKind() != kindK3s && c.GetKind() != kindDefault && (c.GetKind() != kindSetting || !isNew)
	})
	for _, c := range own {
		if c.GetKind() == kindSetting {
			joined.Findings = append(joined.Findings, finding.PlanIncomplete.Newf("controller %s does not know %s, so the plan lacks what that does to servers", u.From, c.GetName()))
		}
	}
	// Only the controller can tell that a secret changes.
	for _, theirs := range joined.GetChanges() {
		if i := slices.IndexFunc(own, func(c *hkctlv1.Change) bool { return Same(c, theirs) }); i >= 0 {
			own[i].Detail = withSecretNote(own[i].GetDetail(), strings.HasSuffix(theirs.GetDetail(), SecretNote))
		}
	}
	joined.Changes = slices.Concat(Programs(u.From, u.To), slices.DeleteFunc(joined.Changes, func(theirs *hkctlv1.Change) bool {
		return slices.ContainsFunc(own, func(c *hkctlv1.Change) bool { return Same(c, theirs) })
	}), own)
	return joined, nil
}

// Same reports whether two plans' changes do the same to the same thing, however they word it.
func Same(a, b *hkctlv1.Change) bool {
	return a.GetKind() == b.GetKind() && a.GetName() == b.GetName() && a.GetDisruption() == b.GetDisruption() && a.GetDestructive() == b.GetDestructive()
}

// fromSpecs returns the changes that need no record.
func (u Update) fromSpecs() ([]*hkctlv1.Change, error) {
	wanted, err := spec.Unmarshal(u.Wanted.GetSpec())
	if err != nil {
		return nil, err
	}
	view, err := record.NewView(&hkctlv1.Record{Format: record.Format, ClusterId: u.ClusterID, Revisions: []*hkctlv1.Revision{u.Current}}, nil)
	if err != nil {
		return nil, err
	}
	p := &planner{Input: Input{Record: view.Record, Wanted: u.Wanted, Inherited: &u.Inherited}, view: view, old: view.Spec, wanted: wanted.Redacted()}
	p.Viewer, p.old, p.wanted = true, ForViewer(p.old), ForViewer(p.wanted) // The running secrets are not known here.
	p.shownOld = p.old
	p.settings()
	p.osUpdates()
	p.k3s()
	p.addons()
	return p.changes, nil
}
