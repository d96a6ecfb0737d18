package backup

import (
	"context"
	"time"

	"github.com/hkctl/hkctl/controller/internal/adapter/blobs"
	"github.com/hkctl/hkctl/controller/internal/adapter/core"
	"github.com/hkctl/hkctl/controller/internal/base/sleep"
	"github.com/hkctl/hkctl/controller/internal/model/record"
	"github.com/hkctl/hkctl/controller/internal/server/leader"
	hkctlv1 "github.com/hkctl/hkctl/proto/hkctl/v1"
)

const mirrorRetry = 30 * time.Second

// Mirror gives this controller a copy of every backup that the record lists, until the context ends. Every controller runs it.
func (k *Keeper) Mirror(ctx context.Context) {
	for ctx.Err() == nil {
		changed := k.env.Store.Changed()
		complete := true
		if view := k.env.Store.View(); view != nil {
			for _, b := range view.GetBackups().GetLocal() {
				complete = k.fetch(ctx, b.GetSha256()) && complete
			}
		}
		if !complete {
			sleep.For(ctx, mirrorRetry)
			continue
		}
		select {
		case <-changed:
			sleep.For(ctx, core.Tick/10) // A burst of changes costs one look.
		case <-ctx.Done():
		}
	}
}

// fetch reports whether this controller has a blob, after asking the others for it if need be.
func (k *Keeper) fetch(ctx context.Context, sum string) bool {
	for _, node := range k.env.Store.View().ControlPlanes() {
		if addresses := record.ControllerAddresses(node); node.GetName() != k.env.Self() && len(addresses) > 0 && !k.env.Blobs.Has(sum) {
			if err := k.download(ctx, addresses[0], sum); err != nil {
				k.env.Log.Debug("copy a backup", "from", node.GetName(), "err", err)
			}
		}
	}
	return k.env.Blobs.Has(sum)
}

func (k *Keeper) download(ctx context.Context, address, sum string) error {
	conn, err := leader.DialPeer(k.env, address)
	if err != nil {
		return err
	}
	defer conn.Close()
	ctx, cancel := context.WithTimeout(ctx, transferLimit)
	defer cancel()
	stream, err := hkctlv1.NewNodeServiceClient(conn).Download(ctx, &hkctlv1.DownloadRequest{Sha256: sum})
	if err != nil {
		return err
	}
	return k.env.Blobs.Put(sum, blobs.Chunks(nil, func() ([]byte, error) {
		message, err := stream.Recv()
		return message.GetChunk(), err
	}))
}
