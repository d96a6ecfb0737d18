package hetzner

import "github.com/hetznercloud/hcloud-go/v2/hcloud/schema"

const (
	spread          = "spread"
	maxGroupServers = 10
)

type placementGroup struct{ record }

func mountGroups(r routes) {
	k := kind[*placementGroup, schema.PlacementGroup]{
		name:   "placement_group",
		table:  func(p *project) *table[*placementGroup] { return &p.groups },
		render: (*project).renderGroup,
	}
	k.mount(r)
	r["POST /placement_groups"] = withBody(func(c *call, req schema.PlacementGroupCreateRequest) (reply, error) {
		if req.Type != spread {
			return refuse(invalid("type", "must be spread"))
		}
		if err := firstOf(c.groups.checkNew(req.Name, req.Labels), c.faults.checkQuota("placement_group", len(c.groups.rows))); err != nil {
			return refuse(err)
		}
		g := c.groups.insert(&placementGroup{}, c.newID(), req.Name, req.Labels)
		return replyCreated(object{"placement_group": c.renderGroup(g), "action": nil})
	})
	r["DELETE /placement_groups/{id}"] = k.on(func(c *call, g *placementGroup) (reply, error) {
		if len(c.serversIn(g)) > 0 {
			return refuse(fail("resource_in_use", "placement group %d still has servers", g.id))
		}
		c.groups.remove(g)
		return replyEmpty()
	})
}

func (p *project) serversIn(g *placementGroup) []*server {
	return filter(p.servers.rows, func(s *server) bool { return s.group == g })
}

func (p *project) groupWithRoom(id int64) (*placementGroup, error) {
	g, err := p.groups.get(id)
	if err == nil && len(p.serversIn(g)) >= maxGroupServers {
		err = fail("service_error", "placement group %d contains already %d servers", id, maxGroupServers)
	}
	return g, err
}

func (p *project) renderGroup(g *placementGroup) schema.PlacementGroup {
	return schema.PlacementGroup{ID: g.id, Name: g.name, Labels: g.labels, Created: g.created, Type: spread, Servers: collect(p.serversIn(g), idOf)}
}
