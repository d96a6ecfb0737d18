package bootstrap

import (
	"cmp"
	"context"
	"slices"
	"time"

	"github.com/hkctl/hkctl/controller/internal/adapter/hetznerapi"
	"github.com/hkctl/hkctl/controller/internal/adapter/pki"
	"github.com/hkctl/hkctl/controller/internal/adapter/provision"
	"github.com/hkctl/hkctl/controller/internal/base/sleep"
	"github.com/hkctl/hkctl/controller/internal/model/finding"
	"github.com/hkctl/hkctl/controller/internal/model/hetznerdata"
	"github.com/hkctl/hkctl/controller/internal/model/loss"
	"github.com/hkctl/hkctl/controller/internal/model/node"
	"github.com/hkctl/hkctl/controller/internal/model/record"
	"github.com/hkctl/hkctl/controller/internal/model/spec"
	"github.com/hkctl/hkctl/controller/internal/operator/client"
	"github.com/hkctl/hkctl/controller/internal/operator/home"
	hkctlv1 "github.com/hkctl/hkctl/proto/hkctl/v1"
	"github.com/hkctl/hkctl/proto/layout"
)

// deletionLimit is how long control planes that are being deleted are waited for.
const deletionLimit = 2 * time.Minute

// AllLost reports whether Hetzner lists no control plane of a cluster, but for one that a restore has made and not yet claimed.
func AllLost(ctx context.Context, hetzner *hetznerapi.Client, saved *home.Cluster) (bool, error) {
	for deadline := time.Now().Add(deletionLimit); ; {
		servers, err := hetzner.Servers(ctx, hetznerdata.Selector(saved.ID)+","+hetznerdata.LabelRole+"="+hetznerdata.RoleControlPlane)
		servers = slices.DeleteFunc(servers, func(s *hetznerapi.Server) bool { return saved.Successor != nil && s.Name == saved.Successor.Server })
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
	return &home.Successor{Server: name, Claim: home.PairOf(claim), Token: pki.NewToken()}, err
}

// Rebuild creates Saved.Successor and hands it a backup's record, whose current revision must be the Job's. It
// returns the controller's address, and whether the server has an address that the surviving nodes know.
func (j Job) Rebuild(ctx context.Context, view *record.View) (address string, known bool, err error) {
	successor, saved := j.Saved.Successor, *j.Saved
	saved.Setup = &home.Setup{Claim: successor.Claim, FirstToken: successor.Token}
	j.Saved = &saved
	r := &run{Job: j, creator: provision.NewCreator(j.Hetzner, saved.ID), restored: record.Packed(view.Record)}
	pool := firstPool(j.Cluster)
	j.Progress.Step("checking that every control plane is gone")
	if r.existing, err = j.Hetzner.Servers(ctx, hetznerdata.Selector(saved.ID)); err != nil {
		return "", false, err
	}
	if err := r.confirmLoss(ctx, view, pool); err != nil {
		return "", false, err
	}
	if r.infrastructure, err = provision.Ensure(ctx, j.Hetzner, j.Cluster, saved.ID, loss.Approval{}); err != nil {
		return "", false, err
	}
	var public []string
	for _, lost := range view.ControlPlanes() {
		public = append(public, lost.GetServer().GetPublicIpv4(), lost.GetServer().GetPublicIpv6())
		if private := lost.GetServer().GetPrivateIp(); private != "" {
			r.privateIPs = append(r.privateIPs, private)
		}
	}
	if r.primaryIPs, err = provision.FreePrimaryIPs(ctx, j.Hetzner, public); err != nil {
		return "", false, err
	}
	server, err := r.serverNamed(ctx, successor.Server, pool, r.firstUserData(pool))
	if err != nil {
		return "", false, err
	}
	host := cmp.Or(client.PublicHost(server.Server), r.infrastructure.GetApiLoadBalancer().GetPublicIpv4(), server.GetPrivateIp())
	nodes := []*hkctlv1.NodeRecord{node.OnServer(server, pool, pki.HashToken(successor.Token))}
	if err := r.handOver(ctx, server, host, pool, nodes); err != nil {
		return "", false, err
	}
	known = slices.Contains(r.privateIPs, server.GetPrivateIp()) || server.GetPublicIpv4() != "" && slices.Contains(public, server.GetPublicIpv4())
	return client.OnPort(layout.ControllerPort, host)[0], known, nil
}

// confirmLoss goes by the servers' IDs, since absence from a listing proves nothing.
func (r *run) confirmLoss(ctx context.Context, view *record.View, pool spec.Pool) error {
	for _, node := range view.ControlPlanes() {
		gone, err := provision.Gone(ctx, r.Hetzner, r.Saved.ID, view.GetInfrastructure(), node.GetServer().GetId())
		if err != nil {
			return err
		}
		if !gone {
			f := finding.RecoveryRefused.Newf("the server of %s still exists, so it may hold etcd", node.GetName())
			f.Fix = "Bring it back, or delete it at Hetzner; then restore again."
			return finding.List{f}.Err()
		}
	}
	hasNAT := slices.ContainsFunc(r.existing, func(s *hetznerapi.Server) bool { return s.Labels[hetznerdata.LabelRole] == hetznerdata.RoleNAT })
	if pool.PrivateOnly() && r.Cluster.Network.NAT != nil && !hasNAT {
		f := finding.RecoveryRefused.Newf("the NAT server is gone too, and a control plane with no public address cannot reach Hetzner without it")
		f.Fix = "hkctl cannot restore onto new servers then. The backup's snapshot and token open with age, for a k3s of your own."
		return finding.List{f}.Err()
	}
	return nil
}
