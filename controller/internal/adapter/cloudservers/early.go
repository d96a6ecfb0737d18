package cloudservers

import (
	"context"

	"github.com/hkctl/hkctl/controller/internal/adapter/provision"
	"github.com/hkctl/hkctl/controller/internal/model/hetznerdata"
	"github.com/hkctl/hkctl/controller/internal/model/loss"
	"github.com/hkctl/hkctl/controller/internal/model/node"
	hkctlv1 "github.com/hkctl/hkctl/proto/hkctl/v1"
)

// GiveBack deletes the server of an early node, and forgets the node once its name and its share of the quota are free.
// No controller has let its agent in, so it holds nothing and needs no approval.
func (s *Servers) GiveBack(ctx context.Context, early *hkctlv1.NodeRecord, why string) error {
	name, id := early.GetName(), early.GetServer().GetId()
	if id == 0 {
		server, err := s.Client().ServerNamed(ctx, name)
		if err != nil {
			return err
		}
		if view := s.Store.View(); server != nil && hetznerdata.Owned(server.Labels, view.GetClusterId()) && hetznerdata.WaveOf(server) != "" && view.NodeWithID(node.IDOfServer(server.GetId())) == nil {
			early, id = node.Unwanted(server), server.GetId()
		}
	}
	if id != 0 {
		if err := provision.DeleteAndAwait(ctx, s.Client(), early, loss.Approve(loss.Server(id))); err != nil {
			return err
		}
		s.Events.Infof("server-given-back", name, "gave back the server %s (%d), which never joined: %s", name, id, why)
	}
	return s.Store.Update(ctx, func(r *hkctlv1.Record) error { node.DropEarly(r, name); return nil })
}
