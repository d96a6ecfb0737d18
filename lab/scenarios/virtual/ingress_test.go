package virtual

import (
	"net/http"
	"sync"
	"testing"
	"time"
)

// The CCM takes the nodes before it creates a load balancer. It drops the update
// for one that joins before the load balancer exists, and never looks again.
func TestWorkerThatJoinsWhileTheLoadBalancerIsCreatedBecomesATarget(t *testing.T) {
	t.Run("the only worker", func(t *testing.T) {
		inWorld(t, func(w world) {
			w.createBalancerAfterJoinOf("prod-general-1")
			w.Apply(cluster(1, 1), "--timeout", "1m")
			w.awaitTargets(1)
		})
	})
	t.Run("one of two", func(t *testing.T) {
		inWorld(t, func(w world) {
			w.Apply(cluster(1, 1, "addons: {traefik: {enabled: false}}"))
			w.createBalancerAfterJoinOf("prod-general-2")
			w.Apply(cluster(1, 2))
			w.awaitTargets(2)
		})
	})
}

// createBalancerAfterJoinOf holds up the request that creates a load balancer until the CCM has dealt with a new node.
func (w world) createBalancerAfterJoinOf(name string) {
	joined := func() bool {
		node, _ := w.Sim().Datastores()[0].Kubernetes.Node(name)
		return node.Initialised()
	}
	var once sync.Once
	w.API.BeforeRequest(func(r *http.Request) {
		if r.Method != http.MethodPost || r.URL.Path != "/v1/load_balancers" {
			return
		}
		once.Do(func() {
			if joined() {
				w.t.Errorf("%s joined too early to be missed", name)
			}
		})
		for !joined() && r.Context().Err() == nil {
			time.Sleep(100 * time.Millisecond)
		}
		time.Sleep(2 * time.Second)
	})
}

func (w world) awaitTargets(want int) {
	w.t.Helper()
	took := w.Eventually("every worker is a target", func() bool {
		balancers, err := w.API.Client().LoadBalancer.All(w.t.Context())
		return err == nil && len(balancers) == 1 && len(balancers[0].Targets) == want
	})
	if took > time.Minute {
		w.t.Errorf("a worker was no target for %s", took)
	}
}
