package pools

import (
	"context"

	"github.com/hkctl/hkctl/controller/internal/adapter/provision"
	"github.com/hkctl/hkctl/controller/internal/model/hetznerdata"
	"github.com/hkctl/hkctl/controller/internal/model/loss"
	"github.com/hkctl/hkctl/controller/internal/model/node"
	"github.com/hkctl/hkctl/controller/internal/model/record"
	"github.com/hkctl/hkctl/controller/internal/model/slots"
	hkctlv1 "github.com/hkctl/hkctl/proto/hkctl/v1"
)

// releasePrimaryIPs deletes the unused ones whose loss is approved, and returns the rest.
func (f Workflow) releasePrimaryIPs(ctx context.Context, view *record.View, held hetznerdata.Holdings, unused []hetznerdata.PrimaryIP) (left []hetznerdata.PrimaryIP, err error) {
	deleted, approval := held.DeletedPrimaryIPs, loss.ApprovedIn(view.Record)
	inUse := slots.UseOf(view.Record, view.Spec).PrimaryIPs
	for _, ip := range held.PrimaryIPs {
		if ip.AssigneeID == 0 || inUse[ip.ID] || view.NodeWithID(node.IDOfServer(ip.AssigneeID)) != nil {
			continue
		}
		if err := provision.CheckNotDetaching(ctx, f.Hetzner(), ip); err != nil {
			return nil, err
		}
	}
	for _, ip := range unused {
		if deleted[ip.ID], err = provision.DeletePrimaryIP(ctx, f.Hetzner(), ip, view.GetClusterId(), approval); err != nil {
			return nil, err
		}
		if deleted[ip.ID] {
			f.Events.Infof("primary-ip-deleted", "", "released the public address %s (%d)", ip.Address, ip.ID)
		} else {
			left = append(left, ip)
		}
	}
	return left, f.Store.Update(ctx, func(r *hkctlv1.Record) error { node.ForgetPrimaryIPs(r, deleted); return nil })
}
