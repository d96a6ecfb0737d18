package rollout

import (
	"context"
	"slices"
	"strings"
	"time"

	"github.com/hkctl/hkctl/controller/internal/adapter/core"
	"github.com/hkctl/hkctl/controller/internal/model/finding"
	"github.com/hkctl/hkctl/controller/internal/model/record"
	hkctlv1 "github.com/hkctl/hkctl/proto/hkctl/v1"
)

// Pause keeps new tasks from starting, or lets them start again, even after a failure. It returns the attempt to watch for.
func Pause(ctx context.Context, env *core.Env, actor string, paused bool) (attempt uint64, err error) {
	err = env.Store.Update(ctx, func(r *hkctlv1.Record) error {
		if stateOf(r).Paused = paused; !paused {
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
		env.Events.Auditf(actor, "rollout-"+verb, "", "%s %s the rollout", actor, verb)
	}
	return attempt, err
}

func resume(r *hkctlv1.Record) {
	stateOf(r).Halt = nil
	record.Retry(r)
}

// Queue asks for a task on each of the nodes, and returns the attempt to watch for.
func Queue(ctx context.Context, env *core.Env, actor string, kind hkctlv1.TaskKind, nodes []*hkctlv1.NodeRecord) (attempt uint64, err error) {
	var tasks []*hkctlv1.Task
	var names []string
	now := time.Now()
	for _, node := range slices.Backward(nodes) {
		if refusal := refuse(env.Store.View(), kind, node); refusal != nil {
			return 0, finding.Refusal(refusal)
		}
		task := &hkctlv1.Task{Node: node.GetName(), Kind: kind}
		if kind == updateOS {
			task.Change = osChange(node, now)
		}
		tasks, names = append(tasks, task), append(names, node.GetName())
	}
	err = env.Store.Update(ctx, func(r *hkctlv1.Record) error {
		enqueue(stateOf(r), tasks)
		resume(r)
		attempt = r.GetAttempt()
		return nil
	})
	if err == nil {
		slices.Reverse(names)
		env.Events.Auditf(actor, "node-queued", "", "%s asked for the %s of %s", actor, verbs[kind].noun, strings.Join(names, ", "))
	}
	return attempt, err
}

func refuse(view *record.View, kind hkctlv1.TaskKind, node *hkctlv1.NodeRecord) *hkctlv1.Finding {
	name := node.GetName()
	switch {
	case kind != reboot && kind != updateOS && kind != remove && (kind != restart || !record.RunsK3s(node)):
		return finding.TaskRefused.Newf("that cannot be asked of %s", name)
	case node.GetServer() == nil:
		f := finding.TaskRefused.Newf("%s has no server yet", name)
		f.Fix = "Run `hkctl apply`."
		return f
	case kind == remove && record.IsControlPlane(node) && !slices.ContainsFunc(view.Members(), func(other *hkctlv1.NodeRecord) bool { return other != node && !other.GetGone() }):
		return finding.TaskRefused.Newf("%s is the only control plane, and has the only copy of etcd", name)
	case kind != remove && (node.GetGone() || node.GetEnrolment() == nil):
		f := finding.TaskRefused.Newf("%s has no agent to ask", name)
		f.Fix = finding.Fill("Run `hkctl node replace NODE`.", name, "")
		return f
	}
	return nil
}
