package bench

import (
	"context"
	"slices"
	"sync"
	"time"

	"github.com/hkctl/hkctl/controller/kube"
)

const recordSecret = "hkctl-record"

// commits notes when controllers write their record to Kubernetes, which is what commits a
// change. A controller's log would not do: the agents may have the change before it says so.
type commits struct {
	mu    sync.Mutex
	times []time.Time
}

// between returns the last commit in a span of time, or zero.
func (c *commits) between(from, to time.Time) time.Time {
	c.mu.Lock()
	defer c.mu.Unlock()
	for _, at := range slices.Backward(c.times) {
		if at.After(from) && at.Before(to) {
			return at
		}
	}
	return time.Time{}
}

type notingConnector struct {
	kube.Connector
	commits *commits
}

func (n notingConnector) Connect(ctx context.Context, kubeconfig []byte) (kube.Cluster, error) {
	cluster, err := n.Connector.Connect(ctx, kubeconfig)
	return notingCluster{cluster, n.commits}, err
}

type notingCluster struct {
	kube.Cluster
	commits *commits
}

func (n notingCluster) PutSecret(ctx context.Context, secret kube.Secret) (kube.Secret, error) {
	if secret.Name == recordSecret {
		n.commits.mu.Lock()
		n.commits.times = append(n.commits.times, time.Now())
		n.commits.mu.Unlock()
	}
	return n.Cluster.PutSecret(ctx, secret)
}
