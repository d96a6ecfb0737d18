package bootstrap

import (
	"context"
	"slices"
	"time"

	"github.com/hkctl/hkctl/controller/internal/adapter/hetznerapi"
	"github.com/hkctl/hkctl/controller/internal/adapter/pki"
	"github.com/hkctl/hkctl/controller/internal/adapter/provision"
	"github.com/hkctl/hkctl/controller/internal/base/sleep"
	"github.com/hkctl/hkctl/controller/internal/model/hetznerdata"
	"github.com/hkctl/hkctl/controller/internal/model/loss"
	"github.com/hkctl/hkctl/controller/internal/model/record"
	"github.com/hkctl/hkctl/controller/internal/model/spec"
	"github.com/hkctl/hkctl/controller/internal/operator/home"
)

// deletionLimit is how long control planes that are being deleted are waited for.
const deletionLimit = 2 * time.Minute

// AllLost reports whether Hetzner lists no control plane of a cluster, but for those that a restore has made and not yet claimed.
func AllLost(ctx context.Context, hetzner *hetznerapi.Client, saved *home.Cluster) (bool, error) {
	successor := ""
	if saved.Successor != nil {
		successor = saved.Successor.Server
	}
	for deadline := time.Now().Add(deletionLimit); ; {
		servers, err := hetzner.Servers(ctx, hetznerdata.Selector(saved.ID)+","+hetznerdata.LabelRole+"="+hetznerdata.RoleControlPlane)
		if err != nil {
			return false, err
		}
		unclaimed, err := provision.Unclaimed(ctx, hetzner, saved.ID, servers, successor)
		servers = slices.DeleteFunc(servers, func(s *hetznerapi.Server) bool { return s.Name == successor || unclaimed(s) })
		staying := slices.ContainsFunc(servers, func(s *hetznerapi.Server) bool { return s.Status != hetznerdata.StatusDeleting })
		if err != nil || len(servers) == 0 || staying || time.Now().After(deadline) {
			return err == nil && len(servers) == 0, err
		}
		if err := sleep.OrFail(ctx, 2*time.Second); err != nil {
			return false, err
		}
	}
}

// NewSuccessor returns what the server that stands in for the lost control planes is made with. Save it before Rebuild.
func NewSuccessor(view *record.View, earlier *home.Successor) (*home.Successor, error) {
	pool := firstPool(view.Spec)
	if earlier != nil {
		if number, ok := spec.ServerNumber(view.GetName(), pool.Name, earlier.Server); ok && number > int(view.GetLastIndex()[pool.Name]) {
			return earlier, nil
		}
	}
	claim, err := pki.NewClaimPair()
	// Two restores from one record choose the same name, so Hetzner lets only one have a server.
	name := spec.ServerName(view.GetName(), pool.Name, int(view.GetLastIndex()[pool.Name])+1)
	return &home.Successor{Server: name, Claim: home.PairOf(claim), Token: pki.NewToken(), NATToken: pki.NewToken()}, err
}

// Rebuild creates Saved.Successor and hands it a backup's record, whose current revision must be the Job's. It
// returns the controller's address, and whether the server has an address that the surviving nodes know.
func (j Job) Rebuild(ctx context.Context, view *record.View) (address string, known bool, err error) {
	successor, saved := j.Saved.Successor, *j.Saved
	saved.Setup = &home.Setup{Claim: successor.Claim, FirstToken: successor.Token, NATToken: successor.NATToken}
	j.Saved = &saved
	r, err := j.newRun(ctx, successor.Server)
	if err != nil {
		return "", false, err
	}
	defer r.stop()
	r.restored = record.Packed(view.Record)
	pool := firstPool(j.Cluster)
	if err := j.Lock(ctx); err != nil {
		return "", false, err
	}
	var public []string
	if view.GetRecovery().GetMoved() {
		r.infrastructure, err = provision.Ensure(ctx, j.Hetzner, j.Cluster, saved.ID, loss.Approval{})
	} else {
		r.infrastructure, err = provision.EnsureMissing(ctx, j.Hetzner, j.Cluster, saved.ID)
		for _, lost := range view.ControlPlanes() {
			public = append(public, lost.GetServer().GetPublicIpv4(), lost.GetServer().GetPublicIpv6())
			if private := lost.GetServer().GetPrivateIp(); private != "" {
				r.privateIPs = append(r.privateIPs, private)
			}
		}
	}
	if err != nil {
		return "", false, err
	}
	if len(r.survivors) == 0 { // Then nobody knows the old addresses.
		r.chosen, r.privateIPs = chosenAddress(j.Cluster), nil
	}
	if r.primaryIPs, err = provision.FreePrimaryIPs(ctx, j.Hetzner, public); err != nil {
		return "", false, err
	}
	server, err := r.firstServer(ctx, successor.Server, pool)
	if err != nil {
		return "", false, err
	}
	known = slices.Contains(r.privateIPs, server.GetPrivateIp()) || server.GetPublicIpv4() != "" && slices.Contains(public, server.GetPublicIpv4())
	address, err = r.start(ctx, pool, server)
	return address, known, err
}

// natSurvives reports whether a restore finds a NAT server that it has not made itself.
func (r *run) natSurvives() bool {
	pool, _ := hetznerdata.Pool(r.Cluster, spec.NATPool)
	return slices.ContainsFunc(r.survivors, func(s *hetznerapi.Server) bool {
		return s.Labels[hetznerdata.LabelRole] == hetznerdata.RoleNAT && s.Name != r.serverName(pool)
	})
}
