package cli

import (
	"context"
	"errors"
	"fmt"
	"slices"
	"time"

	"google.golang.org/grpc/codes"
	"google.golang.org/grpc/status"

	"github.com/hkctl/hkctl/controller/internal/adapter/provision"
	"github.com/hkctl/hkctl/controller/internal/model/finding"
	"github.com/hkctl/hkctl/controller/internal/model/hetznerdata"
	"github.com/hkctl/hkctl/controller/internal/operator/display"
	hkctlv1 "github.com/hkctl/hkctl/proto/hkctl/v1"
)

// stopped explains an apply that did not finish, and says what it leaves behind.
func (r *applying) stopped(ctx context.Context, err error, timedOut bool) error {
	if r.session != nil && !timedOut {
		err = r.session.explain(ctx, err)
	}
	// Once a first apply has made something, no error is a mere refusal.
	refused := exitOf(err) == exitRefused && (r.base > 0 || r.session == nil)
	if refused || r.saved == nil || status.Code(err) == codes.Aborted {
		return err
	}
	findings := explain(ctx, err)
	if timedOut {
		late := finding.ApplyTimedOut.Newf("cluster %s is not ready after %s", r.cluster.Name, r.timeout)
		late.Evidence = []string{r.progress.Waiting()}
		findings = append(slices.Clone(r.status.GetFindings()), late)
	}
	r.fail(append(findings, r.leftovers(ctx)))
	return exitFailed
}

// leftovers says what exists, what it costs, and how to go on.
func (r *applying) leftovers(ctx context.Context) *hkctlv1.Finding {
	// It is wanted most after an interrupt, which has ended the context.
	ctx, cancel := context.WithTimeout(context.WithoutCancel(ctx), 3*time.Second)
	defer cancel()
	hetzner := r.proposal.project.Client
	servers, listErr := provision.ListServers(ctx, hetzner, r.cluster, r.saved.ID)
	prices, priceErr := hetzner.Prices(ctx)
	planned := display.Money(r.plan.GetCost().GetAfterCents(), r.plan.GetCost().GetCurrency())
	if errors.Join(listErr, priceErr) != nil {
		return finding.ApplyUnfinished.Newf("what was made of cluster %s still exists, and costs up to %s a month", r.cluster.Name, planned)
	}
	names, cost := namesAndCost(servers, prices)
	left := finding.ApplyUnfinished.Newf("cluster %s has %s, at %s a month; the whole plan costs %s",
		r.cluster.Name, display.Count(len(servers), "server"), display.Money(cost.Cents(), prices.Currency), planned)
	if len(names) > 0 {
		left.Evidence = append(left.Evidence, display.Some(names, 10, ", "))
	}
	if balancer := r.cluster.API.LoadBalancer; balancer.Enabled {
		left.Evidence = append(left.Evidence, fmt.Sprintf("its API load balancer (%s) is billed too", balancer.Type))
	}
	return left
}

func namesAndCost(servers []*hetznerdata.Server, prices *hetznerdata.Prices) (names []string, cost hetznerdata.Money) {
	for _, server := range servers {
		names = append(names, server.Name)
		cost += prices.Server(hetznerdata.Placed{Type: server.GetType(), Location: server.GetLocation()}, server.GetPublicIpv4() != "", server.Backups)
	}
	slices.Sort(names)
	return names, cost
}
