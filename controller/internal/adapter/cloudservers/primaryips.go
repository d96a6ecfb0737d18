package cloudservers

import (
	"context"
	"time"

	"github.com/hetznercloud/hcloud-go/v2/hcloud"

	"github.com/hkctl/hkctl/controller/internal/adapter/provision"
	"github.com/hkctl/hkctl/controller/internal/model/hetznerdata"
	"github.com/hkctl/hkctl/controller/internal/model/node"
	"github.com/hkctl/hkctl/controller/internal/model/record"
	"github.com/hkctl/hkctl/controller/internal/model/slots"
	hkctlv1 "github.com/hkctl/hkctl/proto/hkctl/v1"
)

// enrolWithin is how long a server that was parked, perhaps for days, has to enrol once it is started.
const enrolWithin = time.Hour

// inheritance says how a node's new server gets its slot's public addresses: at its creation, or parked until they are free.
func (s *Servers) inheritance(ctx context.Context, view *record.View, name string) (free []*hcloud.PrimaryIP, parked bool, err error) {
	n := view.Node(name)
	pool, _ := hetznerdata.Pool(view.Spec, n.GetPool())
	addresses, waits := slots.PrimaryIPs(node.SlotOf(view.Record, n), pool), view.Predecessor(n) != nil
	switch {
	case node.IsParked(n): // An earlier try may have made it so.
		return nil, true, nil
	case len(addresses) == 0, waits && slots.JoinsFirst(pool, view.Spec):
		return nil, false, nil
	case waits:
		return nil, true, s.Store.UpdateNode(ctx, name, node.Park)
	}
	free, err = provision.Inheritable(ctx, s.Client(), view.GetClusterId(), addresses)
	return free, false, err
}

// Secure confirms that Hetzner made a parked server. One that it lists although its creation failed is given back.
func (s *Servers) Secure(ctx context.Context, n *hkctlv1.NodeRecord) error {
	_, creator := s.connection()
	switch givenBack, err := creator.GiveBackIfFailed(ctx, n); {
	case err != nil:
		return err
	case givenBack:
		return s.noteGivenBack(ctx, n.GetName())
	}
	return s.Store.UpdateNode(ctx, n.GetName(), node.Secure)
}

// Unpark gives a parked server its slot's public addresses, and starts it.
func (s *Servers) Unpark(ctx context.Context, n *hkctlv1.NodeRecord) error {
	view := s.Store.View()
	pool, _ := hetznerdata.Pool(view.Spec, n.GetPool())
	addresses := slots.PrimaryIPs(node.SlotOf(view.Record, n), pool)
	if err := provision.Unpark(ctx, s.Client(), view.Spec, view.Record, pool, n.GetServer().GetId(), addresses); err != nil {
		return err
	}
	// Its agent is known by its address.
	if err := s.Observe(ctx); err != nil {
		return err
	}
	if err := s.Store.UpdateNode(ctx, n.GetName(), func(stored *hkctlv1.NodeRecord) { node.Unpark(stored, time.Now(), enrolWithin) }); err != nil {
		return err
	}
	return s.Start(ctx, n)
}

// passesOnAddresses reports whether the public addresses of a node's server are to be its slot's.
func passesOnAddresses(view *record.View, n *hkctlv1.NodeRecord) bool {
	if !node.HasEnrolled(n) || n.GetRole() == hkctlv1.Role_ROLE_WORKER || view.Holder(node.SlotIDOf(n)).GetName() != n.GetName() {
		return false
	}
	pool, _ := hetznerdata.Pool(view.Spec, n.GetPool())
	slot := node.SlotOf(view.Record, n)
	return !slot.GetGivenUp() && slots.PassesOnFrom(n.GetServer().GetLocation(), slot, pool) && !slots.MustSpread(view.Record, view.Spec, n)
}

// KeepAddresses makes the public addresses of a node's server outlive it, as its slot's.
func (s *Servers) KeepAddresses(ctx context.Context, n *hkctlv1.NodeRecord) error {
	view := s.Store.View()
	ipv4, ipv6, err := provision.KeepPrimaryIPs(ctx, s.Client(), view.Spec, view.GetClusterId(), n.GetPool(), n.GetServer().GetId())
	if err != nil {
		return err
	}
	return s.Store.Update(ctx, func(r *hkctlv1.Record) error {
		if stored := r.GetNodes()[n.GetName()]; stored != nil {
			node.OwnPrimaryIPs(r, node.SlotIDOf(stored), ipv4, ipv6)
		}
		return nil
	})
}

// noteAddresses comes before a server's deletion, since someone may have changed whether its addresses outlive it.
func (s *Servers) noteAddresses(ctx context.Context, n *hkctlv1.NodeRecord) error {
	view := s.Store.View()
	if passesOnAddresses(view, n) {
		return s.KeepAddresses(ctx, n)
	}
	if node.IsAutoscaled(n) || n.GetServer().GetPublicIpv4() == "" {
		return nil
	}
	ip, err := provision.OutlivingIPv4(ctx, s.Client(), view.GetClusterId(), n.GetServer())
	if ip == nil {
		return err
	}
	return s.Store.Update(ctx, func(r *hkctlv1.Record) error { node.NoteOutliving(r, ip); return nil })
}
