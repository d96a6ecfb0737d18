package provision

import (
	"context"
	"slices"
	"strconv"
	"time"

	"github.com/hetznercloud/hcloud-go/v2/hcloud"

	"github.com/hkctl/hkctl/controller/internal/adapter/hetznerapi"
	"github.com/hkctl/hkctl/controller/internal/model/hetznerdata"
	"github.com/hkctl/hkctl/controller/internal/model/spec"
)

// groupsFresh is how long a listing of groups serves the creates of one burst.
const groupsFresh = 5 * time.Second

// semaphore is a lock that a context can give up on.
type semaphore chan struct{}

func newSemaphore() semaphore { return make(semaphore, 1) }

func (t semaphore) take(ctx context.Context) error {
	select {
	case t <- struct{}{}:
		return nil
	case <-ctx.Done():
		return ctx.Err()
	}
}

func (t semaphore) release() { <-t }

// groups hands out seats in placement groups to concurrent creates.
type groups struct {
	turn semaphore
	all  []*group
	// seated counts creates under way, which a new listing would miss.
	seated int
	listed time.Time
}

type group struct {
	pool, name string
	members    int
	// turn guards what follows, so that a group is created once while others are created beside it.
	turn semaphore
	id   int64
	// refused is set once the project's limit on groups has been met.
	refused bool
}

func listGroups(ctx context.Context, client *hetznerapi.Client, clusterID string) ([]*hcloud.PlacementGroup, error) {
	listed, err := client.API.PlacementGroup.AllWithOpts(ctx, hcloud.PlacementGroupListOpts{ListOpts: hetznerapi.Labelled(hetznerdata.Selector(clusterID))})
	return listed, hetznerapi.Explain(err, "list placement groups")
}

// reserve takes room in the pool's first group that has some. The caller owes a call to endReservation.
func (g *groups) reserve(ctx context.Context, p *pass, pool string) (*group, error) {
	if err := g.turn.take(ctx); err != nil {
		return nil, err
	}
	defer g.turn.release()
	if g.seated == 0 && time.Since(g.listed) > groupsFresh {
		listed, err := listGroups(ctx, p.client, p.id)
		if err != nil {
			return nil, err
		}
		g.all, g.listed = nil, time.Now()
		for _, found := range listed {
			g.all = append(g.all, &group{pool: found.Labels[hetznerdata.LabelPool], name: found.Name, id: found.ID, members: len(found.Servers), turn: newSemaphore()})
		}
	}
	i := slices.IndexFunc(g.all, func(candidate *group) bool {
		return candidate.pool == pool && candidate.members < hetznerdata.GroupSize
	})
	for n := 1; i < 0; n++ {
		name := uniqueName(p.id, p.cluster.Name, pool, strconv.Itoa(n))
		if !slices.ContainsFunc(g.all, func(other *group) bool { return other.name == name }) {
			i, g.all = len(g.all), append(g.all, &group{pool: pool, name: name, turn: newSemaphore()})
		}
	}
	g.all[i].members++
	g.seated++
	return g.all[i], nil
}

// endReservation ends a create. After a failure the counts are in doubt, so they are read again.
func (g *groups) endReservation(failed bool) {
	g.turn <- struct{}{}
	defer g.turn.release()
	g.seated--
	if failed {
		g.listed = time.Time{}
	}
}

// ensure returns the group, created if need be. Workers go without one when the project may have no more.
func (g *group) ensure(ctx context.Context, p *pass, pool spec.Pool) (*hcloud.PlacementGroup, error) {
	if err := g.turn.take(ctx); err != nil {
		return nil, err
	}
	defer g.turn.release()
	if g.id == 0 && !g.refused {
		made, err := creation[hcloud.PlacementGroup]{
			kind: "placement group", name: g.name, byName: p.api.PlacementGroup.GetByName,
			labels: func(found *hcloud.PlacementGroup) map[string]string { return found.Labels },
			create: func() (*hcloud.PlacementGroup, error) {
				result, _, err := p.api.PlacementGroup.Create(ctx, hcloud.PlacementGroupCreateOpts{
					Name: g.name, Type: hcloud.PlacementGroupTypeSpread, Labels: p.labels(map[string]string{hetznerdata.LabelPool: pool.Name}),
				})
				return result.PlacementGroup, err
			},
		}.run(ctx, p.id)
		switch {
		case hetznerapi.Code(err) == hcloud.ErrorCodeResourceLimitExceeded && pool.Role == spec.RoleWorker:
			g.refused = true
		case err != nil:
			return nil, err
		default:
			g.id = made.ID
		}
	}
	if g.refused {
		return nil, nil
	}
	return &hcloud.PlacementGroup{ID: g.id}, nil
}
