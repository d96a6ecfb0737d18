// Package membership ties the record to Kubernetes: it connects to the local
// API server, records the cluster's identity and who has joined, and keeps the
// nodes' labels, taints and annotations.
package membership

import (
	"bytes"
	"context"
	"errors"
	"fmt"
	"io/fs"
	"sync"
	"time"

	"github.com/hkctl/hkctl/controller/internal/adapter/core"
	"github.com/hkctl/hkctl/controller/internal/base/sleep"
	"github.com/hkctl/hkctl/controller/internal/model/finding"
	"github.com/hkctl/hkctl/controller/internal/model/observed"
	"github.com/hkctl/hkctl/controller/kube"
	"github.com/hkctl/hkctl/proto/layout"
)

const identitySource observed.Source = "identity"

const (
	// Every other node waits for the first answer, so it is asked for often.
	probeWhileDown = 150 * time.Millisecond
	probeWhileUp   = 2 * time.Second
	probeTimeout   = 5 * time.Second
)

// connection is a client for one kubeconfig.
type connection struct {
	kubeconfig []byte
	timeline   string
	cluster    kube.Cluster
	ctx        context.Context
	close      context.CancelFunc
	watching   bool
}

// Connect keeps the live state's view of Kubernetes current until the context ends.
func Connect(ctx context.Context, env *core.Env, connector kube.Connector) {
	var watchers sync.WaitGroup
	defer watchers.Wait()
	c := &connection{close: func() {}}
	defer func() { c.close() }()
	for pause := time.Duration(0); sleep.For(ctx, pause); {
		err := c.renew(ctx, env, connector)
		usable := c.cluster
		if err == nil {
			err = c.probe(ctx, env)
		}
		// Nothing may be written to a cluster that is not ours.
		wrong := finding.In(err)
		if len(wrong) > 0 || err != nil && !c.watching {
			usable = nil
		}
		env.Live.Report(identitySource, observed.Report{Findings: wrong})
		env.Live.SetKubernetes(usable, err)
		if pause = probeWhileUp; err != nil {
			pause = min(max(time.Since(env.Live.Kubernetes().Since)/200, probeWhileDown), probeWhileUp)
		} else if !c.watching {
			c.watching = true
			cluster, ctx := c.cluster, c.ctx
			watchers.Go(func() {
				if err := cluster.WatchNodes(ctx, env.Live.SetKubernetesNodes); ctx.Err() == nil {
					env.Log.Error("the watch of nodes ended", "err", err)
				}
			})
		}
	}
}

// renew connects again when k3s has written another kubeconfig, as it does when its certificates change,
// and after a restore, since a watch would wait for resource versions that are now in the future.
func (c *connection) renew(ctx context.Context, env *core.Env, connector kube.Connector) error {
	kubeconfig, err := env.ReadFile(layout.K3sKubeconfig)
	timeline := env.Store.View().Timeline()
	switch {
	case err != nil && c.cluster != nil:
		return nil
	case errors.Is(err, fs.ErrNotExist):
		return errors.New("k3s has not written its kubeconfig yet")
	case err != nil:
		return err
	case bytes.Equal(kubeconfig, c.kubeconfig) && timeline == c.timeline && c.cluster != nil:
		return nil
	}
	ctx, cancel := context.WithCancel(ctx)
	cluster, err := connector.Connect(ctx, kubeconfig)
	if err != nil {
		cancel()
		return fmt.Errorf("read %s: %w", layout.K3sKubeconfig, err)
	}
	c.close()
	*c = connection{kubeconfig: kubeconfig, timeline: timeline, cluster: cluster, ctx: ctx, close: cancel}
	return nil
}

func (c *connection) probe(ctx context.Context, env *core.Env) error {
	ctx, cancel := context.WithTimeout(ctx, probeTimeout)
	defer cancel()
	uid, err := c.cluster.Identity(ctx)
	if err != nil {
		return err
	}
	if view := env.Store.View(); view != nil && view.Founded() && uid != view.GetFounding().GetKubeSystemUid() {
		return finding.K3sWrongCluster.Errorf("the API server on %s serves the cluster %s, not the recorded %s", env.Self(), uid, view.GetFounding().GetKubeSystemUid())
	}
	return nil
}
