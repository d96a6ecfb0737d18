package cloudservers

import (
	"context"
	"errors"
	"fmt"
	"slices"
	"time"

	"github.com/hkctl/hkctl/controller/internal/adapter/provision"
	"github.com/hkctl/hkctl/controller/internal/base/sleep"
	"github.com/hkctl/hkctl/controller/internal/model/finding"
	"github.com/hkctl/hkctl/controller/internal/model/hetznerdata"
	"github.com/hkctl/hkctl/controller/internal/model/loss"
	"github.com/hkctl/hkctl/controller/internal/model/node"
	"github.com/hkctl/hkctl/controller/internal/model/nodespec"
	"github.com/hkctl/hkctl/controller/internal/model/record"
	hkctlv1 "github.com/hkctl/hkctl/proto/hkctl/v1"
)

const deleteLimit = 10 * time.Minute

// Order creates a node's server with one request.
func (s *Servers) Order(ctx context.Context, n *hkctlv1.NodeRecord, token string) error {
	view := s.Store.View()
	userData, err := nodespec.UserData(view, n.GetPool(), token)
	if err != nil {
		return err
	}
	siblings := map[string]string{}
	for _, other := range view.SortedNodes() {
		if other.GetServer() != nil && other.GetPool() == n.GetPool() && !node.IsLeaving(other) {
			siblings[other.GetName()] = other.GetServer().GetLocation()
		}
	}
	addresses, parked, err := s.inheritance(ctx, view, n.GetName())
	if err != nil {
		return err
	}
	_, creator := s.connection()
	server, err := creator.CreateServer(ctx, provision.Order{
		Cluster: view.Spec, Infrastructure: view.GetInfrastructure(), Images: view.Current().GetImages(),
		Pool: n.GetPool(), Name: n.GetName(), UserData: userData, Siblings: siblings, Slot: node.SlotOf(view.Record, n),
		PrimaryIPs: addresses, Parked: parked,
	})
	if err != nil {
		return err
	}
	s.Events.Infof("server-created", n.GetName(), "created %s, a %s in %s", n.GetName(), server.GetType(), server.GetLocation())
	// The server exists, even if the order has been called off meanwhile.
	return s.Store.UpdateNode(context.WithoutCancel(ctx), n.GetName(), func(stored *hkctlv1.NodeRecord) { node.Place(stored, server.Server) })
}

// CheckStock fails if Hetzner lists no server that could fill a node's slot.
func (s *Servers) CheckStock(ctx context.Context, n *hkctlv1.NodeRecord) error {
	view := s.Store.View()
	pool, _ := hetznerdata.Pool(view.Spec, n.GetPool())
	_, creator := s.connection()
	return creator.CheckStock(ctx, pool, node.SlotOf(view.Record, n))
}

// Withdraw forgets a node that is no longer wanted, unless an order made its server after all.
func (s *Servers) Withdraw(ctx context.Context, unwanted *hkctlv1.NodeRecord) error {
	name := unwanted.GetName()
	server, err := s.Client().ServerNamed(ctx, name)
	if err != nil {
		return err
	}
	return s.Store.Update(ctx, func(r *hkctlv1.Record) error {
		if n := r.GetNodes()[name]; server != nil && hetznerdata.Owned(server.Labels, r.GetClusterId()) {
			node.Place(n, server.Server)
		} else if n.GetServer() == nil {
			node.Forget(r, name)
		}
		return nil
	})
}

// Configure gives a node's listed server what its order could not: volumes, addresses, labels and protection.
func (s *Servers) Configure(ctx context.Context, name string) error {
	// A restore calls this before the pools have looked at its new control plane.
	if n := s.Store.View().Node(name); n.GetSlot() == 0 && !node.IsAutoscaled(n) {
		if err := s.Store.Update(ctx, func(r *hkctlv1.Record) error { node.AssignSlots(r, record.Current(r).GetDeletableNodes()); return nil }); err != nil {
			return err
		}
	}
	view := s.Store.View()
	n := view.Node(name)
	listed := s.Listed(n)
	if listed == nil {
		return nil
	}
	tenancy := provision.Tenancy{Slot: node.SlotOf(view.Record, n), Waits: view.Predecessor(n) != nil}
	server, err := provision.EnsureServer(ctx, s.Client(), view.Spec, view.GetClusterId(), view.GetInfrastructure(), n, listed, tenancy, loss.ApprovedIn(view.Record))
	if err != nil {
		return err
	}
	s.remember(server)
	// The listing's finding must end, and a moved node's agent needs the new interface's MAC address.
	if hasMoved(view, n, listed) || isUnfiltered(n, listed) {
		if err := s.Observe(ctx); err != nil {
			return err
		}
	}
	pool, _ := view.Spec.Pool(n.GetPool())
	return s.Store.Update(ctx, func(r *hkctlv1.Record) error {
		// A node that has lost its server meanwhile may have a replacement, whose slot it is now.
		if stored := r.GetNodes()[name]; node.HasMachine(stored) {
			recordAttachments(r, stored, pool, server)
		}
		return nil
	})
}

// WhyFailed returns Hetzner's reason for a server that never came up, if it gives one.
func (s *Servers) WhyFailed(ctx context.Context, n *hkctlv1.NodeRecord) (evidence []string, err error) {
	_, creator := s.connection()
	action, err := creator.WhyFailed(ctx, n.GetServer())
	if action.Err != nil {
		evidence = []string{action.Command + ": " + action.Err.Error()}
	}
	return evidence, err
}

// Fence cuts the power of a node's server, unless that is known to be gone.
func (s *Servers) Fence(ctx context.Context, n *hkctlv1.NodeRecord) (exists bool, err error) {
	if gone, err := s.isGone(ctx, n); gone || err != nil {
		return false, err
	}
	return true, provision.PowerOff(ctx, s.Client(), n.GetServer().GetId())
}

// Unfence powers a node's server on.
func (s *Servers) Unfence(ctx context.Context, n *hkctlv1.NodeRecord) error {
	return provision.PowerOn(ctx, s.Client(), n.GetServer().GetId())
}

// Resize changes the type of a node's server. The record learns of it from a listing, as of any change.
func (s *Servers) Resize(ctx context.Context, n *hkctlv1.NodeRecord, types []string) error {
	err := provision.ChangeType(ctx, s.Client(), n.GetServer().GetId(), types...)
	_ = s.Observe(ctx) // A listing that fails is reported, and soon tried again.
	return err
}

// Start powers on a server that was found off. One that never ran and never can is given back, and its pool orders another.
func (s *Servers) Start(ctx context.Context, n *hkctlv1.NodeRecord) (err error) {
	name, givenBack := n.GetName(), false
	if _, creator := s.connection(); node.HasEnrolled(n) {
		err = s.Unfence(ctx, n)
	} else {
		view := s.Store.View()
		givenBack, err = creator.Unstick(ctx, view.Spec, view.GetInfrastructure().GetNetworkId(), n)
	}
	switch {
	case err != nil:
		return err
	case givenBack:
		return s.noteGivenBack(ctx, name)
	}
	s.Events.Infof("powered-on", name, "the server of %s was off, and is powered on", name)
	return nil
}

func (s *Servers) noteGivenBack(ctx context.Context, name string) error {
	s.Events.Infof("server-given-back", name, "gave back the server of %s, which Hetzner failed to create", name)
	return s.Observe(ctx)
}

// Release deletes a node's server, and waits until Hetzner confirms that it is gone. Even one that is gone may have left a route.
func (s *Servers) Release(ctx context.Context, n *hkctlv1.NodeRecord, approval loss.Approval) error {
	name, deleted := n.GetName(), false
	pauses, deadline := sleep.Doubling(time.Second/4, 15*time.Second), time.Now().Add(deleteLimit)
	for {
		n := s.Store.View().Node(name)
		var err error
		if !deleted {
			err = s.delete(ctx, n, approval)
			deleted = err == nil
		}
		gone := !node.HasMachine(n)
		if err == nil && !gone {
			gone, err = s.isGone(ctx, n)
		}
		switch {
		case err == nil && gone:
			return s.Store.UpdateNode(ctx, name, func(stored *hkctlv1.NodeRecord) { node.Lose(stored) })
		case finding.In(err).Blocks():
			return err
		case time.Now().After(deadline) || !sleep.For(ctx, pauses.NextBackOff()):
			return errors.Join(fmt.Errorf("its server still exists after %s", deleteLimit), err)
		}
	}
}

func (s *Servers) delete(ctx context.Context, n *hkctlv1.NodeRecord, approval loss.Approval) error {
	view, client := s.Store.View(), s.Client()
	if err := s.noteAddresses(ctx, n); err != nil {
		return err
	}
	if node.HasMachine(n) {
		if err := provision.DeleteServer(ctx, client, n, approval); err != nil {
			return err
		}
		s.Events.Infof("server-deleted", n.GetName(), "deleted the server of %s (%d)", n.GetName(), n.GetServer().GetId())
	}
	// Hetzner may have given the address to its successor, whose route it then is.
	reused := slices.ContainsFunc(view.NATServers(), func(other *hkctlv1.NodeRecord) bool {
		return other.GetName() != n.GetName() && other.GetServer().GetPrivateIp() == n.GetServer().GetPrivateIp()
	})
	if !node.RunsK3s(n) && !reused {
		return provision.RemoveNATRoute(ctx, client, view.GetInfrastructure(), n, approval)
	}
	return nil
}

func (s *Servers) isGone(ctx context.Context, n *hkctlv1.NodeRecord) (bool, error) {
	view := s.Store.View()
	return provision.Gone(ctx, s.Client(), view.GetClusterId(), view.GetInfrastructure(), n.GetServer().GetId())
}
