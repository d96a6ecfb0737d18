package addons

import (
	"errors"
	"strings"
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

func TestMissingTargetIsPointedOutOnceForEachChangeOfNodes(t *testing.T) {
	inWorld(t, func(w *world) {
		expectAnnotations := func(want int) {
			t.Helper()
			w.pass(10 * time.Minute)
			defer w.lock()()
			if got := strings.Count(strings.Join(w.writes, "\n"), "annotate traefik"); got != want {
				w.Fatalf("the Service was annotated %d times, want %d", got, want)
			}
		}
		w.apply()
		expectAnnotations(0)
		w.setNodes(3)
		expectAnnotations(0)
		for missed := 1; missed <= 2; missed++ {
			w.setNodes(3 + missed)
			w.change(func() { w.targets.Healthy = 3 })
			expectAnnotations(missed)
		}
	})
}
