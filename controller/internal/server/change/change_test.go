package change_test

import (
	"slices"
	"strings"
	"testing"

	"google.golang.org/grpc/codes"
	"google.golang.org/grpc/status"

	"github.com/hkctl/hkctl/controller/internal/adapter/cloudservers"
	ct "github.com/hkctl/hkctl/controller/internal/adapter/clusterstate/clustertest"
	"github.com/hkctl/hkctl/controller/internal/model/finding"
	"github.com/hkctl/hkctl/controller/internal/model/loss"
	"github.com/hkctl/hkctl/controller/internal/model/node"
	"github.com/hkctl/hkctl/controller/internal/server/change"
	hkctlv1 "github.com/hkctl/hkctl/proto/hkctl/v1"
)

// request returns a planner for a cluster of three workers, and the request that leaves it with a number of them.
func request(t *testing.T, workers int, edits ...ct.Edit) (change.Planner, *hkctlv1.ApplyRequest) {
	s := ct.New(t, 1, 3, edits...)
	shared := s.Start(nil)
	s.Spec.Workers[0].Count = workers
	cloud := cloudservers.New(shared, ct.EmptyProject{})
	return change.Planner{Shared: shared, Machines: cloud, Hetzner: cloud.Client, Servers: cloud.All, Version: ct.Version},
		&hkctlv1.ApplyRequest{Id: "first", BaseRevision: 1, Revision: s.Revision()}
}

var alice = change.Operator{Name: "alice"}

func TestApplyDeletesOnlyWhatWasShownAndAllowed(t *testing.T) {
	for name, c := range map[string]struct {
		edit           ct.Edit
		allow          bool
		shown, refusal string
	}{
		"shown and allowed":      {nil, true, ct.Web3, ""},
		"not allowed":            {nil, false, ct.Web3, finding.DeleteNotAllowed.Code},
		"another was shown":      {nil, true, ct.Web2, finding.ApplyConflict.Code},
		"a dead worker is first": {ct.Dead(ct.Web1), true, ct.Web1, ""},
		"one died since":         {ct.Dead(ct.Web1), true, ct.Web3, finding.ApplyConflict.Code},
	} {
		p, in := request(t, 2, c.edit)
		in.AllowDelete, in.Approved = c.allow, &hkctlv1.Plan{Changes: []*hkctlv1.Change{{Kind: "server", Name: c.shown, Destructive: true, Loss: loss.Server(p.Store.View().Node(c.shown).GetServer().GetId())}}}
		before := p.Store.View()
		_, err := p.Apply(t.Context(), alice, in)
		switch after := p.Store.View(); {
		case ct.Codes(finding.In(err)) != c.refusal:
			t.Errorf("%s: got %v, want %q", name, err, c.refusal)
		case c.refusal != "" && after != before:
			t.Errorf("%s: a refused apply changed the record", name)
		case c.refusal == "" && !slices.Equal(after.Current().GetDeletableNodes(), []string{c.shown}):
			t.Errorf("%s: %v may be deleted (%v)", name, after.Current().GetDeletableNodes(), err)
		}
	}
}

func TestRepeatedApplyGetsItsReplyAndAStaleOneConflicts(t *testing.T) {
	p, in := request(t, 4)
	for range 2 {
		if reply, err := p.Apply(t.Context(), alice, in); err != nil || reply.GetRevision() != 2 || reply.GetAttempt() != 2 {
			t.Fatalf("got %v, %v; want revision 2 and attempt 2", reply, err)
		}
	}
	in.Id = "second"
	if _, err := p.Apply(t.Context(), change.Operator{Name: "bob"}, in); status.Code(err) != codes.Aborted || !strings.Contains(err.Error(), "alice") {
		t.Errorf("an apply from a stale plan got %v", err)
	}
}

func TestApplyOfTheSameFileEndsAHaltAndKeepsTheNode(t *testing.T) {
	p, in := request(t, 3, ct.Leaving(ct.Web1), func(s *ct.Scene) { s.Rollout.Halt = &hkctlv1.Finding{} })
	reply, err := p.Apply(t.Context(), alice, in)
	ct.Must(t, err)
	if view := p.Store.View(); reply.GetRevision() != 1 || reply.GetAttempt() != 2 || view.GetRollout().GetHalt() != nil || node.IsLeaving(view.Node(ct.Web1)) {
		t.Errorf("got %v, with the rollout %v and the node %v", reply, view.GetRollout(), view.Node(ct.Web1))
	}
}
