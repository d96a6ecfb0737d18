package api

import (
	"google.golang.org/grpc/codes"
	"google.golang.org/grpc/status"

	"github.com/hkctl/hkctl/controller/internal/adapter/apipath"
	"github.com/hkctl/hkctl/controller/internal/model/finding"
	"github.com/hkctl/hkctl/controller/internal/model/node"
	hkctlv1 "github.com/hkctl/hkctl/proto/hkctl/v1"
	"github.com/hkctl/hkctl/proto/identity"
)

func (s *nodeService) Relay(stream hkctlv1.NodeService_RelayServer) error {
	switch c := callerOf(stream.Context()); {
	case c.id.Kind == identity.Operator:
		return s.Paths.Carry(apipath.Lent, stream)
	case node.IsNAT(s.Store.View().Node(c.name)):
		return s.Paths.Carry(c.name, stream)
	}
	return status.Error(codes.PermissionDenied, "of the nodes, only a NAT server may relay")
}

// pathWarnings says that a plan rests on hkctl's own way to Hetzner. It is no error there, since the apply is the fix.
func (s Server) pathWarnings() finding.List {
	f := s.Paths.CutOff(s.World())
	if f == nil {
		return nil
	}
	f.Severity, f.Fix = hkctlv1.Severity_SEVERITY_WARNING, "Keep `hkctl apply` running until it ends, since the controller uses its connection."
	return finding.List{f}
}
