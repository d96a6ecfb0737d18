package membership

import (
	"context"
	"fmt"
	"time"

	"github.com/hkctl/hkctl/controller/internal/adapter/clusterstate"
)

// requestEvery leaves a kubelet the time to answer.
const requestEvery = 15 * time.Second

// requestReports ends the wait of workers whose k3s wants a newer report from its own kubelet.
// Until it has one, k3s enforces no network policy there, and the hooks that follow k3s do not run.
// A request that fails costs only time, so it gives no finding.
func requestReports(jobs clusterstate.Jobs, w clusterstate.World) {
	waiting := map[string]bool{}
	for name := range w.GetNodes() {
		if w.AwaitsReport(name, w.Now) {
			waiting[name] = true
			agent := w.Agents[name]
			round := agent.Now(w.Now).Sub(agent.K3s().GetStartedAt().AsTime()) / requestEvery
			jobs.Once(name, fmt.Sprint(int(round)), func(ctx context.Context) error { return w.Kubernetes.Cluster.RequestReport(ctx, name) })
		}
	}
	jobs.Keep(func(name string) bool { return waiting[name] })
}
