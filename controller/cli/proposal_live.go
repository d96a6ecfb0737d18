package cli

import (
	"cmp"
	"context"
	"os"
	"regexp"
	"slices"
	"strings"

	"google.golang.org/grpc/status"
	"google.golang.org/protobuf/proto"

	"github.com/hkctl/hkctl/controller/internal/model/finding"
	"github.com/hkctl/hkctl/controller/internal/model/hetznerdata"
	"github.com/hkctl/hkctl/controller/internal/model/plan"
	"github.com/hkctl/hkctl/controller/internal/model/spec"
	hkctlv1 "github.com/hkctl/hkctl/proto/hkctl/v1"
	"github.com/hkctl/hkctl/proto/layout"
)

// planLive has the controller make the plan, and adds the update of its programs if this hkctl's are newer.
func (a *app) planLive(ctx context.Context, p *proposal, current *hkctlv1.Revision) error {
	info, err := p.session.Info(ctx, &hkctlv1.InfoRequest{})
	if err != nil {
		return p.session.explain(ctx, err)
	}
	running, offered := info.GetVersion(), cmp.Or(info.GetProgramsVersion(), info.GetVersion())
	if p.updates = running != a.version() || offered != a.version(); p.updates {
		if err := a.checkProgramsForUpdate(p, running); err != nil {
			return err
		}
	}
	reply, unknown, err := planWithKnownSettings(ctx, p.session, p.revision)
	if err != nil {
		return p.session.explain(ctx, err)
	}
	p.plan, p.base, p.forViewer = reply.GetPlan(), reply.GetBaseRevision(), reply.GetForViewer()
	switch {
	case p.unlessViewer != nil && !p.forViewer: // An older controller takes each missing secret for a change.
		return p.unlessViewer
	case len(unknown) > 0 && (!p.updates || running == a.version()):
		f := finding.UpdateUnfinished.Newf("controller %s does not know the setting %s, and this hkctl (%s) cannot update it", running, strings.Join(unknown, ", "), a.version())
		f.Fix = "Use an hkctl that has its libexec folder, and a newer version than the controller."
		return refuse(finding.List{f}.Err())
	case !p.updates:
		return nil
	}
	now, err := p.session.CurrentStatus(ctx)
	if err != nil {
		return p.session.explain(ctx, err)
	}
	p.plan.Changes = append(p.plan.Changes, plan.Outdated(now.GetInvitations(), p.plan.GetChanges())...)
	if running == a.version() {
		p.plan.Changes = append(plan.TakeBack(offered, running), p.plan.GetChanges()...)
		return nil
	}
	p.plan, err = plan.Update{
		From: running, To: a.version(), ClusterID: now.GetClusterId(), Current: current, Wanted: p.revision,
		Inherited: plan.Inherited{Addons: now.GetAddons()}, Theirs: p.plan, Unknown: unknown,
	}.Plan()
	return err
}

// checkProgramsForUpdate refuses an update that would leave some nodes behind. An hkctl with no programs at all makes none.
func (a *app) checkProgramsForUpdate(p *proposal, running string) error {
	if p.updates = a.libexec().HasPrograms(); !p.updates {
		return p.add(finding.List{finding.UpdateSkipped.Newf("the cluster stays on hkctl %s, since %s has no programs", running, a.libexec())})
	}
	for _, image := range p.revision.GetImages() {
		for _, name := range []string{layout.AgentProgram, layout.ControllerProgram} {
			if _, err := os.Stat(a.libexec().Path(name, image.GetArch())); err != nil {
				return p.add(finding.List{finding.ProgramsMissing.Newf("the update needs %s for %s servers: %v", name, hetznerdata.ArchName(image.GetArch()), err)})
			}
		}
	}
	return nil
}

// unknownSetting is how a controller of any version refuses a setting that is newer than itself.
var unknownSetting = regexp.MustCompile(`unknown field "([a-z0-9_]+)"$`)

// planWithKnownSettings leaves out each setting that the controller cannot read, and returns their keys.
// Only the controller can tell what a change does to servers, and what it must refuse.
func planWithKnownSettings(ctx context.Context, s *session, wanted *hkctlv1.Revision) (reply *hkctlv1.PlanResponse, unknown []string, err error) {
	for wanted = proto.CloneOf(wanted); ; {
		reply, err = s.Plan(ctx, &hkctlv1.PlanRequest{Revision: wanted})
		match := unknownSetting.FindStringSubmatch(status.Convert(err).Message())
		if match == nil || slices.Contains(unknown, match[1]) {
			return reply, unknown, err
		}
		unknown = append(unknown, match[1])
		if wanted.Spec, err = spec.WithoutKey(wanted.GetSpec(), match[1]); err != nil {
			return nil, nil, err
		}
	}
}
