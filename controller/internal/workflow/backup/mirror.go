package backup

import (
	"context"
	"time"

	"google.golang.org/grpc"

	"github.com/hkctl/hkctl/controller/internal/adapter/clusterstate"
	"github.com/hkctl/hkctl/controller/internal/adapter/peers"
	"github.com/hkctl/hkctl/controller/internal/base/sleep"
	"github.com/hkctl/hkctl/controller/internal/model/record"
)

const mirrorRetry = 30 * time.Second

// Mirror gives this controller a copy of every backup that the record lists, until the context ends. Every controller runs it.
func (m *Manager) Mirror(ctx context.Context) {
	for ctx.Err() == nil {
		changed := m.Store.Changed()
		complete := true
		if view := m.Store.View(); view != nil {
			for _, b := range view.GetBackups().GetLocal() {
				complete = m.fetch(ctx, b.GetSha256()) && complete
			}
		}
		if !complete {
			sleep.For(ctx, mirrorRetry)
			continue
		}
		select {
		case <-changed:
			sleep.For(ctx, clusterstate.Tick/10) // A burst of changes costs one look.
		case <-ctx.Done():
		}
	}
}

// fetch reports whether this controller has a blob, after asking the others for it if need be.
func (m *Manager) fetch(ctx context.Context, sum string) bool {
	for _, node := range m.Store.View().ControlPlanes() {
		if addresses := record.ControllerAddresses(node); node.GetName() != m.Self() && len(addresses) > 0 && !m.Blobs.Has(sum) {
			if err := m.download(ctx, addresses[0], sum); err != nil {
				m.Log.Debug("copy a backup", "from", node.GetName(), "err", err)
			}
		}
	}
	return m.Blobs.Has(sum)
}

func (m *Manager) download(ctx context.Context, address, sum string) error {
	return m.Peers.Call(ctx, address, transferLimit, func(ctx context.Context, peer *grpc.ClientConn) error { return peers.CopyBlob(ctx, peer, m.Blobs, sum) })
}
