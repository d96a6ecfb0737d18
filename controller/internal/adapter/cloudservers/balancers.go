package cloudservers

import (
	"context"
	"slices"

	"github.com/hkctl/hkctl/controller/internal/adapter/provision"
	"github.com/hkctl/hkctl/controller/internal/model/observed"
)

// ObserveBalancers notes which of the API's and the ingress's load balancers are gone or changed, unless it has just looked.
// It asks by ID, since absence from a listing proves nothing. The listing of servers reports a Hetzner that fails.
func (s *Servers) ObserveBalancers(ctx context.Context) {
	w := s.World()
	ids := []int64{w.GetInfrastructure().GetApiLoadBalancer().GetId()}
	// One that an apply is still working on differs from the spec for a good reason.
	settled := map[int64]bool{ids[0]: w.HetznerSound && w.HetznerChecked == w.GetAttempt()}
	report := w.Reports[observed.AddonsSource]
	for _, addon := range report.Addons {
		ids = append(ids, addon.GetBalancerId())
		settled[addon.GetBalancerId()] = addon.GetReady() && report.Attempt == w.GetAttempt()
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
	repairs := observed.BalancerRepairs{Attempt: w.GetAttempt(), Needed: map[int64][]string{}}
	for _, id := range ids {
		switch balancer, _, err := s.Client().API.LoadBalancer.GetByID(ctx, id); {
		case err != nil:
			return
		case balancer == nil:
			s.Observed.NoteBalancerGone(id)
		case settled[id]:
			if needed := provision.BalancerRepairs(ctx, s.Client(), w.Spec, w.Record, balancer); len(needed) > 0 {
				repairs.Needed[id] = needed
			}
		}
	}
	s.Observed.SetBalancerRepairs(repairs)
}
