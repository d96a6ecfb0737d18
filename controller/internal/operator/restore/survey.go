// Package restore is hkctl's part of a restore onto new servers, up to its first write: what is left of
// the cluster at Hetzner, the record that the new control plane gets, and the plan.
package restore

import (
	"context"
	"slices"

	"github.com/hkctl/hkctl/controller/internal/adapter/hetznerapi"
	"github.com/hkctl/hkctl/controller/internal/adapter/provision"
	"github.com/hkctl/hkctl/controller/internal/model/finding"
	"github.com/hkctl/hkctl/controller/internal/model/hetznerdata"
	"github.com/hkctl/hkctl/controller/internal/model/record"
	hkctlv1 "github.com/hkctl/hkctl/proto/hkctl/v1"
)

// Survey is what a project has of a cluster whose control planes are gone.
type Survey struct {
	// Moved is set if neither a node nor the network and the firewall of the backup's time are there.
	Moved bool
	// Servers leave out those that an earlier run of the restore made.
	Servers  []*hetznerdata.Server
	Holdings hetznerdata.Holdings
	// Drift is where Hetzner differs from the backup's cluster file.
	Drift  []*hkctlv1.Change
	Prices *hetznerdata.Prices
}

// TakeSurvey only reads. It fails if a control plane exists, other than the successor that an earlier run made.
func TakeSurvey(ctx context.Context, client *hetznerapi.Client, view *record.View, successor string) (s Survey, err error) {
	id := view.GetClusterId()
	holder, err := provision.Find(ctx, client, view.GetName())
	if err != nil {
		return s, err
	}
	if holder != "" && holder != id {
		f := finding.ClusterExists.Newf("the project has another cluster named %q (ID %s), and the backup is of the one with ID %s", view.GetName(), holder, id)
		f.Fix = "Restore beside it with --as NEW-NAME, or destroy it first."
		return s, finding.List{f}.Err()
	}
	if s.Servers, err = provision.ListServers(ctx, client, view.Spec, id); err != nil {
		return s, err
	}
	unclaimed, err := provision.Unclaimed(ctx, client, id, s.Servers, successor)
	if err != nil {
		return s, err
	}
	s.Servers = slices.DeleteFunc(s.Servers, func(server *hetznerdata.Server) bool {
		return server.Name == successor || unclaimed(server) || server.Status == hetznerdata.StatusDeleting
	})
	if err := confirmLoss(ctx, client, view, s.Servers); err != nil {
		return s, err
	}
	// In another project, what the backup's slots own is as good as deleted.
	if s.Holdings, err = provision.SlotHoldings(ctx, client, view.Record); err != nil && !finding.In(err).Has(finding.WrongProject) {
		return s, err
	}
	if s.Prices, err = client.Prices(ctx); err != nil {
		return s, err
	}
	err = provision.CheckProject(ctx, client, id, view.GetInfrastructure())
	if err != nil && !finding.In(err).Has(finding.WrongProject) {
		return s, err
	}
	hasWorkers := slices.ContainsFunc(s.Servers, func(server *hetznerdata.Server) bool {
		return server.Labels[hetznerdata.LabelRole] != hetznerdata.RoleNAT
	})
	if s.Moved = err != nil && !hasWorkers; s.Moved || holder == "" {
		return s, nil
	}
	s.Drift, err = provision.Drift(ctx, client, view.Spec, id, view.Record, s.Servers)
	return s, err
}

// confirmLoss also goes by the servers' IDs, since absence from a listing proves nothing.
func confirmLoss(ctx context.Context, client *hetznerapi.Client, view *record.View, listed []*hetznerdata.Server) error {
	remaining := slices.DeleteFunc(slices.Clone(listed), func(s *hetznerdata.Server) bool {
		return s.Labels[hetznerdata.LabelRole] != hetznerdata.RoleControlPlane
	})
	for _, n := range view.ControlPlanes() {
		server, err := client.Server(ctx, n.GetServer().GetId())
		if err != nil {
			return err
		} else if server != nil {
			remaining = append(remaining, server)
		}
	}
	if len(remaining) == 0 {
		return nil
	}
	f := finding.RecoveryRefused.Newf("the server of %s still exists, so it may hold etcd", remaining[0].Name)
	f.Fix = "Restore in place with an admin's credential, or beside it with --as NEW-NAME. Or delete the control planes at Hetzner, and restore again."
	return finding.List{f}.Err()
}
