package leader

import (
	"bytes"
	"context"
	"errors"
	"slices"
	"sync"
	"time"

	"google.golang.org/grpc"

	"github.com/hkctl/hkctl/controller/internal/adapter/peers"
	"github.com/hkctl/hkctl/controller/internal/base/sleep"
	"github.com/hkctl/hkctl/controller/internal/model/record"
	hkctlv1 "github.com/hkctl/hkctl/proto/hkctl/v1"
)

const (
	peerTimeout = 2 * time.Second
	mirrorPause = 3 * time.Second
	// programsTimeout is ample for some 200 MB within a network zone.
	programsTimeout = 30 * time.Second
)

// activePeer asks the other controllers, and returns the addresses of one that says it is active.
// It also asks in public: agents that can still reach this one that way must be sent on.
func activePeer(ctx context.Context, others *peers.Peers, view *record.View, self string) []string {
	ctx, cancel := context.WithCancel(ctx)
	defer cancel()
	var asking sync.WaitGroup
	var first sync.Once
	var active []string
	for _, node := range view.ControlPlanes() {
		addresses := record.ControllerAddresses(node)
		for _, address := range addresses {
			asking.Go(func() {
				if node.GetName() != self && peerInfo(ctx, others, address).GetActive() {
					first.Do(func() { active = addresses; cancel() })
				}
			})
		}
	}
	asking.Wait()
	return active
}

// peerInfo returns nil if the controller does not answer.
func peerInfo(ctx context.Context, others *peers.Peers, address string) (info *hkctlv1.InfoResponse) {
	_ = others.Call(ctx, address, peerTimeout, func(ctx context.Context, conn *grpc.ClientConn) (err error) {
		info, err = hkctlv1.NewClusterServiceClient(conn).Info(ctx, &hkctlv1.InfoRequest{})
		return err
	})
	return info
}

// mirror copies the active controller's events and programs, so that a takeover loses neither.
type mirror struct {
	Election
	source []string
	// ca is the one that the connection was made under. Its certificate ends with a rotation.
	ca      []byte
	cancel  context.CancelFunc
	running sync.WaitGroup
}

func (m *mirror) follow(ctx context.Context, addresses []string) {
	ca := m.Store.View().GetSecrets().GetCaCertificate()
	if slices.Equal(addresses, m.source) && bytes.Equal(ca, m.ca) {
		return
	}
	m.stop()
	if len(addresses) == 0 {
		return
	}
	conn, err := m.Peers.Connect(addresses[0])
	if err != nil {
		m.Log.Warn("cannot follow the active controller", "err", err)
		return
	}
	ctx, m.cancel = context.WithCancel(ctx)
	m.source, m.ca = addresses, ca
	context.AfterFunc(ctx, func() { conn.Close() })
	for _, copyOnce := range []func(context.Context, *grpc.ClientConn) error{m.events, m.programs} {
		m.running.Go(func() {
			for pause := time.Duration(0); sleep.For(ctx, pause); pause = mirrorPause {
				if err := copyOnce(ctx, conn); err != nil {
					m.Log.Debug("copy from the active controller", "err", err)
				}
			}
		})
	}
}

func (m *mirror) stop() {
	if m.cancel != nil {
		m.cancel()
	}
	m.running.Wait()
	m.source, m.cancel = nil, nil
}

// catchUp copies the events and programs that this controller has not followed the last active one for long enough to have.
// That one may be dead, and the cluster needs an active one regardless.
func (m *mirror) catchUp(ctx context.Context) {
	view := m.Store.View()
	addresses := record.ControllerAddresses(view.Node(view.GetActive()))
	if view.GetActive() == m.Self() || len(addresses) == 0 {
		return
	}
	if m.Events.MirroredUntil() == 0 {
		_ = m.Peers.Call(ctx, addresses[0], callTimeout, func(ctx context.Context, conn *grpc.ClientConn) error { return m.copyEvents(ctx, conn, false) })
	}
	if len(m.missingPrograms()) > 0 && peerInfo(ctx, m.Peers, addresses[0]) != nil {
		_ = m.Peers.Call(ctx, addresses[0], programsTimeout, m.programs)
	}
}

func (m *mirror) events(ctx context.Context, conn *grpc.ClientConn) error {
	return m.copyEvents(ctx, conn, true)
}

func (m *mirror) copyEvents(ctx context.Context, conn *grpc.ClientConn, follow bool) error {
	stream, err := hkctlv1.NewClusterServiceClient(conn).Events(ctx, &hkctlv1.EventsRequest{Follow: follow, After: m.Events.MirroredUntil()})
	for err == nil {
		var batch *hkctlv1.EventsResponse
		batch, err = stream.Recv()
		m.Events.Mirror(batch.GetEvents())
	}
	return err
}

func (m *mirror) programs(ctx context.Context, conn *grpc.ClientConn) error {
	var failed error
	for _, program := range m.missingPrograms() {
		failed = errors.Join(failed, peers.CopyBlob(ctx, conn, m.Blobs, program.GetSha256()))
	}
	return failed
}

func (m *mirror) missingPrograms() []*hkctlv1.Program {
	all := slices.Clone(m.Store.View().GetPrograms().GetPrograms())
	return slices.DeleteFunc(all, func(p *hkctlv1.Program) bool { return m.Blobs.Has(p.GetSha256()) })
}
