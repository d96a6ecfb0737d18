// Package kubewatch connects to the local API server, and keeps the observations of Kubernetes current.
package kubewatch

import (
	"bytes"
	"context"
	"errors"
	"fmt"
	"io/fs"
	"sync"
	"time"

	"github.com/hkctl/hkctl/controller/internal/adapter/clusterstate"
	"github.com/hkctl/hkctl/controller/internal/adapter/hostfs"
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

// Run watches until the context ends. Every controller runs it.
func Run(ctx context.Context, shared *clusterstate.Shared, files hostfs.Files, connector kube.Connector) {
	var watchers sync.WaitGroup
	defer watchers.Wait()
	c := &connection{close: func() {}}
	defer func() { c.close() }()
	for pause := time.Duration(0); sleep.For(ctx, pause); {
		err := c.renew(ctx, shared.Store.View().Timeline(), files, connector)
		usable := c.cluster
		if err == nil {
			err = c.probe(ctx, shared)
		}
		// Nothing may be written to a cluster that is not ours.
		wrong := finding.In(err)
		if len(wrong) > 0 || err != nil && !c.watching {
			usable = nil
		}
		shared.Observed.Report(identitySource, observed.Report{Findings: wrong})
		shared.Observed.SetKubernetes(usable, err)
		if pause = probeWhileUp; err != nil {
			pause = min(max(time.Since(shared.Observed.Kubernetes().Since)/200, probeWhileDown), probeWhileUp)
		} else if !c.watching {
			c.watching = true
			cluster, ctx := c.cluster, c.ctx
			watchers.Go(func() {
				if err := cluster.WatchNodes(ctx, shared.Observed.SetKubernetesNodes); ctx.Err() == nil {
					shared.Log.Error("the watch of nodes ended", "err", err)
				}
			})
		}
	}
}

// renew connects again when k3s has written another kubeconfig, as it does when its certificates change,
// and after a restore, since a watch would wait for resource versions that are now in the future.
func (c *connection) renew(ctx context.Context, timeline string, files hostfs.Files, connector kube.Connector) error {
	kubeconfig, err := files.Read(layout.K3sKubeconfig)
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

func (c *connection) probe(ctx context.Context, shared *clusterstate.Shared) error {
	ctx, cancel := context.WithTimeout(ctx, probeTimeout)
	defer cancel()
	uid, err := c.cluster.Identity(ctx)
	if err != nil {
		return err
	}
	if view := shared.Store.View(); view != nil && view.Founded() && uid != view.GetFounding().GetKubeSystemUid() {
		return finding.K3sWrongCluster.Errorf("the API server on %s serves the cluster %s, not the recorded %s", shared.Self(), uid, view.GetFounding().GetKubeSystemUid())
	}
	return nil
}
