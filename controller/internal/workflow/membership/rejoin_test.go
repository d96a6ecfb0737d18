package membership

import (
	"slices"
	"testing"
	"time"

	"google.golang.org/protobuf/types/known/timestamppb"

	"github.com/hkctl/hkctl/controller/internal/adapter/clusterstate"
	"github.com/hkctl/hkctl/controller/internal/model/observed"
	"github.com/hkctl/hkctl/controller/internal/model/record"
	"github.com/hkctl/hkctl/controller/internal/model/spec"
	hkctlv1 "github.com/hkctl/hkctl/proto/hkctl/v1"
	"github.com/hkctl/hkctl/proto/layout"
)

func TestOnlyAJoinFromBeforeATakeoverIsRestarted(t *testing.T) {
	active := time.Date(2026, 1, 1, 0, 0, 0, 0, time.UTC)
	at := func(d time.Duration) *timestamppb.Timestamp { return timestamppb.New(active.Add(d)) }
	for name, c := range map[string]struct {
		founder         string
		selfJoined, k3s *timestamppb.Timestamp
		expectsARestart bool
	}{
		"the founder has yet to join":      {"cp-1", nil, at(time.Second), false},
		"the founder joined in this term":  {"cp-1", at(5 * time.Second), at(time.Second), false},
		"the founder has taken over again": {"cp-1", at(-time.Hour), at(-time.Second), true},
		"another has taken over":           {"cp-0", at(-time.Hour), at(-time.Second), true},
		"it began well after the takeover": {"cp-0", at(-time.Hour), at(15 * time.Second), false},
	} {
		t.Run(name, func(t *testing.T) {
			text, err := spec.Marshal(&spec.Cluster{Version: 1, Name: "prod"})
			if err != nil {
				t.Fatal(err)
			}
			view, err := record.NewView(&hkctlv1.Record{
				Format: record.Format, Revisions: []*hkctlv1.Revision{{Number: 1, Spec: text}},
				Founding: &hkctlv1.Founding{Founder: c.founder, KubeSystemUid: "uid"},
				Nodes: map[string]*hkctlv1.NodeRecord{
					"cp-1":   {Name: "cp-1", Role: hkctlv1.Role_ROLE_CONTROL_PLANE, JoinedAt: c.selfJoined},
					"worker": {Name: "worker", Role: hkctlv1.Role_ROLE_WORKER},
				},
			}, nil)
			if err != nil {
				t.Fatal(err)
			}
			now := at(rejoinAfter + time.Second)
			starting := &hkctlv1.UnitHealth{Name: layout.K3sAgentUnit, ActiveState: "activating", Since: c.k3s}
			w := clusterstate.World{View: view, Self: "cp-1", Now: now.AsTime(), Snapshot: observed.Snapshot{
				Standing: observed.Standing{Active: true, Changed: active},
				Agents: map[string]observed.Agent{"worker": {
					Connected: true, HeardAt: now.AsTime(), Health: &hkctlv1.NodeHealth{Clock: now, Units: []*hkctlv1.UnitHealth{starting}},
				}},
			}}
			if got := misdirected(w); slices.Contains(got, "worker") != c.expectsARestart {
				t.Errorf("restarts %v", got)
			}
		})
	}
}
