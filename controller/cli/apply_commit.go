package cli

import (
	"context"
	"crypto/rand"
	"time"

	"github.com/hkctl/hkctl/controller/internal/adapter/provision"
	"github.com/hkctl/hkctl/controller/internal/operator/client"
	hkctlv1 "github.com/hkctl/hkctl/proto/hkctl/v1"
)

const (
	// restartLimit outlasts a controller's restart.
	restartLimit = 5 * time.Second
	// firewallLimit outlasts the time for which Hetzner's firewall lags behind its rules.
	firewallLimit = 45 * time.Second
)

// reachController connects, and mends the firewall if that may be what is in the way.
func (r *applying) reachController(ctx context.Context) error {
	connect := func(limit time.Duration) error {
		defer r.waitFor("looking for a controller")()
		return client.Reconnect{Limit: limit}.Run(ctx, func(func()) error {
			_, err := r.session.Connect(ctx)
			return err
		})
	}
	start := time.Now()
	err := connect(0)
	if left := restartLimit - time.Since(start); client.Lost(err) && left > 0 {
		err = connect(left)
	}
	if client.Lost(err) {
		if started, startErr := r.startSoleControlPlane(ctx); startErr != nil {
			return startErr
		} else if started {
			err = connect(r.bootTimeout)
		}
	}
	if client.Lost(err) && r.confirm(ctx, r.yes, "No controller answers. Make sure that the firewall admits firewall.controller_sources?") == nil {
		mended, mendErr := provision.MendFirewall(ctx, r.session.hetzner, r.cluster, r.saved.ID)
		if mendErr != nil {
			return mendErr
		}
		if mended != "" {
			r.log.Linef("No controller answered, so the firewall was mended: %s.", mended)
			err = connect(firewallLimit)
		}
	}
	return r.session.explain(ctx, err)
}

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
	err = reconnectWithProgress(r.progress).Run(ctx, func(func()) error {
		reply, err := r.session.Apply(ctx, &hkctlv1.ApplyRequest{
			Id: id, Revision: r.revision, BaseRevision: r.base, AllowDelete: r.allowDelete, Approved: r.plan, Endpoints: r.endpoints(),
		})
		attempt = reply.GetAttempt()
		return err
	})
	if err != nil {
		return 0, r.overtaken(err)
	}
	// It comes after the commit, which only one apply can win. If it is cut short, the next plan shows it again.
	return attempt, r.resize(ctx, sent)
}
