package addons

import (
	"errors"
	"testing"
	"time"

	"github.com/hkctl/hkctl/controller/internal/model/finding"
	"github.com/hkctl/hkctl/controller/kube"
)

// CCM 167: a Service got no load balancer, and only its events said why.
func TestServiceWithoutLoadBalancerShowsItsEvents(t *testing.T) {
	inWorld(t, func(w *world) {
		const complaint = "neither location nor network-zone set"
		w.services["traefik"] = kube.Service{Namespace: "traefik", Name: "traefik", Events: []kube.Event{
			{Reason: "EnsuringLoadBalancer"}, {Warning: true, Reason: "SyncLoadBalancerFailed", Message: complaint},
		}}
		w.apply()
		w.expectError(schedulerGrace+time.Second, finding.ServiceNoLoadBalancer, "traefik/traefik", "SyncLoadBalancerFailed: "+complaint)
	})
}

func TestSilentServiceIsGivenTimeAndThenNamed(t *testing.T) {
	inWorld(t, func(w *world) {
		w.services["traefik"] = kube.Service{Namespace: "traefik", Name: "traefik"}
		w.apply()
		w.expectNoErrorFor(addressGrace - time.Second)
		w.expectError(2*time.Second, finding.ServiceNoLoadBalancer)
	})
}

func TestIngressNeedsAHealthyTarget(t *testing.T) {
	inWorld(t, func(w *world) {
		w.targets = Targets{Unhealthy: []string{"prod-general-1"}}
		w.apply()
		w.expectWaitingFor("traefik: the load balancer of Service traefik/traefik has no healthy target yet")
		w.expectNoErrorFor(time.Minute)
		w.expectError(time.Minute, finding.LoadBalancerUnhealthy, "prod-general-1")
		w.change(func() { w.targets = Targets{Healthy: 1} })
		w.expectReadyWithin(slowTargetPoll + slowPoll)

		w.change(func() { w.targets, w.targetErr = Targets{}, errors.New("unauthorized") })
		w.pass(time.Hour)
		w.expectReadyWithin(0)
	})
}

func TestServiceLBAsksHetznerNothing(t *testing.T) {
	inWorld(t, func(w *world) {
		w.spec.Workers = nil
		w.converge()
		if w.targetCalls > 0 {
			w.Errorf("asked %d times", w.targetCalls)
		}
	})
}
