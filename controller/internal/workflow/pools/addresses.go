package pools

import (
	"context"
	"fmt"

	"github.com/hkctl/hkctl/controller/internal/adapter/cloudservers"
	"github.com/hkctl/hkctl/controller/internal/adapter/clusterstate"
	"github.com/hkctl/hkctl/controller/internal/adapter/provision"
	"github.com/hkctl/hkctl/controller/internal/model/hetznerdata"
	"github.com/hkctl/hkctl/controller/internal/model/loss"
	"github.com/hkctl/hkctl/controller/internal/model/node"
	"github.com/hkctl/hkctl/controller/internal/model/record"
	"github.com/hkctl/hkctl/controller/internal/model/slots"
	hkctlv1 "github.com/hkctl/hkctl/proto/hkctl/v1"
)

// tendAddresses does what is due about the public addresses that a node's slot keeps, and reports whether that is done.
func (r *reconciler) tendAddresses(w clusterstate.World, n *hkctlv1.NodeRecord) bool {
	run := func(job, what string, work func(context.Context, *hkctlv1.NodeRecord) error) {
		r.jobs.Once(job, fmt.Sprint(what, w.GetAttempt()), func(ctx context.Context) error { return work(ctx, n) })
	}
	server, slot := n.GetServer(), node.SlotOf(w.Record, n)
	differs := func(address string, kept *hkctlv1.SlotAddress) bool {
		return address != "" && address != kept.GetAddress()
	}
	switch {
	case !node.HasMachine(n) || node.IsLeaving(n):
		return true
	case node.IsParked(n) && !node.IsSecured(n):
		if listed := r.Cloud.Listed(n); listed != nil && !listed.Busy && (listed.Status == hetznerdata.StatusOff || listed.Status == hetznerdata.StatusRunning) {
			run(serverJob(n), "secure", r.Cloud.Secure)
		}
	case node.IsParked(n):
		if w.Predecessor(n) == nil {
			run(serverJob(n), "unpark", r.Cloud.Unpark)
		}
	case cloudservers.PassesOnAddresses(w.View, n) && (differs(server.GetPublicIpv4(), slot.GetPrimaryIpv4()) || differs(server.GetPublicIpv6(), slot.GetPrimaryIpv6())):
		run(addressJobPrefix+n.GetName(), fmt.Sprint(n.GetSlot(), server.GetPublicIpv4(), server.GetPublicIpv6()), r.Cloud.KeepAddresses)
	default:
		return true
	}
	return false
}

const addressJobPrefix = "addresses/"

// releasePrimaryIPs deletes the unused ones whose loss is approved, and returns the rest.
func (f Workflow) releasePrimaryIPs(ctx context.Context, view *record.View, held hetznerdata.Holdings, unused []hetznerdata.PrimaryIP) (left []hetznerdata.PrimaryIP, err error) {
	deleted, approval := held.DeletedPrimaryIPs, loss.ApprovedIn(view.Record)
	inUse := slots.UseOf(view.Record, view.Spec).PrimaryIPs
	for _, ip := range held.PrimaryIPs {
		if ip.AssigneeID == 0 || inUse[ip.ID] || view.NodeWithID(node.IDOfServer(ip.AssigneeID)) != nil {
			continue
		}
		if err := provision.CheckNotDetaching(ctx, f.Cloud.Client(), ip); err != nil {
			return nil, err
		}
	}
	for _, ip := range unused {
		if deleted[ip.ID], err = provision.DeletePrimaryIP(ctx, f.Cloud.Client(), ip, view.GetClusterId(), approval); err != nil {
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
