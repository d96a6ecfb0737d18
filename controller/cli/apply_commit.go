package cli

import (
	"context"
	"crypto/rand"
	"time"

	"github.com/hkctl/hkctl/controller/internal/model/finding"
	hkctlv1 "github.com/hkctl/hkctl/proto/hkctl/v1"
)

func (r *applying) uploadPrograms(ctx context.Context) error {
	programs, err := r.programs()
	if err != nil {
		return err
	}
	return r.supplyPrograms(ctx, r.session, r.progress, r.revision, r.base, programs)
}

// commit gives the revision to the controller that planned it.
func (r *applying) commit(ctx context.Context) (attempt uint64, err error) {
	// An earlier apply may have left an update under way.
	if err := r.awaitControllers(ctx); err != nil {
		return 0, err
	}
	if err := r.uploadPrograms(ctx); err != nil {
		return 0, r.overtaken(err)
	}
	r.progress.Await("handing the change to the controller")
	sent := time.Now()
	id := rand.Text() // With it, repeating the request is safe.
	hand := func(func()) error {
		reply, err := r.session.Apply(ctx, &hkctlv1.ApplyRequest{
			Id: id, Revision: r.revision, BaseRevision: r.base, AllowDelete: r.allowDelete, Approved: r.plan, Endpoints: r.endpoints(),
		})
		attempt = reply.GetAttempt()
		return err
	}
	// A controller that was just given its program begins a trial.
	for {
		if err = reconnectWithProgress(r.progress).Run(ctx, hand); !finding.In(err).Has(finding.UpdateUnfinished) {
			break
		}
		if err := r.awaitControllers(ctx); err != nil {
			return 0, err
		}
	}
	if err != nil {
		return 0, r.overtaken(err)
	}
	// It comes after the commit, which only one apply can win. If it is cut short, the next plan shows it again.
	return attempt, r.resize(ctx, sent)
}
