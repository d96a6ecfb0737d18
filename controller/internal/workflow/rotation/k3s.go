package rotation

import (
	"context"
	"crypto/rand"
	"errors"
	"slices"
	"strings"
	"time"

	"google.golang.org/protobuf/proto"
	"google.golang.org/protobuf/types/known/timestamppb"

	"github.com/hkctl/hkctl/controller/internal/adapter/clusterstate"
	"github.com/hkctl/hkctl/controller/internal/adapter/pki"
	"github.com/hkctl/hkctl/controller/internal/base/sleep"
	"github.com/hkctl/hkctl/controller/internal/model/finding"
	"github.com/hkctl/hkctl/controller/internal/model/node"
	"github.com/hkctl/hkctl/controller/internal/model/observed"
	"github.com/hkctl/hkctl/controller/internal/model/record"
	"github.com/hkctl/hkctl/controller/internal/model/taskqueue"
	hkctlv1 "github.com/hkctl/hkctl/proto/hkctl/v1"
)

// A running k3s server accepts only the passwords that it started with, and a
// starting one only the server password that etcd's bootstrap data is encrypted with. So:
//
//  1. The new passwords are recorded, and not yet used.
//  2. One server runs `k3s token rotate`, which can be repeated on any that has not restarted.
//  3. At once every server's files get the new server password, whatever its
//     revision, so that neither a reboot nor a put-back brings the dead one back.
//  4. A revision with the next token epoch has the rollout engine restart every
//     node. The agent password goes by a server's epoch, and a worker is given
//     that of the server which it joins through.

// Source names this workflow's report.
const Source observed.Source = "rotation"

const (
	operationLimit = 2 * time.Minute
	// A failure may have come after etcd was changed, so it is not left at one try.
	tries      = 3
	retryPause = 5 * time.Second
)

// K3sTokens begins a rotation, or resumes the one under way.
func K3sTokens(ctx context.Context, shared *clusterstate.Shared, actor string) (*hkctlv1.RotateResponse, error) {
	w, reply := shared.World(), new(hkctlv1.RotateResponse)
	err := shared.Store.Update(ctx, func(r *hkctlv1.Record) error {
		if reply.Repeated = r.GetSecrets().GetK3SRotation() != nil; !reply.GetRepeated() {
			if reason := obstacle(r, w); reason != "" {
				return finding.Refusal(finding.RotationRefused.Newf("the k3s tokens cannot be rotated now: %s", reason))
			}
			r.Secrets.K3SRotation = &hkctlv1.K3SRotation{NextServerPassword: pki.NewToken(), NextAgentPassword: pki.NewToken(), RequestedBy: actor}
		}
		taskqueue.ClearHalt(r)
		reply.Attempt = record.Retry(r)
		return nil
	})
	switch {
	case err != nil:
	case reply.GetRepeated():
		shared.Events.Auditf(actor, "rotation-resumed", "", "%s resumed the rotation of the k3s tokens", actor)
	default:
		shared.Events.Auditf(actor, "rotation-begun", "", "%s began to rotate the k3s tokens", actor)
	}
	return reply, err
}

// obstacle says why a rotation may not begin, or returns "". A server that
// misses step 2 has a copy of etcd that the new password does not open.
func obstacle(r *hkctlv1.Record, w clusterstate.World) string {
	switch state := r.GetRollout(); {
	case state.GetPaused():
		return "the rollout is paused"
	case state.GetHalt() != nil:
		return "a rollout has stopped"
	case len(state.GetTasks()) > 0:
		return "a rollout is under way"
	}
	for _, n := range w.SortedNodes() {
		switch name := n.GetName(); {
		case node.IsControlPlane(n) && !w.UpWithAgent(n):
			return name + " is not healthy"
		case !node.IsGone(n) && n.GetRevision() != record.Current(r).GetNumber():
			return name + " has yet to take the last revision"
		}
	}
	return ""
}

// Run carries rotations of the k3s tokens through, until the context ends.
func Run(ctx context.Context, shared *clusterstate.Shared) {
	jobs := shared.NewJobs(ctx, finding.RecordUnsaved)
	defer jobs.Wait()
	var attempt uint64
	shared.Reconcile(ctx, Source, func(w clusterstate.World) observed.Report {
		if w.GetAttempt() != attempt {
			attempt = w.GetAttempt()
			jobs.Forgive()
		}
		report, state := observed.Report{Attempt: attempt}, w.GetSecrets().GetK3SRotation()
		step := func(name, waitingFor string, work func(context.Context, *clusterstate.Shared) error) {
			jobs.Once(name, w.GetSecrets().GetK3SServerPassword(), func(ctx context.Context) error { return work(ctx, shared) })
			report.WaitingFor = []string{waitingFor}
		}
		switch {
		case state == nil:
			jobs.Keep(func(string) bool { return false })
		case state.GetNextServerPassword() != "" && lockedOut(w):
			step("switch", "the servers to be given the new k3s token", switchOver)
		case state.GetNextServerPassword() != "":
			step("encrypt", "k3s to encrypt its keys with the new token", encrypt)
			report.Findings = jobs.Findings()
		case restarted(w):
			step("finish", "the end of the rotation to be recorded", finish)
		default:
			report.WaitingFor = []string{"every node to restart with the new k3s tokens"}
		}
		report.Changing = state != nil
		return report
	})
}

// lockedOut reports whether a server fails to start with the old password,
// which shows that step 2 took effect although no result has said so.
func lockedOut(w clusterstate.World) bool {
	return slices.ContainsFunc(w.Members(), func(node *hkctlv1.NodeRecord) bool {
		return !w.Agents[node.GetName()].K3sActive() && w.Evidence().OfNode(node).Has(finding.K3sBadToken)
	})
}

func encrypt(ctx context.Context, shared *clusterstate.Shared) error {
	for try := 1; ; try++ {
		w := shared.World()
		if w.GetSecrets().GetK3SRotation().GetNextServerPassword() == "" {
			return nil
		}
		name, operation := assignment(w)
		_, failure := shared.Operate(ctx, name, operation, "the rotation of the k3s token", operationLimit)
		if failure == nil {
			return switchOver(ctx, shared)
		}
		if err := shared.Store.Update(ctx, func(r *hkctlv1.Record) error { record.DropTokenRotations(r); return nil }); err != nil {
			return errors.Join(failure, err)
		}
		if try == tries || !sleep.For(ctx, retryPause) {
			f := finding.Explain(failure, finding.OperationFailed)[0]
			f.Fix = "Mend the cause, and run `hkctl rotate k3s-tokens` again. Until then, avoid restarting a control plane."
			return finding.List{f}.Err()
		}
	}
}

// assignment returns the operation that a server already has, or else a new one for a server that runs.
func assignment(w clusterstate.World) (string, *hkctlv1.Operation) {
	name := w.Self
	for _, node := range w.Members() {
		for _, operation := range node.GetOperations() {
			if strings.HasPrefix(operation.GetId(), record.TokenRotationPrefix) {
				return node.GetName(), operation
			}
		}
		if !w.Agents[name].K3sActive() && w.Agents[node.GetName()].K3sActive() {
			name = node.GetName()
		}
	}
	tokens := &hkctlv1.RotateToken{OldToken: w.K3sToken(w.Node(name)), NewToken: w.GetSecrets().GetK3SRotation().GetNextServerPassword()}
	return name, &hkctlv1.Operation{Id: record.TokenRotationPrefix + strings.ToLower(rand.Text()[:12]), Action: &hkctlv1.Operation_RotateToken{RotateToken: tokens}}
}

// switchOver is steps 3 and 4, in one write.
func switchOver(ctx context.Context, shared *clusterstate.Shared) error {
	return shared.Store.Update(ctx, func(r *hkctlv1.Record) error {
		secrets := r.GetSecrets()
		state := secrets.GetK3SRotation()
		if state.GetNextServerPassword() == "" {
			return nil
		}
		secrets.K3SRotation = &hkctlv1.K3SRotation{PreviousAgentPassword: secrets.GetK3SAgentPassword(), RequestedBy: state.GetRequestedBy()}
		secrets.K3SServerPassword, secrets.K3SAgentPassword = state.GetNextServerPassword(), state.GetNextAgentPassword()
		next := proto.CloneOf(record.Current(r))
		next.Number, next.TokenEpoch = next.GetNumber()+1, next.GetTokenEpoch()+1
		next.Author, next.Time, next.Unattended = state.GetRequestedBy(), timestamppb.Now(), false
		r.Revisions = append(r.Revisions, next)
		record.DropTokenRotations(r)
		return nil
	})
}

// restarted reports whether no node runs, or may be put back to, the epoch before.
func restarted(w clusterstate.World) bool {
	behind := func(number uint64) bool {
		revision, _ := w.Revision(number)
		return revision.GetTokenEpoch() != w.Current().GetTokenEpoch()
	}
	return !slices.ContainsFunc(w.SortedNodes(), func(n *hkctlv1.NodeRecord) bool { return !node.IsGone(n) && behind(n.GetRevision()) }) &&
		!slices.ContainsFunc(w.GetRollout().GetTasks(), func(task *hkctlv1.Task) bool { return behind(task.GetFromRevision()) })
}

func finish(ctx context.Context, shared *clusterstate.Shared) error {
	actor := shared.Store.View().GetSecrets().GetK3SRotation().GetRequestedBy()
	err := shared.Store.Update(ctx, func(r *hkctlv1.Record) error { r.Secrets.K3SRotation = nil; return nil })
	if err == nil {
		shared.Events.Auditf(actor, "rotated", "", "every node runs with the new k3s tokens that %s asked for", actor)
	}
	return err
}
