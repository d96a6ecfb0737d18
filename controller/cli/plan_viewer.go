package cli

import (
	"context"
	"slices"

	"github.com/hkctl/hkctl/controller/internal/model/finding"
	hkctlv1 "github.com/hkctl/hkctl/proto/hkctl/v1"
)

// openAsViewer goes on with a proposal that lacks only secrets or a token, if the credential is a viewer's.
// Otherwise it returns the refusal that it is given.
func (a *app) openAsViewer(ctx context.Context, p *proposal, refusal error) error {
	rest := slices.DeleteFunc(slices.Clone(p.warnings), func(f *hkctlv1.Finding) bool {
		// A token's file that was named and cannot be read is a mistake.
		return finding.FileSecret.Is(f) || finding.TokenMissing.Is(f) && a.getenv("HCLOUD_TOKEN_FILE") == ""
	})
	if rest.HasError() {
		return refusal
	}
	saved, err := a.pickCluster(ctx, p.project)
	if finding.In(err).Has(finding.CredentialMalformed) {
		return err
	} else if err != nil || saved.Setup != nil {
		return refusal
	}
	if p.session, err = a.sessionOf(saved, p.project); err != nil {
		return err
	}
	info, err := p.session.Connect(ctx)
	if err != nil {
		return p.session.explain(ctx, err)
	}
	if info.GetAccess() != hkctlv1.Access_ACCESS_VIEWER {
		return refusal
	}
	if p.project == nil {
		rest = append(rest, finding.HetznerNotChecked.Newf("with no Hetzner token, the file was not checked against Hetzner"))
	}
	p.saved, p.warnings, p.unlessViewer = saved, rest, refusal
	return nil
}
