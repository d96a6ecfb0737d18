package machines

import (
	"context"
	"fmt"
	"strings"
	"time"

	"github.com/hkctl/hkctl/controller/internal/adapter/core"
	"github.com/hkctl/hkctl/controller/internal/adapter/hetznerapi"
	"github.com/hkctl/hkctl/controller/internal/adapter/provision"
	"github.com/hkctl/hkctl/controller/internal/model/hetznerdata"
	hkctlv1 "github.com/hkctl/hkctl/proto/hkctl/v1"
)

// stillOffAfter is how long a new server may be off between its creation and its start. The autoscaler
// starts some itself, and deletes a server that another's action has locked.
func stillOffAfter(node *hkctlv1.NodeRecord) time.Duration {
	if node.GetNodeGroup() != "" {
		return 5 * time.Minute
	}
	return 20 * time.Second
}

// tendServers finishes what a create call leaves undone, and deals with servers that never came up.
func (r *reconciler) tendServers(w core.World) (waits []string) {
	untended := 0
	for _, node := range w.SortedNodes() {
		server := r.Server(node)
		switch {
		case node.GetServer() == nil || node.GetRetiring():
		case node.GetGone():
			if node.GetEnrolment() == nil {
				r.dropStillborn(node)
			}
		case server == nil || server.Busy || server.Status != hetznerdata.StatusRunning:
			if server != nil && server.Status == hetznerdata.StatusOff && !server.Busy && node.GetEnrolment() == nil &&
				w.Inventory.At.Sub(node.GetRequestedAt().AsTime()) > stillOffAfter(node) {
				r.jobs.Once(serverJob(node), fmt.Sprint("start ", w.GetAttempt()), func(ctx context.Context) error { return r.powerOn(ctx, node) })
			}
			// Its agent is up, so the listing is out of date.
			if w.Agents[node.GetName()].Connected && r.needsListing(w, node) {
				untended++
			}
		case !r.jobs.Once(serverJob(node), fmt.Sprint("settings ", w.GetAttempt()), func(ctx context.Context) error { return r.settle(ctx, node.GetName()) }):
			untended++
		}
		if node.GetRole() == hkctlv1.Role_ROLE_NAT && !node.GetRetiring() && !r.routeThrough(w, node) {
			waits = append(waits, "the network's route to the NAT server")
		}
	}
	if untended > 0 {
		waits = append(waits, "volumes, addresses and labels of servers at Hetzner")
	}
	r.jobs.Keep(func(job string) bool {
		name, ofServer := strings.CutPrefix(job, serverJobPrefix)
		return !ofServer || w.Node(name) != nil
	})
	return waits
}

// needsListing reports whether a server has settings that its create call could not give it.
func (r *reconciler) needsListing(w core.World, node *hkctlv1.NodeRecord) bool {
	pool, _ := w.Spec.Pool(node.GetPool())
	return len(pool.Volumes) > 0 || pool.FloatingIP || pool.Backups || pool.DeleteProtection || w.Spec.ReverseDNSDomain != ""
}

func (r *reconciler) settle(ctx context.Context, name string) error {
	view := r.env.Store.View()
	node := view.Node(name)
	listed := r.Server(node)
	if _, wanted := hetznerdata.Pool(view.Spec, node.GetPool()); !wanted || listed == nil {
		return nil
	}
	server, err := provision.EnsureServer(ctx, r.env.Cloud(), view.Spec, view.GetClusterId(), view.GetInfrastructure(), node, listed)
	if err != nil {
		return err
	}
	r.remember(server)
	return r.env.Store.UpdateNode(ctx, name, func(n *hkctlv1.NodeRecord) {
		n.Server.Volumes, n.Server.FloatingIps, n.Server.FloatingIpsProtected = server.GetVolumes(), server.GetFloatingIps(), server.GetFloatingIpsProtected()
	})
}

// routeThrough reports whether the network sends its outbound traffic to the NAT server.
func (r *reconciler) routeThrough(w core.World, nat *hkctlv1.NodeRecord) bool {
	address := nat.GetServer().GetPrivateIp()
	routed := nat.GetJoinedAt() != nil && r.jobs.Once("nat-route", fmt.Sprint(address, " ", w.GetAttempt()), func(ctx context.Context) error {
		return provision.EnsureNATRoute(ctx, r.env.Cloud(), w.GetClusterId(), w.GetInfrastructure(), address)
	})
	if routed {
		r.natRoute = address
	}
	return routed
}

// giveBack deletes a server that Hetzner lists although it failed to create it. It can never start, and its pool orders another.
func (r *reconciler) giveBack(ctx context.Context, node *hkctlv1.NodeRecord) error {
	view := r.env.Store.View()
	if err := provision.DeleteServer(ctx, r.env.Cloud(), view.Spec, view.GetClusterId(), node); err != nil {
		return err
	}
	r.env.Events.Infof("server-given-back", node.GetName(), "gave back the server of %s, which Hetzner failed to create", node.GetName())
	return r.Refresh(ctx)
}

// dropStillborn forgets a node whose server vanished before its agent ever
// dialled, so that the pool orders another. Hetzner does that when a create action fails.
func (r *reconciler) dropStillborn(node *hkctlv1.NodeRecord) {
	if !r.counted[node.GetName()] {
		r.counted[node.GetName()] = true
		r.vanished[node.GetPool()]++
	}
	r.jobs.Once(serverJob(node), "drop", func(ctx context.Context) error {
		event := &hkctlv1.Event{Severity: hkctlv1.Severity_SEVERITY_WARNING, Kind: "server-vanished", Node: node.GetName(),
			Message: "the server of " + node.GetName() + " vanished before it came up"}
		failed, err := r.env.Cloud().FailedServerActions(ctx)
		if err != nil {
			return err
		}
		if action, ok := failed[node.GetServer().GetId()]; ok {
			event.Evidence = []string{action.Command + ": " + action.Err.Error()}
			if hetznerapi.IsSoldOut(action.Err) {
				r.currentCreator().NoteSoldOut(node.GetServer().GetType(), node.GetServer().GetLocation())
			}
		}
		r.env.Events.Add(event)
		return r.env.Store.Update(ctx, func(next *hkctlv1.Record) error {
			delete(next.Nodes, node.GetName())
			return nil
		})
	})
}
