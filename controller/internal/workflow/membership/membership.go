// Package membership ties the record to Kubernetes: it records the cluster's identity
// and who has joined, and keeps the nodes' labels, taints and annotations.
package membership

import (
	"cmp"
	"context"
	"fmt"
	"slices"
	"time"

	"github.com/hkctl/hkctl/controller/internal/adapter/clusterstate"
	"github.com/hkctl/hkctl/controller/internal/adapter/hostfs"
	"github.com/hkctl/hkctl/controller/internal/model/diagnose"
	"github.com/hkctl/hkctl/controller/internal/model/finding"
	"github.com/hkctl/hkctl/controller/internal/model/node"
	"github.com/hkctl/hkctl/controller/internal/model/nodespec"
	"github.com/hkctl/hkctl/controller/internal/model/observed"
	hkctlv1 "github.com/hkctl/hkctl/proto/hkctl/v1"
)

// Source names this workflow's report.
const Source observed.Source = "membership"

// Run reconciles until the context ends. Only the active controller runs it.
func Run(ctx context.Context, shared *clusterstate.Shared, files hostfs.Files) {
	labels := newLabeller(ctx, shared)
	defer labels.jobs.Wait()
	reports := shared.NewJobs(ctx, finding.NodeUpdateFailing)
	defer reports.Wait()
	remnants := shared.NewJobs(ctx, finding.NodeUpdateFailing)
	defer remnants.Wait()
	var missed missedSince
	shared.Reconcile(ctx, Source, func(w clusterstate.World) observed.Report {
		report := observed.Report{Attempt: w.GetAttempt()}
		missed = missed.next(w)
		err := recordJoins(ctx, shared, w, missed)
		if err == nil {
			err = redirectJoiners(ctx, shared, w)
		}
		switch {
		case err != nil || w.Founded():
		case w.Kubernetes.Up:
			err = recordFounding(ctx, shared, files, w)
		default:
			err = foundAgain(ctx, shared, w)
		}
		requestReports(reports, w)
		report.WaitingFor = labels.pass(w)
		report.Findings = slices.Concat(finding.Explain(err, finding.RecordUnsaved), labels.jobs.Findings(), keepRemnantsOut(remnants, w))
		return report
	})
}

// missedSince holds when each node that runs k3s was first found missing from Kubernetes.
type missedSince map[string]time.Time

func (m missedSince) next(w clusterstate.World) missedSince {
	next := missedSince{}
	for _, n := range w.SortedNodes() {
		if name := n.GetName(); node.HasMachine(n) && !node.IsLeaving(n) && diagnose.Unregistered(w.Snapshot, name, w.Now) {
			next[name] = cmp.Or(m[name], w.Now)
		}
	}
	return next
}

// outlivedItsNode needs word from the agent since. That of a deleted server seems connected for some time yet.
func (m missedSince) outlivedItsNode(w clusterstate.World, name string) bool {
	since, missed := m[name]
	return missed && w.Agents[name].HeardAt.After(since)
}

// recordJoins notes the nodes that have become Ready, and restarts k3s once on any that runs without having registered.
func recordJoins(ctx context.Context, shared *clusterstate.Shared, w clusterstate.World, missed missedSince) error {
	var joined, voting, unregistered, registered []string
	for _, n := range w.SortedNodes() {
		name := n.GetName()
		_, known := w.Kubernetes.Nodes[name]
		restarted := node.HasOperation(n, diagnose.RegistrationRestart)
		switch {
		case !node.HasJoined(n) && node.HoldOf(n) == node.NoHold && isReady(w, n):
			joined = append(joined, name)
		case beganToVote(w, n):
			voting = append(voting, name)
		case restarted && known:
			registered = append(registered, name)
		case !restarted && missed.outlivedItsNode(w, name):
			unregistered = append(unregistered, name)
		}
	}
	if len(joined)+len(voting)+len(unregistered)+len(registered) == 0 {
		return nil
	}
	err := shared.Store.Update(ctx, func(r *hkctlv1.Record) error {
		nodes := r.GetNodes()
		for _, name := range joined {
			node.Join(nodes[name], w.Now)
			node.DropOperations(nodes[name], rejoinPrefix)
		}
		for _, name := range voting {
			node.NoteVote(nodes[name])
		}
		for _, name := range registered {
			node.DropOperations(nodes[name], diagnose.RegistrationRestart)
		}
		for _, name := range unregistered {
			node.Ask(nodes[name], nodespec.RestartK3s(fmt.Sprint(diagnose.RegistrationRestart, w.Now.Unix()), nodes[name]))
		}
		return nil
	})
	if err != nil {
		return err
	}
	for _, name := range joined {
		shared.Events.Infof("joined", name, "%s has joined", name)
	}
	for _, name := range unregistered {
		shared.Events.Infof("repaired", name, "k3s runs on %s and Kubernetes has no such node, so k3s is restarted once", name)
	}
	return nil
}

// beganToVote rests on k3s, which is not active while it is only a learner. A held node has the etcd of before a restore.
func beganToVote(w clusterstate.World, n *hkctlv1.NodeRecord) bool {
	return node.IsControlPlane(n) && !node.HasJoined(n) && !node.HasVoted(n) && node.HoldOf(n) == node.NoHold &&
		len(w.Members()) > 0 && w.Agents[n.GetName()].K3sActive()
}

// isReady asks more than that a node be up: its agent must have seen its work begin.
func isReady(w clusterstate.World, n *hkctlv1.NodeRecord) bool {
	if node.RunsK3s(n) {
		return w.UpWithAgent(n) && w.K3sUp(n.GetName(), w.Now)
	}
	return w.UpWithAgent(n) && n.GetServer().GetPrivateIp() != "" && w.HasApplied(n.GetName())
}
