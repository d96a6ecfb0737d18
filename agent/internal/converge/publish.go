package converge

import (
	"cmp"
	"slices"
	"strings"

	"github.com/hkctl/hkctl/agent/internal/fault"
	"github.com/hkctl/hkctl/agent/internal/ops"
	"github.com/hkctl/hkctl/agent/internal/status"
	pb "github.com/hkctl/hkctl/proto/hkctl/v1"
)

// publish posts all that a pass has seen at once, so that the parts of a report agree.
func (e *Engine) publish() {
	health := &pb.NodeHealth{
		AppliedDigest:        e.applied,
		Repairs:              e.recentRepairs(),
		Operations:           e.operationResults(),
		PrivateInterface:     fault.Text(e.private),
		HasEtcdData:          e.etcdData,
		RejectedAgentVersion: e.ledger.Rejected.Version,
		RejectedAgentReason:  e.ledger.RejectedWhy,
		ControllerUpdate:     e.controllerUpdate(),
	}
	for _, want := range e.desired.GetUnits() {
		health.Units = append(health.Units, e.unitHealth(want))
	}
	var activities []string
	for _, t := range e.tracks {
		if t.problem != nil {
			health.Problems = append(health.Problems, t.problem)
		}
		if t.task != nil && t.task.item.step() != string(kindSpare) {
			activities = append(activities, t.task.drift.activity)
		}
	}
	for _, op := range e.operations {
		activities = append(activities, ops.Activity(op))
	}
	slices.Sort(activities)
	slices.SortFunc(health.Problems, func(a, b *pb.Problem) int {
		return cmp.Or(cmp.Compare(a.GetStep(), b.GetStep()), cmp.Compare(a.GetSubject(), b.GetSubject()))
	})
	health.Activity = fault.Text(cmp.Or(strings.Join(activities, ", "), e.waitingFor))
	e.Status.Post(status.Convergence, health, true)
}
