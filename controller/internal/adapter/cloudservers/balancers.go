package cloudservers

import (
	"context"
	"slices"

	"github.com/hkctl/hkctl/controller/internal/model/observed"
)

// ObserveBalancers notes which of the API's and the ingress's load balancers are gone, unless it has just looked.
// It asks by ID, since absence from a listing proves nothing. The listing of servers reports a Hetzner that fails.
func (s *Servers) ObserveBalancers(ctx context.Context) {
	w := s.World()
	ids := []int64{w.GetInfrastructure().GetApiLoadBalancer().GetId()}
	for _, addon := range w.Reports[observed.AddonsSource].Addons {
		ids = append(ids, addon.GetBalancerId())
	}
	ids = slices.DeleteFunc(ids, func(id int64) bool { return id == 0 || w.GoneBalancers[id] })
	s.mu.Lock()
	recent := w.Now.Sub(s.balancersAt) < freshPerRequest
	if !recent {
		s.balancersAt = w.Now
	}
	s.mu.Unlock()
	if recent {
		return
	}
	for _, id := range ids {
		if balancer, _, err := s.Client().API.LoadBalancer.GetByID(ctx, id); err == nil && balancer == nil {
			s.Observed.NoteBalancerGone(id)
		}
	}
}
