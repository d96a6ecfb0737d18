package externalmachines

import (
	"context"
	"strings"
	"testing"
	"testing/synctest"

	"github.com/hkctl/hkctl/controller/internal/adapter/clusterstate"
	ct "github.com/hkctl/hkctl/controller/internal/adapter/clusterstate/clustertest"
	"github.com/hkctl/hkctl/controller/internal/model/finding"
	"github.com/hkctl/hkctl/controller/internal/model/loss"
	"github.com/hkctl/hkctl/controller/internal/model/node"
	hkctlv1 "github.com/hkctl/hkctl/proto/hkctl/v1"
)

const (
	running   = hkctlv1.OperationState_OPERATION_STATE_RUNNING
	succeeded = hkctlv1.OperationState_OPERATION_STATE_SUCCEEDED
	failed    = hkctlv1.OperationState_OPERATION_STATE_FAILED
)

// start returns a cluster whose worker is external. Its agent answers each operation with the next state, and is away if there is none.
func start(t *testing.T, answers ...hkctlv1.OperationState) Machines {
	shared := ct.New(t, 1, 1, ct.Silent(ct.Web1, 0), func(s *ct.Scene) { s.Nodes[ct.Web1].External = &hkctlv1.ExternalMachine{Id: -1} }).Start(nil)
	if len(answers) > 0 {
		session := shared.Observed.Connect(ct.Web1, &hkctlv1.NodeHealth{})
		ct.Background(t, func(ctx context.Context) {
			shared.Loop(ctx, func(w clusterstate.World) {
				health := &hkctlv1.NodeHealth{}
				for i, operation := range w.Node(ct.Web1).GetOperations() {
					health.Operations = append(health.Operations, &hkctlv1.OperationResult{Id: operation.GetId(), State: answers[i], Error: "a mount is busy"})
				}
				session.SetHealth(health)
			})
		})
	}
	return Machines{shared}
}

func TestReleaseAlwaysRevokesAndSaysWhatIsNotClean(t *testing.T) {
	for name, c := range map[string]struct {
		answers []hkctlv1.OperationState
		reason  string
	}{
		"it is cleaned":      {[]hkctlv1.OperationState{succeeded}, ""},
		"the third try does": {[]hkctlv1.OperationState{failed, failed, succeeded}, ""},
		"every try fails":    {[]hkctlv1.OperationState{failed, failed, failed}, "a mount is busy"},
		"it hangs":           {[]hkctlv1.OperationState{running}, "within 5m"},
		"its agent is away":  {nil, "did not answer"},
	} {
		t.Run(name, func(t *testing.T) {
			synctest.Test(t, func(t *testing.T) {
				m := start(t, c.answers...)
				ct.Must(t, m.Release(t.Context(), m.Store.View().Node(ct.Web1), loss.Approve(loss.ExternalNode(-1))))
				view := m.Store.View()
				if view.NodeWithID(node.IDOfServer(-1)) != nil {
					t.Error("its ID still counts")
				}
				if left := view.GetRemnants(); (len(left) == 0) != (c.reason == "") || len(left) > 0 && !strings.Contains(left[0].GetReason(), c.reason) {
					t.Errorf("got %v, want %q", left, c.reason)
				}
			})
		})
	}
}

func TestReleaseNeedsTheApprovalOfThatVeryMachine(t *testing.T) {
	synctest.Test(t, func(t *testing.T) {
		m := start(t, succeeded)
		err := m.Release(t.Context(), m.Store.View().Node(ct.Web1), loss.Approve(loss.ExternalNode(-2), loss.Server(0)))
		if n := m.Store.View().Node(ct.Web1); !finding.In(err).Has(finding.LossNotApproved) || len(n.GetOperations()) > 0 || node.IsLeaving(n) {
			t.Errorf("got %v and %v", err, n)
		}
	})
}
