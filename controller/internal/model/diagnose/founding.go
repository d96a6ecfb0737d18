package diagnose

import (
	"slices"
	"time"

	"github.com/hkctl/hkctl/controller/internal/model/finding"
	"github.com/hkctl/hkctl/controller/internal/model/observed"
	"github.com/hkctl/hkctl/controller/internal/model/signature"
	hkctlv1 "github.com/hkctl/hkctl/proto/hkctl/v1"
)

// maxWipes bounds the tries, so that a cause which founding again does not mend is reported.
const maxWipes = 3

// Wipes returns the operations that have set a founder's files aside.
func Wipes(node *hkctlv1.NodeRecord) []*hkctlv1.Operation {
	return slices.DeleteFunc(slices.Clone(node.GetOperations()), func(o *hkctlv1.Operation) bool { return !o.GetWipeEtcd().GetKeys() })
}

// FounderCutShort reports whether the founder's first start left files that k3s cannot start from.
// Until the cluster is recorded as founded, no other node has joined, and nothing has been stored in it.
func (e *Evidence) FounderCutShort() bool {
	node := e.Node(e.GetFounding().GetFounder())
	agent := e.Agents[node.GetName()]
	return !e.Founded() && agent.Connected && len(Wipes(node)) < maxWipes && !e.foundingAgain() &&
		(agent.K3sFailing(e.Now) && signature.HalfWritten(agent.Exit.Cause, agent.Health.GetHasEtcdData()) || etcdHangs(agent, e.Now))
}

// etcdAnswersWithin is far longer than an etcd of one member takes to start.
const etcdAnswersWithin = time.Minute

// etcdHangs reports whether k3s has long waited for its own etcd. From a log that was cut short, etcd may neither start nor fail.
func etcdHangs(agent observed.Agent, now time.Time) bool {
	unit, now := agent.K3s(), agent.Now(now)
	if unit.GetActiveState() != "activating" || !agent.Health.GetHasEtcdData() || now.Sub(unit.GetSince().AsTime()) < etcdAnswersWithin {
		return false
	}
	for id, sign := range agent.Signs {
		if signature.Get(id).Kind.Code == finding.EtcdNoQuorum.Code && sign.Lasted() >= etcdAnswersWithin && now.Sub(sign.Last) < signLasts {
			return true
		}
	}
	return false
}

// foundingAgain reports whether what the founder's k3s last said is about files that are being set aside, or just were.
func (e *Evidence) foundingAgain() bool {
	node := e.Node(e.GetFounding().GetFounder())
	agent, wipes := e.Agents[node.GetName()], Wipes(node)
	if e.Founded() || len(wipes) == 0 {
		return false
	}
	switch result := agent.Result(wipes[len(wipes)-1].GetId()); result.GetState() {
	case hkctlv1.OperationState_OPERATION_STATE_FAILED:
		return false
	case hkctlv1.OperationState_OPERATION_STATE_SUCCEEDED:
		finished := result.GetFinishedAt().AsTime()
		return agent.Exit.At.Before(finished) && agent.Now(e.Now).Sub(finished) < signLasts+nextTryWithin
	default:
		return true
	}
}

// whileFoundingAgain shows a cause that no signature knows, since the files may not be to blame.
func (s subject) whileFoundingAgain(unit *hkctlv1.UnitHealth) finding.List {
	if !s.ownFailure() {
		return nil
	}
	found := s.exited(unit)
	found[0].Severity, found[0].Blocking = hkctlv1.Severity_SEVERITY_WARNING, false
	found[0].Fix = "Nothing yet: hkctl sets the files of k3s's first start aside, and tries again."
	return found
}
