package cli

import (
	"cmp"
	"context"
	"os"

	"github.com/hkctl/hkctl/controller/internal/model/finding"
	"github.com/hkctl/hkctl/controller/internal/model/hetznerdata"
	"github.com/hkctl/hkctl/controller/internal/operator/libexec"
	"github.com/hkctl/hkctl/controller/internal/operator/progress"
	hkctlv1 "github.com/hkctl/hkctl/proto/hkctl/v1"
	"github.com/hkctl/hkctl/proto/layout"
	"github.com/hkctl/hkctl/proto/version"
)

// supplyPrograms gives the controller the node programs that it needs. A cluster made from snapshots may need none.
// Unless base is 0, it has no effect once that revision has been replaced.
func (a *app) supplyPrograms(ctx context.Context, s *session, tracker *progress.Tracker, revision *hkctlv1.Revision, base uint64, programs []*hkctlv1.Program) error {
	if len(programs) == 0 {
		return nil
	}
	offer := &hkctlv1.OfferProgramsRequest{Programs: &hkctlv1.Programs{Version: a.version(), Programs: programs}, Revision: revision, BaseRevision: base}
	return reconnectWithProgress(tracker).Run(ctx, func(func()) error {
		return s.Supply(ctx, a.libexec(), offer, func(program *hkctlv1.Program) {
			tracker.Step("uploading %s for %s", program.GetName(), hetznerdata.ArchName(program.GetArch()))
		})
	})
}

// missingPrograms checks that hkctl has what the revision's stock images lack.
func (a *app) missingPrograms(revision *hkctlv1.Revision) finding.List {
	for _, image := range revision.GetImages() {
		for _, name := range []string{layout.AgentProgram, layout.ControllerProgram} {
			if _, err := os.Stat(a.libexec().Path(name, image.GetArch())); image.GetStock() && err != nil {
				return finding.List{finding.ProgramsMissing.Newf("%s has no agent, and hkctl has none to give it: %v", image.GetName(), err)}
			}
		}
	}
	return nil
}

func (a *app) version() string { return cmp.Or(a.env.Version, version.Current()) }

func (a *app) libexec() libexec.Dir {
	return libexec.Locate(a.getenv("HKCTL_LIBEXEC"), a.env.Executable)
}
