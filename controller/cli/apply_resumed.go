package cli

import (
	"context"
	"slices"

	"github.com/hkctl/hkctl/controller/internal/adapter/hetznerapi"
	"github.com/hkctl/hkctl/controller/internal/adapter/provision"
	"github.com/hkctl/hkctl/controller/internal/model/finding"
	"github.com/hkctl/hkctl/controller/internal/model/hetznerdata"
	"github.com/hkctl/hkctl/controller/internal/model/spec"
	"github.com/hkctl/hkctl/controller/internal/operator/bootstrap"
	"github.com/hkctl/hkctl/controller/internal/operator/display"
	"github.com/hkctl/hkctl/controller/internal/operator/home"
)

// resumable returns the servers that an unfinished first apply made, and what in the file it cannot go on with.
func (p *proposal) resumable(ctx context.Context, saved *home.Cluster) ([]*hetznerapi.Server, finding.List, error) {
	servers, err := provision.ListServers(ctx, p.project.Client, p.cluster, saved.ID)
	if err != nil {
		return nil, nil, err
	}
	return servers, bootstrap.CheckResumable(saved.Setup, p.cluster, servers), nil
}

// noteResumed adds to a first plan what an earlier run has made. The changes stay as they are, so that a saved plan still matches.
func (p *proposal) noteResumed(ctx context.Context, prices *hetznerdata.Prices) error {
	servers, refusals, err := p.resumable(ctx, p.saved)
	if err != nil {
		return refuseUnlessOutage(err)
	}
	if len(servers) == 0 {
		return p.add(refusals)
	}
	names, cost := namesAndCost(servers, prices)
	p.plan.Cost.BeforeCents = cost.Cents()
	made := finding.ApplyUnfinished.Newf("an earlier apply has already ordered %s, at %s a month",
		display.Count(len(servers), "server"), display.Money(cost.Cents(), prices.Currency))
	made.Evidence = []string{display.Some(names, 10, ", ")}
	made.Fix = "`hkctl apply` goes on with those that fit the file. `hkctl destroy` removes the whole cluster."
	if unfit, _ := namesAndCost(slices.DeleteFunc(servers, p.asksFor), prices); len(unfit) > 0 {
		made.Evidence = append(made.Evidence, "the file no longer has the name, type or location of "+display.Some(unfit, 10, ", "))
	}
	return p.add(append(refusals, made))
}

// asksFor reports whether a new cluster would have a server of this name, type and location.
func (p *proposal) asksFor(server *hetznerapi.Server) bool {
	pool, _ := hetznerdata.Pool(p.cluster, server.Labels[hetznerdata.LabelPool])
	number, ok := spec.ServerNumber(p.cluster.Name, pool.Name, server.Name)
	return ok && number <= pool.Count && slices.Contains(pool.Placements(), spec.Placement{Type: server.GetType(), Location: server.GetLocation()})
}
