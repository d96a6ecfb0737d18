package recovery

import (
	"context"
	"time"

	"google.golang.org/grpc"
	"google.golang.org/grpc/codes"
	"google.golang.org/grpc/status"

	"github.com/hkctl/hkctl/controller/internal/adapter/clusterstate"
	"github.com/hkctl/hkctl/controller/internal/model/content"
	"github.com/hkctl/hkctl/controller/internal/model/finding"
	"github.com/hkctl/hkctl/controller/internal/model/record"
	hkctlv1 "github.com/hkctl/hkctl/proto/hkctl/v1"
)

const (
	offerLimit = 8 * time.Second
	// yieldLimit outlasts the term of a controller that has lost its quorum.
	yieldLimit = 30 * time.Second
)

// errBeginning asks the caller to try again.
var errBeginning = status.Error(codes.Unavailable, "a recovery is just beginning on this controller")

// takeOver makes this controller the sole writer with no Lease to go by. Every
// other control plane first takes a record that says so, or loses its power.
func (m *Manager) takeOver(ctx context.Context, o order) error {
	newest, answered := m.Store.View(), map[string]string{}
	// A newer record may name control planes that ours lacks.
	for node := unasked(newest, o.self, answered); node != nil; node = unasked(newest, o.self, answered) {
		offered, address, err := m.ask(ctx, node)
		if err != nil {
			return err
		}
		if answered[node.GetName()] = address; offered.GetSequence() > newest.GetSequence() {
			if err := record.Unbundle(offered); err != nil {
				return err
			}
			if newest, err = record.NewView(offered, nil); err != nil {
				return err
			}
		}
	}
	if newest.Node(o.self) == nil {
		return refusal("Choose another with --node.", "%s is no longer one of the cluster's control planes", o.self)
	}
	next := record.Clone(newest.Record)
	o.begin(next)
	// Ahead of what an outgoing writer may still commit, so that it takes this record.
	next.Sequence = record.NextSequence(next.GetSequence(), time.Now().Add(yieldLimit))
	// Power first: if Hetzner refuses, no other controller has been touched.
	for _, node := range newest.ControlPlanes() {
		if node.GetName() != o.self && answered[node.GetName()] == "" {
			if err := m.fence(ctx, node); err != nil {
				return err
			}
		}
	}
	for name, address := range answered {
		if address == "" {
			continue
		}
		err := m.call(ctx, address, yieldLimit, func(ctx context.Context, peer hkctlv1.BackupServiceClient) error {
			_, err := peer.Yield(ctx, &hkctlv1.YieldRequest{Record: forPeer(next)})
			return err
		})
		if err != nil {
			return finding.RecoveryStopped.Errorf("the controller on %s did not stand down: %s", name, status.Convert(err).Message())
		}
	}
	return m.adopt(ctx, next)
}

func unasked(view *record.View, self string, asked map[string]string) *hkctlv1.NodeRecord {
	for _, node := range view.ControlPlanes() {
		if _, done := asked[node.GetName()]; !done && node.GetName() != self {
			return node
		}
	}
	return nil
}

// ask returns another controller's record and where it answered, nothing if it is silent, or its refusal.
func (m *Manager) ask(ctx context.Context, node *hkctlv1.NodeRecord) (offered *hkctlv1.Record, at string, err error) {
	for _, address := range record.ControllerAddresses(node) {
		err := m.call(ctx, address, offerLimit, func(ctx context.Context, peer hkctlv1.BackupServiceClient) error {
			reply, err := peer.OfferRecord(ctx, &hkctlv1.OfferRecordRequest{})
			offered = reply.GetRecord()
			return err
		})
		if err == nil || finding.In(err).Has(finding.RecoveryRefused) {
			return offered, address, err
		}
	}
	return nil, "", ctx.Err()
}

func (m *Manager) call(ctx context.Context, address string, limit time.Duration, call func(context.Context, hkctlv1.BackupServiceClient) error) error {
	return m.Peers.Call(ctx, address, limit, func(ctx context.Context, conn *grpc.ClientConn) error {
		return call(ctx, hkctlv1.NewBackupServiceClient(conn))
	})
}

// fence returns once a control plane's machine is off, or known to be gone.
func (m *Manager) fence(ctx context.Context, n *hkctlv1.NodeRecord) error {
	switch exists, err := m.Machines.Fence(ctx, n); {
	case err != nil:
		cause := finding.Explain(err, finding.HetznerUnavailable)[0]
		return finding.RecoveryStopped.Errorf("%s does not answer, and Hetzner does not confirm that it is off: %s", n.GetName(), cause.GetMessage())
	case exists:
		m.Events.Infof("fenced", n.GetName(), "%s does not answer, so its server is kept powered off until etcd runs again", n.GetName())
	}
	return nil
}

func (m *Manager) adopt(ctx context.Context, next *hkctlv1.Record) error {
	if err := m.Store.Adopt(ctx, next); err != nil {
		return err
	}
	if view := m.Store.View(); view.GetRecovery().GetId() != next.GetRecovery().GetId() {
		return finding.RecoveryStopped.Errorf("the cluster record on %s changed while the recovery began", m.Self())
	}
	return nil
}

// Offer returns this controller's record for another that means to recover, unless this one should stay in charge.
func (m *Manager) Offer(ctx context.Context) (*hkctlv1.Record, error) {
	if m.beginning.Load() {
		return nil, m.rival()
	}
	if err := m.mayYield(ctx); err != nil {
		return nil, err
	}
	return forPeer(m.Store.View().Record), nil
}

// forPeer leaves out the history's specs, which a recovery does not need and must not wait for.
func forPeer(r *hkctlv1.Record) *hkctlv1.Record { return record.Bundle(r, content.Parts{}.Source()) }

func (m *Manager) rival() error {
	return refusal("Watch it with `hkctl status --watch`.", "another recovery is under way on %s", m.Self())
}

func (m *Manager) mayYield(ctx context.Context) error {
	switch w := m.World(); {
	case !w.Standing.Active:
	case underWay(w.View):
		return m.rival()
	case !w.Recovering() && m.hasQuorum(ctx):
		return refusal("Run the command without --node, or replace the control plane that is cut off with `hkctl node replace`.",
			"the controller on %s is active, and etcd has its quorum there", m.Self())
	}
	return nil
}

// Yield takes the record of another controller's recovery, and returns once this one changes nothing any more.
func (m *Manager) Yield(ctx context.Context, caller string, next *hkctlv1.Record) error {
	if next.GetWriter() != caller || next.GetClusterId() != m.Store.View().GetClusterId() || next.GetRecovery().GetStep() != stepStop {
		return status.Error(codes.InvalidArgument, "that is not the record of a recovery by the caller")
	}
	if !m.beginning.CompareAndSwap(false, true) {
		return m.rival()
	}
	defer m.beginning.Store(false)
	if err := m.mayYield(ctx); err != nil {
		return err
	}
	if err := record.Unbundle(next); err != nil {
		return err
	}
	if err := m.adopt(ctx, next); err != nil {
		return err
	}
	return m.Until(ctx, func(w clusterstate.World) (bool, error) { return !w.Standing.Active, nil })
}
