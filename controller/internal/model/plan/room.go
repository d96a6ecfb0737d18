package plan

import (
	"github.com/hkctl/hkctl/controller/internal/model/hetznerdata"
	"github.com/hkctl/hkctl/controller/internal/model/node"
	"github.com/hkctl/hkctl/controller/internal/model/room"
	hkctlv1 "github.com/hkctl/hkctl/proto/hkctl/v1"
)

// withoutRoom says, as the end of a change's detail, if a node must go before its replacement can be made.
func (p *planner) withoutRoom(n *hkctlv1.NodeRecord) string {
	pool, listed := hetznerdata.Pool(p.wanted, n.GetPool())
	if !listed || pool.Autoscaled() || !node.HasMachine(n) {
		return ""
	}
	limit, known := p.exhausted[pool.Name]
	if !known {
		limit = room.Exhausted(pool, p.Record, p.wanted)
		p.exhausted[pool.Name] = limit
	}
	if limit == "" {
		return ""
	}
	return "; it is deleted before its replacement is made, since " + limit + " has no room for both"
}
