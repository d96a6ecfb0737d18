package diagnose_test

import (
	"strings"
	"testing"
	"time"

	ct "github.com/hkctl/hkctl/controller/internal/adapter/clusterstate/clustertest"
	"github.com/hkctl/hkctl/controller/internal/model/diagnose"
	"github.com/hkctl/hkctl/controller/internal/model/finding"
	hkctlv1 "github.com/hkctl/hkctl/proto/hkctl/v1"
)

func verdictOf(judge *diagnose.Judge, s *ct.Scene, waits ...string) diagnose.Verdict {
	w := s.World()
	account := diagnose.Account{Attempt: w.GetAttempt(), WaitingFor: waits}
	for _, n := range w.SortedNodes() {
		account.Nodes = append(account.Nodes, &hkctlv1.NodeStatus{Name: n.GetName()})
	}
	return judge.Verdict(w.Evidence(), account)
}

func TestWhatIsNotShownToBeWellIsAWaitAndThenAnError(t *testing.T) {
	for name, c := range map[string]struct {
		edit  ct.Edit
		waits []string
		first hkctlv1.Verdict
		after time.Duration
		want  finding.Kind
	}{
		"an agent that has just left": {ct.Silent(ct.Web1, time.Second), nil, hkctlv1.Verdict_VERDICT_UNSURE, 10 * time.Second, finding.NodeUnreachable},
		"the API server":              {ct.APIDown, nil, hkctlv1.Verdict_VERDICT_UNSURE, 30 * time.Second, finding.KubernetesDown},
		"a Node that was deleted": {
			func(s *ct.Scene) { delete(s.Seen.Kubernetes.Nodes, ct.Web1) }, nil, hkctlv1.Verdict_VERDICT_UNSURE, 61 * time.Second, finding.NodeDown,
		},
		"a wait with no deadline of its own": {nil, []string{"something"}, hkctlv1.Verdict_VERDICT_WORKING, 31 * time.Minute, finding.Stalled},
	} {
		judge, scene := new(diagnose.Judge), ct.New(t, 1, 1, c.edit)
		if got := verdictOf(judge, scene, c.waits...); got.Outcome != c.first || len(got.WaitingFor) == 0 {
			t.Errorf("%s: at first %+v", name, got)
		}
		scene.Now = scene.Now.Add(c.after)
		if got := verdictOf(judge, scene, c.waits...); got.Outcome != hkctlv1.Verdict_VERDICT_FAULTY || ct.Codes(got.Findings) != c.want.Code {
			t.Errorf("%s: later %+v", name, got)
		}
	}
}

func TestARejectedAgentIsReportedWithItsReason(t *testing.T) {
	w := ct.New(t, 1, 1, func(s *ct.Scene) {
		s.Programs = &hkctlv1.Programs{Version: "v2"}
		health := s.Seen.Agents[ct.Web1].Health
		health.RejectedAgentVersion, health.RejectedAgentReason = "v2", "the binary calls itself v1"
	}).World()
	if got := w.Evidence().OfNode(w.Node(ct.Web1)); len(got) != 1 || !strings.HasSuffix(got[0].GetMessage(), "v2 was rejected: the binary calls itself v1") {
		t.Errorf("found %v", got)
	}
}
