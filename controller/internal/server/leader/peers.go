package leader

import (
	"context"
	"net"
	"slices"
	"sync"
	"time"

	"google.golang.org/grpc"
	"google.golang.org/grpc/credentials"
	"google.golang.org/grpc/keepalive"

	"github.com/hkctl/hkctl/controller/internal/adapter/blobs"
	"github.com/hkctl/hkctl/controller/internal/adapter/core"
	"github.com/hkctl/hkctl/controller/internal/base/sleep"
	"github.com/hkctl/hkctl/controller/internal/model/record"
	hkctlv1 "github.com/hkctl/hkctl/proto/hkctl/v1"
	"github.com/hkctl/hkctl/proto/identity"
)

const (
	peerTimeout = 2 * time.Second
	mirrorPause = 3 * time.Second
)

// DialPeer returns a connection to another controller, which dials at its first call.
func DialPeer(env *core.Env, address string) (*grpc.ClientConn, error) {
	certificate, err := env.Certificate()
	if err != nil {
		return nil, err
	}
	config, err := identity.ClientTLS(env.Store.View().GetSecrets().GetCaCertificate(), certificate)
	if err != nil {
		return nil, err
	}
	return grpc.NewClient("passthrough:///"+address,
		grpc.WithTransportCredentials(credentials.NewTLS(config)),
		grpc.WithKeepaliveParams(keepalive.ClientParameters{Time: 20 * time.Second}),
		grpc.WithContextDialer(func(ctx context.Context, address string) (net.Conn, error) { return env.Dial(ctx, address) }))
}

// activePeer asks the other controllers, and returns the addresses of one that says it is active.
// It also asks in public: agents that can still reach this one that way must be sent on.
func activePeer(ctx context.Context, env *core.Env, view *record.View) []string {
	ctx, cancel := context.WithCancel(ctx)
	defer cancel()
	var asking sync.WaitGroup
	var first sync.Once
	var active []string
	for _, node := range view.ControlPlanes() {
		addresses := record.ControllerAddresses(node)
		for _, address := range addresses {
			asking.Go(func() {
				if node.GetName() != env.Self() && peerInfo(ctx, env, address).GetActive() {
					first.Do(func() { active = addresses; cancel() })
				}
			})
		}
	}
	asking.Wait()
	return active
}

// peerInfo returns nil if the controller does not answer.
func peerInfo(ctx context.Context, env *core.Env, address string) *hkctlv1.InfoResponse {
	conn, err := DialPeer(env, address)
	if err != nil {
		return nil
	}
	defer conn.Close()
	ctx, cancel := context.WithTimeout(ctx, peerTimeout)
	defer cancel()
	info, _ := hkctlv1.NewClusterServiceClient(conn).Info(ctx, &hkctlv1.InfoRequest{})
	return info
}

// mirror copies the active controller's events and programs, so that a takeover loses neither.
type mirror struct {
	env     *core.Env
	source  []string
	cancel  context.CancelFunc
	running sync.WaitGroup
}

func (m *mirror) follow(ctx context.Context, addresses []string) {
	if slices.Equal(addresses, m.source) {
		return
	}
	m.stop()
	if len(addresses) == 0 {
		return
	}
	conn, err := DialPeer(m.env, addresses[0])
	if err != nil {
		m.env.Log.Warn("cannot follow the active controller", "err", err)
		return
	}
	ctx, m.cancel = context.WithCancel(ctx)
	m.source = addresses
	context.AfterFunc(ctx, func() { conn.Close() })
	for _, copyOnce := range []func(context.Context, *grpc.ClientConn) error{m.events, m.programs} {
		m.running.Go(func() {
			for pause := time.Duration(0); sleep.For(ctx, pause); pause = mirrorPause {
				if err := copyOnce(ctx, conn); err != nil {
					m.env.Log.Debug("copy from the active controller", "err", err)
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

// catchUp copies the events of the last active controller, if this one joined too lately to have followed it.
func (m *mirror) catchUp(ctx context.Context) {
	view := m.env.Store.View()
	addresses := record.ControllerAddresses(view.Node(view.GetActive()))
	if m.env.Events.MirroredUntil() > 0 || view.GetActive() == m.env.Self() || len(addresses) == 0 {
		return
	}
	ctx, cancel := context.WithTimeout(ctx, callTimeout)
	defer cancel()
	if conn, err := DialPeer(m.env, addresses[0]); err == nil {
		defer conn.Close()
		_ = m.copyEvents(ctx, conn, false) // That controller may be dead, and the cluster needs an active one regardless.
	}
}

func (m *mirror) events(ctx context.Context, conn *grpc.ClientConn) error {
	return m.copyEvents(ctx, conn, true)
}

func (m *mirror) copyEvents(ctx context.Context, conn *grpc.ClientConn, follow bool) error {
	stream, err := hkctlv1.NewClusterServiceClient(conn).Events(ctx, &hkctlv1.EventsRequest{Follow: follow, After: m.env.Events.MirroredUntil()})
	for err == nil {
		var batch *hkctlv1.EventsResponse
		batch, err = stream.Recv()
		m.env.Events.Mirror(batch.GetEvents())
	}
	return err
}

func (m *mirror) programs(ctx context.Context, conn *grpc.ClientConn) error {
	for _, program := range m.env.Store.View().GetPrograms().GetPrograms() {
		if m.env.Blobs.Has(program.GetSha256()) {
			continue
		}
		stream, err := hkctlv1.NewNodeServiceClient(conn).Download(ctx, &hkctlv1.DownloadRequest{Sha256: program.GetSha256()})
		if err != nil {
			return err
		}
		err = m.env.Blobs.Put(program.GetSha256(), blobs.Chunks(nil, func() ([]byte, error) {
			message, err := stream.Recv()
			return message.GetChunk(), err
		}))
		if err != nil {
			return err
		}
	}
	return nil
}
