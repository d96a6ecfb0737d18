package rollout

import (
	"context"
	"errors"
	"fmt"
	"slices"
	"strings"
	"time"

	"github.com/hkctl/hkctl/controller/internal/adapter/clusterstate"
	"github.com/hkctl/hkctl/controller/internal/base/sleep"
	"github.com/hkctl/hkctl/controller/internal/model/node"
	hkctlv1 "github.com/hkctl/hkctl/proto/hkctl/v1"
)

var errOwnServer = errors.New("no other controller has taken over, and this one cannot start its own server again")

func resizeOf(n *hkctlv1.NodeRecord, revision uint64) *hkctlv1.Task {
	return &hkctlv1.Task{
		Node: n.GetName(), Kind: resize, FromType: n.GetServer().GetType(), ToTypes: n.GetResizeTo(),
		Change: fmt.Sprintf("type of revision %d on %s", revision, n.GetPool()),
	}
}

// awaitOtherController lasts only on the node itself, whose controller hands the record over when it sees the task.
func (w work) awaitOtherController(ctx context.Context) error {
	return w.awaitGate(ctx, w.bootTimeout(), func(world clusterstate.World, _ *hkctlv1.NodeRecord) (string, error) {
		if w.name == world.Self {
			return "another controller to take over", nil
		}
		return "", nil
	})
}

func (w work) changeType(ctx context.Context) error { return w.setType(ctx, w.task.GetToTypes()) }

// changeTypeBack outlasts a fault at Hetzner, since nothing else would start the server again.
func (w work) changeTypeBack(ctx context.Context) error {
	for pauses := sleep.Doubling(time.Second, time.Minute); ; {
		err := w.setType(ctx, []string{w.task.GetFromType()})
		n := w.Store.View().Node(w.name)
		if err == nil || !node.HasMachine(n) || w.name == w.Self() {
			return err
		}
		stillOff := w.Machines.Unfence(ctx, n)
		if stillOff == nil {
			return err
		}
		if w.say(w.name, "waiting for Hetzner to start its server again: %v", stillOff); !sleep.For(ctx, pauses.NextBackOff()) {
			return stillOff
		}
	}
}

// setType returns once the server has one of the types, and its agent has spoken since.
func (w work) setType(ctx context.Context, types []string) error {
	if w.name == w.Self() {
		if err := w.Machines.Observe(ctx); err != nil {
			return err
		}
		if !slices.Contains(types, w.Store.View().Node(w.name).GetServer().GetType()) {
			return errOwnServer
		}
		return nil
	}
	w.say(w.name, "restarting as a %s", strings.Join(types, " or "))
	boot := w.Observed.Agent(w.name).Health.GetBootId()
	if err := w.Machines.Resize(ctx, w.Store.View().Node(w.name), types); err != nil {
		return err
	}
	started, limit := time.Now(), 2*w.bootTimeout()
	overdue, err := w.await(ctx, limit, func(world clusterstate.World, n *hkctlv1.NodeRecord) (string, error) {
		// A cut in power closes no connection, so the last report may be from before it.
		switch agent := world.Agents[w.name]; {
		case !slices.Contains(types, n.GetServer().GetType()):
			return "Hetzner to list its type", nil
		case agent.Health.GetBootId() == boot && agent.HeardAt.Before(started):
			return "its agent to reconnect", nil
		}
		return "", nil
	})
	if err == nil && overdue != "" {
		return fmt.Errorf("after %s it still waits for %s", limit, overdue)
	}
	return err
}
