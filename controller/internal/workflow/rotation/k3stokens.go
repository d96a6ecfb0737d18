package rotation

import (
	"context"

	"github.com/hkctl/hkctl/controller/internal/adapter/clusterstate"
	"github.com/hkctl/hkctl/controller/internal/adapter/pki"
	"github.com/hkctl/hkctl/controller/internal/model/node"
	"github.com/hkctl/hkctl/controller/internal/model/record"
	hkctlv1 "github.com/hkctl/hkctl/proto/hkctl/v1"
)

// A running k3s server accepts only the passwords that it started with, and a
// starting one only the server password that etcd's bootstrap data is encrypted with. So:
//
//  1. The new passwords are recorded. Each server's agent gets both server passwords until the
//     end, and tries the other whenever k3s exits. That needs no controller, and so no quorum.
//  2. One server runs `k3s token rotate`.
//  3. At once every server's files get the new server password, whatever its revision.
//  4. A revision with the next token epoch has the rollout engine restart every
//     node. The agent password goes by a server's epoch, and a worker is given
//     that of the server which it joins through.

func (f Workflow) beginK3sTokens(ctx context.Context) error {
	return f.Store.Update(ctx, func(r *hkctlv1.Record) error {
		if actor := r.GetRotation().GetRequestedBy(); record.EndRotationStep(r, stepK3sTokens) {
			r.Secrets.K3SRotation = &hkctlv1.K3SRotation{NextServerPassword: pki.NewToken(), NextAgentPassword: pki.NewToken(), RequestedBy: actor}
		}
		return nil
	})
}

func (f Workflow) continueK3sTokens(w clusterstate.World) action {
	if w.GetSecrets().GetK3SRotation().GetNextServerPassword() == "" {
		if !restarted(w) {
			return action{waitingFor: "every node to restart with the new k3s tokens"}
		}
		return action{"the end of the rotation to be recorded", f.finishK3sTokens}
	}
	for _, member := range w.Members() {
		// One that has the operation has had both passwords, and its state changes with each try.
		if w.Agents[member.GetName()].Connected && !holdsDesired(w, member) && !node.HasOperation(member, record.RotationPrefix) {
			return action{waitingFor: member.GetName() + " to take the new k3s token"}
		}
	}
	return action{"k3s to encrypt its keys with the new token", f.encrypt}
}

// encrypt is steps 2 to 4.
func (f Workflow) encrypt(ctx context.Context) error {
	w := f.World()
	tokens := &hkctlv1.RotateToken{OldToken: w.K3sToken(w.Node(w.Self)), NewToken: w.GetSecrets().GetK3SRotation().GetNextServerPassword()}
	if tokens.GetNewToken() == "" {
		return nil
	}
	err := f.operate(ctx, &hkctlv1.Operation{Action: &hkctlv1.Operation_RotateToken{RotateToken: tokens}}, "the rotation of the k3s token", "k3s-tokens")
	if err != nil {
		return err
	}
	return f.Store.Update(ctx, func(r *hkctlv1.Record) error {
		secrets := r.GetSecrets()
		state := secrets.GetK3SRotation()
		if state.GetNextServerPassword() != tokens.GetNewToken() {
			return nil
		}
		secrets.K3SRotation = &hkctlv1.K3SRotation{
			PreviousServerPassword: secrets.GetK3SServerPassword(), PreviousAgentPassword: secrets.GetK3SAgentPassword(), RequestedBy: state.GetRequestedBy(),
		}
		secrets.K3SServerPassword, secrets.K3SAgentPassword = state.GetNextServerPassword(), state.GetNextAgentPassword()
		restartAll(r, state.GetRequestedBy(), false)
		record.DropRotationOperations(r)
		return nil
	})
}

func (f Workflow) finishK3sTokens(ctx context.Context) error {
	actor := f.Store.View().GetSecrets().GetK3SRotation().GetRequestedBy()
	err := f.Store.Update(ctx, func(r *hkctlv1.Record) error { r.Secrets.K3SRotation = nil; return nil })
	if err == nil {
		f.Events.Auditf(actor, "rotated", "", "every node has the new k3s tokens")
	}
	return err
}
