package membership

import (
	"context"
	"fmt"
	"slices"
	"strings"

	"google.golang.org/protobuf/types/known/timestamppb"

	"github.com/hkctl/hkctl/controller/internal/adapter/core"
	"github.com/hkctl/hkctl/controller/internal/model/diagnose"
	"github.com/hkctl/hkctl/controller/internal/model/finding"
	"github.com/hkctl/hkctl/controller/internal/model/observed"
	"github.com/hkctl/hkctl/controller/internal/model/record"
	hkctlv1 "github.com/hkctl/hkctl/proto/hkctl/v1"
)

// Source names this workflow's report.
const Source observed.Source = "membership"

// Run reconciles until the context ends. Only the active controller runs it.
func Run(ctx context.Context, env *core.Env) {
	defer env.Live.Withdraw(Source)
	labels := newLabeller(ctx, env)
	defer labels.jobs.Wait()
	reports := core.NewJobs(ctx, env, finding.NodeUpdateFailing)
	defer reports.Wait()
	env.Loop(ctx, func(w core.World) {
		report := observed.Report{Attempt: w.GetAttempt()}
		err := recordJoins(ctx, env, w)
		if err == nil {
			err = redirectJoiners(ctx, env, w)
		}
		switch {
		case err != nil || w.Founded():
		case w.Kubernetes.Up:
			err = recordFounding(ctx, env, w)
		default:
			err = foundAgain(ctx, env, w)
		}
		requestReports(reports, w)
		report.WaitingFor = labels.pass(w)
		report.Findings = slices.Concat(finding.Explain(err, finding.RecordUnsaved), labels.jobs.Findings())
		env.Live.Report(Source, report)
	})
}

// recordJoins notes the nodes that have become Ready, and restarts k3s once on any that runs without having registered.
func recordJoins(ctx context.Context, env *core.Env, w core.World) error {
	var joined, voting, unregistered, registered []string
	for _, node := range w.SortedNodes() {
		name := node.GetName()
		_, known := w.Kubernetes.Nodes[name]
		restarted := slices.ContainsFunc(node.GetOperations(), isRegistrationRestart)
		switch {
		case node.GetJoinedAt() == nil && hasJoined(env, w, node):
			joined = append(joined, name)
		case beganToVote(w, node):
			voting = append(voting, name)
		case restarted && known:
			registered = append(registered, name)
		case !restarted && !node.GetRetiring() && diagnose.Unregistered(w.Snapshot, name, w.Now):
			unregistered = append(unregistered, name)
		}
	}
	if len(joined)+len(voting)+len(unregistered)+len(registered) == 0 {
		return nil
	}
	err := env.Store.Update(ctx, func(r *hkctlv1.Record) error {
		for _, node := range record.Named(r, joined) {
			node.JoinedAt = timestamppb.New(w.Now)
			core.DropOperations(node, rejoinPrefix)
		}
		for _, node := range record.Named(r, voting) {
			node.Voting = node.GetHold() == ""
		}
		for _, node := range record.Named(r, registered) {
			node.Operations = slices.DeleteFunc(node.Operations, isRegistrationRestart)
		}
		for _, node := range record.Named(r, unregistered) {
			node.Operations = append(node.Operations, restartK3s(fmt.Sprint(diagnose.RegistrationRestart, w.Now.Unix()), node))
		}
		return nil
	})
	if err != nil {
		return err
	}
	for _, name := range joined {
		env.Events.Infof("joined", name, "%s has joined", name)
	}
	for _, name := range unregistered {
		env.Events.Infof("repaired", name, "k3s runs on %s and Kubernetes has no such node, so k3s is restarted once", name)
	}
	return nil
}

// beganToVote rests on k3s, which is not active while it is only a learner. A held node has the etcd of before a restore.
func beganToVote(w core.World, node *hkctlv1.NodeRecord) bool {
	return record.IsControlPlane(node) && node.GetJoinedAt() == nil && !node.GetVoting() && node.GetHold() == "" &&
		len(w.Members()) > 0 && w.Agents[node.GetName()].K3sActive()
}

func isRegistrationRestart(operation *hkctlv1.Operation) bool {
	return strings.HasPrefix(operation.GetId(), diagnose.RegistrationRestart)
}

func hasJoined(env *core.Env, w core.World, node *hkctlv1.NodeRecord) bool {
	agent := w.Agents[node.GetName()]
	if !record.RunsK3s(node) {
		return agent.Connected && node.GetServer().GetPrivateIp() != "" && agent.Health.GetAppliedDigest() == env.Desired.Of(w.View, node.GetName()).GetDigest()
	}
	return w.K3sUp(node.GetName(), w.Now) && w.Kubernetes.Serving(node.GetName())
}
