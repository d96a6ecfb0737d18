package rollout

import (
	"context"
	"errors"
	"time"

	"github.com/hkctl/hkctl/controller/internal/adapter/clusterstate"
	"github.com/hkctl/hkctl/controller/internal/adapter/store"
	"github.com/hkctl/hkctl/controller/internal/base/sleep"
	"github.com/hkctl/hkctl/controller/internal/model/finding"
	"github.com/hkctl/hkctl/controller/internal/model/node"
	"github.com/hkctl/hkctl/controller/internal/model/taskqueue"
	"github.com/hkctl/hkctl/controller/kube"
	hkctlv1 "github.com/hkctl/hkctl/proto/hkctl/v1"
)

const kubeRetry = 2 * time.Second

func (w work) bootTimeout() time.Duration { return w.Store.View().Spec.Controller.BootTimeout.Std() }

// await waits until check has nothing left to wait for, and gives what that was if the limit passes first.
func (w work) await(ctx context.Context, limit time.Duration, check func(clusterstate.World, *hkctlv1.NodeRecord) (string, error)) (overdue string, err error) {
	deadline := time.Now().Add(limit)
	err = w.Until(ctx, func(world clusterstate.World) (bool, error) {
		n := world.Node(w.name)
		if n == nil || node.IsGone(n) && !w.kind.removes() {
			return false, store.ErrNoSuchNode
		}
		if taskqueue.ByID(world.Record, w.task.GetId()) == nil {
			return false, errNothingToDo // It was cancelled.
		}
		waitingFor, err := check(world, n)
		if overdue = waitingFor; waitingFor != "" {
			w.say(w.name, "waiting for %s", waitingFor)
		}
		return waitingFor == "" || world.Now.After(deadline), err
	})
	return overdue, err
}

// withKubernetes rides out an API server that is restarting. A Node that does not exist needs nothing done.
func (w work) withKubernetes(ctx context.Context, call func(kube.Cluster) error) error {
	for deadline := time.Now().Add(w.bootTimeout()); ; {
		err := errors.New("k3s has not started")
		if cluster := w.Observed.Kubernetes().Cluster; cluster != nil {
			err = call(cluster)
		}
		switch {
		case err == nil, errors.Is(err, kube.ErrNotFound):
			return nil
		case len(finding.In(err)) > 0:
			return err
		case time.Now().After(deadline) || !sleep.For(ctx, kubeRetry):
			return finding.KubernetesDown.Errorf("Kubernetes does not take a change to %s: %v", w.name, err)
		}
	}
}
