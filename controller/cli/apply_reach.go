package cli

import (
	"context"
	"slices"
	"strings"
	"time"

	"golang.org/x/sync/errgroup"

	"github.com/hkctl/hkctl/controller/internal/adapter/hetznerapi"
	"github.com/hkctl/hkctl/controller/internal/adapter/provision"
	"github.com/hkctl/hkctl/controller/internal/base/sleep"
	"github.com/hkctl/hkctl/controller/internal/model/finding"
	"github.com/hkctl/hkctl/controller/internal/model/hetznerdata"
	"github.com/hkctl/hkctl/controller/internal/operator/client"
	hkctlv1 "github.com/hkctl/hkctl/proto/hkctl/v1"
)

const (
	// restartLimit outlasts a controller's restart.
	restartLimit = 5 * time.Second
	// firewallLimit outlasts the time for which Hetzner's firewall lags behind its rules, and a new load balancer's first health checks.
	firewallLimit = 45 * time.Second
	// leaseLapse outlasts the time for which a controller believes itself active after etcd has lost its quorum.
	leaseLapse = 12 * time.Second
)

// reachController connects. It mends what only hkctl can, since it keeps every controller from answering or from being active.
func (r *applying) reachController(ctx context.Context) error {
	var info *hkctlv1.InfoResponse
	connect := func(limit time.Duration) error {
		defer r.waitFor("looking for a controller")()
		return client.Reconnect{Limit: limit}.Run(ctx, func(func()) (err error) {
			info, err = r.session.Connect(ctx)
			return err
		})
	}
	start := time.Now()
	err := connect(0)
	if left := restartLimit - time.Since(start); client.Lost(err) && left > 0 {
		err = connect(left)
	}
	// Only its Lease can tell whether those that are off are etcd's members: after a recovery they are not.
	if err == nil && info.GetActive() && max(len(info.GetControllerAddresses()), r.cluster.ControlPlaneCount()) > 1 && r.halfAreOff(ctx) {
		done := r.waitFor("checking that the controller stays active with control planes off")
		err = sleep.OrFail(ctx, leaseLapse)
		if done(); err != nil {
			return err
		}
		r.session.Close()
		err = connect(restartLimit)
	}
	if err == nil && info.GetActive() || err != nil && !client.Lost(err) {
		return r.session.explain(ctx, err)
	}
	if started, startErr := r.startControlPlanes(ctx); startErr != nil {
		return startErr
	} else if started {
		err = r.awaitActive(ctx)
	}
	for _, mend := range []func(context.Context) (bool, error){r.mendForwarding, r.mendBalancer, r.mendFirewall} {
		if !client.Lost(err) {
			break
		}
		if mended, mendErr := mend(ctx); mendErr != nil {
			return mendErr
		} else if mended {
			err = connect(firewallLimit)
		}
	}
	return r.session.explain(ctx, err)
}

// controlPlanesOff returns those that are off, and how many there are in all.
func (r *applying) controlPlanesOff(ctx context.Context) (off []*hetznerapi.Server, all int) {
	servers, _ := provision.ListServers(ctx, r.session.hetzner, r.cluster, r.saved.ID) // The caller explains what Hetzner says.
	servers = slices.DeleteFunc(servers, func(s *hetznerapi.Server) bool {
		return s.Labels[hetznerdata.LabelRole] != hetznerdata.RoleControlPlane
	})
	all = len(servers)
	return slices.DeleteFunc(servers, func(s *hetznerapi.Server) bool { return s.Status != hetznerdata.StatusOff }), all
}

func (r *applying) halfAreOff(ctx context.Context) bool {
	off, all := r.controlPlanesOff(ctx)
	return len(off) > 0 && 2*len(off) >= all
}

// startControlPlanes powers on those that are off. With an active controller, the plan does that.
func (r *applying) startControlPlanes(ctx context.Context) (started bool, err error) {
	servers, _ := r.controlPlanesOff(ctx)
	var names []string
	for _, server := range servers {
		names = append(names, server.Name)
	}
	off := strings.Join(slices.Sorted(slices.Values(names)), ", ")
	if len(servers) == 0 {
		return false, nil
	}
	if err := r.confirm(ctx, r.yes, "No controller is active. Power on "+off+"?"); err != nil {
		return false, err
	}
	r.log.Linef("No controller is active, so the control planes that are off are powered on: %s.", off)
	defer r.waitFor("powering on " + off)()
	var starts errgroup.Group
	for _, server := range servers {
		starts.Go(func() error { return provision.PowerOn(ctx, r.session.hetzner, server.GetId()) })
	}
	return true, refuseBadToken(starts.Wait())
}

// awaitActive waits for control planes to boot, and for one controller to take over.
func (r *applying) awaitActive(ctx context.Context) error {
	defer r.waitFor("waiting for the control planes to start, and a controller to take over")()
	for deadline := time.Now().Add(r.bootTimeout); ; {
		r.session.Close()
		info, err := r.session.Connect(ctx)
		switch late := time.Now().After(deadline); {
		case info.GetActive(), err != nil && (late || !client.Lost(err)):
			return err
		case late:
			now, _ := r.session.CurrentStatus(ctx) // Only the cause is lost with it.
			found := slices.DeleteFunc(finding.List(now.GetFindings()), finding.NoActiveController.Is)
			return append(found, finding.NoActiveController.Newf("no controller is active %s after the control planes were powered on", r.bootTimeout)).Err()
		}
		if err := sleep.OrFail(ctx, time.Second); err != nil {
			return err
		}
	}
}

// mendForwarding undoes an edit of the API's load balancer that has cut hkctl off.
func (r *applying) mendForwarding(ctx context.Context) (mended bool, err error) {
	if !r.cluster.API.LoadBalancer.Enabled || client.BalancerFault(ctx, r.session.hetzner, r.saved) == "" {
		return false, nil
	}
	return provision.MendAPIForwarding(ctx, r.session.hetzner, r.cluster, r.saved.ID, func(changes string) error {
		if err := r.confirm(ctx, r.yes, "The API's load balancer does not lead to the controllers. Mend it ("+changes+")?"); err != nil {
			return err
		}
		r.log.Linef("The API's load balancer does not lead to the controllers, so it is mended: %s.", changes)
		return nil
	})
}

// mendBalancer makes the API's load balancer again, if it was the only way to the controllers.
func (r *applying) mendBalancer(ctx context.Context) (mended bool, err error) {
	if !r.cluster.API.LoadBalancer.Enabled || !client.LostItsBalancer(ctx, r.session.hetzner, r.saved) {
		return false, nil
	}
	if err := r.confirm(ctx, r.yes, "The API's load balancer, the only way to the controllers, no longer exists. Make a new one?"); err != nil {
		return false, err
	}
	r.log.Linef("The API's load balancer, the only way to the controllers, no longer exists, so a new one is made.")
	defer r.waitFor("making the API's load balancer")()
	return true, provision.MendAPIBalancer(ctx, r.session.hetzner, r.cluster, r.saved.ID)
}

func (r *applying) mendFirewall(ctx context.Context) (mended bool, err error) {
	if r.confirm(ctx, r.yes, "No controller answers. Make sure that the firewall admits firewall.controller_sources?") != nil {
		return false, nil //nolint:nilerr // After a no, the caller says that no controller answers.
	}
	change, err := provision.MendFirewall(ctx, r.session.hetzner, r.cluster, r.saved.ID)
	if err == nil && change != "" {
		r.log.Linef("No controller answered, so the firewall was mended: %s.", change)
	}
	return change != "", err
}
