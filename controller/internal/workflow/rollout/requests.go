package rollout

import (
	"context"
	"fmt"
	"slices"
	"strings"
	"time"

	"github.com/hkctl/hkctl/controller/internal/adapter/clusterstate"
	"github.com/hkctl/hkctl/controller/internal/model/finding"
	"github.com/hkctl/hkctl/controller/internal/model/node"
	"github.com/hkctl/hkctl/controller/internal/model/record"
	"github.com/hkctl/hkctl/controller/internal/model/taskqueue"
	hkctlv1 "github.com/hkctl/hkctl/proto/hkctl/v1"
)

// Pause keeps new tasks from starting, or lets them start again, even after a failure. It returns the attempt to watch for.
func Pause(ctx context.Context, shared *clusterstate.Shared, actor string, paused bool) (attempt uint64, err error) {
	err = shared.Store.Update(ctx, func(r *hkctlv1.Record) error {
		if taskqueue.SetPaused(r, paused); !paused {
			resume(r)
		}
		attempt = r.GetAttempt()
		return nil
	})
	if err == nil {
		verb := "resumed"
		if paused {
			verb = "paused"
		}
		shared.Events.Auditf(actor, "rollout-"+verb, "", "%s %s the rollout", actor, verb)
	}
	return attempt, err
}

func resume(r *hkctlv1.Record) {
	taskqueue.ClearHalt(r)
	record.Retry(r)
}

// Queue asks for a task on each of the nodes, and returns the attempt to watch for.
func Queue(ctx context.Context, shared *clusterstate.Shared, actor string, kind hkctlv1.TaskKind, nodes []*hkctlv1.NodeRecord, approved []*hkctlv1.Loss) (attempt uint64, err error) {
	if err := Refuse(shared.Store.View(), kind, nodes); err != nil {
		return 0, err
	}
	var tasks []*hkctlv1.Task
	var names []string
	now := time.Now()
	for _, node := range slices.Backward(nodes) {
		task := &hkctlv1.Task{Node: node.GetName(), Kind: kind, ApprovedLosses: approved}
		if kind == updateOS {
			task.Change = osChange(node, now)
		}
		tasks, names = append(tasks, task), append(names, node.GetName())
	}
	err = shared.Store.Update(ctx, func(r *hkctlv1.Record) error {
		taskqueue.Add(r, tasks...)
		resume(r)
		attempt = r.GetAttempt()
		return nil
	})
	if err == nil {
		slices.Reverse(names)
		shared.Events.Auditf(actor, "node-queued", "", "%s asked for the %s of %s", actor, kinds[kind].noun, strings.Join(names, ", "))
	}
	return attempt, err
}

// Refuse says why a task cannot be asked of one of the nodes, or returns nil.
func Refuse(view *record.View, kind hkctlv1.TaskKind, nodes []*hkctlv1.NodeRecord) error {
	for _, n := range nodes {
		if refusal := refuse(view, kind, n); refusal != nil {
			return finding.Refusal(refusal)
		}
	}
	return nil
}

func refuse(view *record.View, kind hkctlv1.TaskKind, n *hkctlv1.NodeRecord) *hkctlv1.Finding {
	name := n.GetName()
	switch {
	case kinds[kind].askable == nil || !kinds[kind].askable(n):
		return finding.TaskRefused.Newf("that cannot be asked of %s", name)
	case node.IsTemporaryNAT(n):
		f := finding.TaskRefused.Newf("%s is only there while the NAT server is away", name)
		f.Fix = "Run `hkctl apply`, which deletes it once the NAT server is back."
		return f
	case n.GetServer() == nil:
		f := finding.TaskRefused.Newf("%s has no server yet", name)
		f.Fix = "Run `hkctl apply`."
		return f
	case kind == remove && !node.IsReplaceable(n):
		f := finding.TaskRefused.Newf("%s is an external machine, and hkctl never orders or reinstalls one", name)
		f.Fix = fmt.Sprintf("Let another join with `hkctl node invite %s NAME`, and then run `hkctl node remove %s`.", n.GetPool(), name)
		return f
	case kind == remove && node.HasOnlyCopy(view.SortedNodes(), n):
		return finding.TaskRefused.Newf("%s is the only control plane, and has the only copy of etcd", name)
	case kind != remove && (node.IsGone(n) || !node.HasEnrolled(n)):
		f := finding.TaskRefused.Newf("%s has no agent to ask", name)
		f.Fix = finding.Fill("Run `hkctl node replace NODE`.", name, "")
		return f
	}
	return nil
}
