// Package leader decides which controller may change things.
//
// A cluster starts with a sole writer, which works from its own database. With
// three control planes the record moves into a Kubernetes Secret, and only the
// holder of a Lease is active. etcd provides the consensus.
package leader

import (
	"context"
	"errors"
	"sync"
	"time"

	"github.com/hkctl/hkctl/controller/internal/adapter/blobs"
	"github.com/hkctl/hkctl/controller/internal/adapter/clusterstate"
	"github.com/hkctl/hkctl/controller/internal/adapter/hostfs"
	"github.com/hkctl/hkctl/controller/internal/adapter/peers"
	"github.com/hkctl/hkctl/controller/internal/model/node"
	"github.com/hkctl/hkctl/controller/internal/model/record"
	"github.com/hkctl/hkctl/controller/internal/model/taskqueue"
	"github.com/hkctl/hkctl/controller/kube"
	hkctlv1 "github.com/hkctl/hkctl/proto/hkctl/v1"
)

const (
	followEvery = time.Second
	// A new controller has not copied the events yet, so it gives the others a turn at a free Lease first.
	newcomerYields = 3 * followEvery
	// One whose server is to be resized leads only if no other has taken the Lease for this long.
	resizedYields = 3 * leaseDuration
	callTimeout   = 4 * time.Second
)

var errNoKubernetes = errors.New("the Kubernetes API does not answer")

// Election is one controller's part in choosing the active one.
type Election struct {
	*clusterstate.Shared
	Peers *peers.Peers
	// Blobs takes copies of the active controller's programs.
	Blobs blobs.Store
	// Files has the record's keys, from this node's agent.
	Files hostfs.Files
}

type elector struct {
	Election
	lease  lease
	mirror mirror
	// blankAt is when it last had no record.
	blankAt time.Time
}

// Run calls act for each term in which this controller is the active one, and
// follows the active one in between. act must return when its context ends.
func (election Election) Run(ctx context.Context, act func(context.Context)) {
	e := &elector{Election: election, lease: lease{Shared: election.Shared}, mirror: mirror{Election: election}}
	defer e.mirror.stop()
	var copying sync.WaitGroup
	defer copying.Wait()
	copying.Go(func() { election.copyHistory(ctx) })
	for ctx.Err() == nil {
		changed := e.Store.Changed()
		if t := e.campaign(ctx); t != nil {
			e.mirror.stop()
			t.serve(ctx, act)
			continue
		}
		pause := followEvery
		if e.Store.View() == nil {
			pause = firstCopyEvery
		}
		select {
		case <-changed:
		case <-time.After(pause):
		case <-ctx.Done():
		}
	}
}

// campaign returns a term if this controller may be active, and otherwise keeps up with the one that is.
func (e *elector) campaign(ctx context.Context) *term {
	self := e.Self()
	if view := e.Store.View(); view != nil && view.GetWriter() == self {
		return newTerm(e.Election, &e.lease, &secret{Shared: e.Shared, files: e.Files})
	}
	if self == "" {
		return nil
	}
	if e.Store.View() == nil {
		e.blankAt = time.Now()
	}
	stored := &secret{Shared: e.Shared, files: e.Files}
	holder, err := e.lease.observe(ctx)
	if err == nil {
		err = stored.pull(ctx)
	}
	view := e.Store.View()
	var redirect []string
	switch {
	case view == nil:
		return nil
	case err != nil:
		// Cut off from etcd, but perhaps not from the others.
		redirect = activePeer(ctx, e.Peers, view, self)
		// After a rotation that it missed, it can neither open the record nor call the others. Its agent must fetch the new key.
		if len(redirect) == 0 && holder != "" && holder != self {
			redirect = record.ControllerAddresses(view.Node(holder))
		}
	case view.GetWriter() != "" && view.GetWriter() != self:
		redirect = record.ControllerAddresses(view.Node(view.GetWriter()))
	case holder != "" && holder != self:
		redirect = record.ControllerAddresses(view.Node(holder))
	case time.Since(e.blankAt) < newcomerYields:
	case taskqueue.Resizing(view.Record, self) && time.Since(e.lease.seenAt) < resizedYields:
	case view.GetWriter() == "" && mayLead(view, self) && e.takeOver(ctx, stored):
		return newTerm(e.Election, &e.lease, stored)
	}
	e.Observed.SetStanding(false, redirect)
	e.mirror.follow(ctx, redirect)
	return nil
}

// takeOver takes the Lease and then rewrites the record, which makes any write
// that the previous holder still has under way fail.
func (e *elector) takeOver(ctx context.Context, stored *secret) bool {
	e.mirror.catchUp(ctx)
	return e.lease.hold(ctx) == nil && stored.pull(ctx) == nil && e.Store.View().GetWriter() == "" &&
		stored.push(ctx, e.Store.View().Record) == nil
}

// mayLead keeps a node that is on its way out from leading, if another can.
func mayLead(view *record.View, self string) bool {
	own := view.Node(self)
	return own != nil && !node.IsGone(own) && (!node.IsLeaving(own) || len(settled(view)) == 0)
}

// settled returns the control planes that have joined and stay.
func settled(view *record.View) []*hkctlv1.NodeRecord {
	var nodes []*hkctlv1.NodeRecord
	for _, n := range view.ControlPlanes() {
		if node.PhaseOf(n) == node.InService {
			nodes = append(nodes, n)
		}
	}
	return nodes
}

// withCluster runs a call against the local API server, with a deadline.
func withCluster(ctx context.Context, shared *clusterstate.Shared, call func(context.Context, kube.Cluster) error) error {
	cluster := shared.Observed.Kubernetes().Cluster
	if cluster == nil {
		return errNoKubernetes
	}
	ctx, cancel := context.WithTimeout(ctx, callTimeout)
	defer cancel()
	return call(ctx, cluster)
}
