package node

import (
	"fmt"
	"maps"
	"slices"
	"strings"
	"testing"
	"time"

	"google.golang.org/protobuf/types/known/timestamppb"

	"github.com/hkctl/hkctl/controller/internal/model/hetznerdata"
	"github.com/hkctl/hkctl/controller/internal/model/observed"
	"github.com/hkctl/hkctl/controller/internal/model/spec"
	"github.com/hkctl/hkctl/controller/kube"
	hkctlv1 "github.com/hkctl/hkctl/proto/hkctl/v1"
	"github.com/hkctl/hkctl/proto/layout"
)

// scene is a sound cluster that a controller on cp-1 has watched for an hour.
type scene struct {
	record *hkctlv1.Record
	spec   *spec.Cluster
	seen   observed.Snapshot
}

type change func(*scene)

var hourAgo = now.Add(-time.Hour)

func newScene(controlPlanes, workers int, changes ...change) *scene {
	s := &scene{
		record: &hkctlv1.Record{Active: "cp-1", Rollout: &hkctlv1.Rollout{}},
		spec: &spec.Cluster{
			ControlPlanes: []spec.Pool{{Name: "cp", Count: controlPlanes}}, Workers: []spec.Pool{{Name: "w", Count: workers}},
			Rollout: spec.Rollout{MaxUnavailable: 1},
		},
		seen: observed.Snapshot{
			Standing: observed.Standing{Active: true, Since: hourAgo}, Agents: map[string]observed.Agent{},
			Kubernetes: observed.Kubernetes{Up: true, Since: hourAgo, Nodes: map[string]kube.Node{}},
			Listing:    observed.Listing{At: now, Machines: map[string]observed.Machine{}},
		},
	}
	for _, pool := range s.spec.Pools() {
		for i := range pool.Count {
			name, unit := fmt.Sprint(pool.Name, "-", i+1), layout.K3sAgentUnit
			if pool.Role == spec.RoleControlPlane {
				unit = layout.K3sServerUnit
			}
			insert(s.record, &hkctlv1.NodeRecord{
				Name: name, Pool: pool.Name, Role: RoleOf(pool), Server: &hkctlv1.Server{}, Enrolment: &hkctlv1.Enrolment{}, JoinedAt: timestamppb.New(hourAgo),
			})
			s.seen.Kubernetes.Nodes[name] = kube.Node{Ready: true, ProviderID: "hcloud://1"}
			s.seen.Agents[name] = observed.Agent{Connected: true, Since: hourAgo, HeardAt: now.Add(-time.Second), Health: &hkctlv1.NodeHealth{
				Clock: timestamppb.New(now.Add(-time.Second)), Units: []*hkctlv1.UnitHealth{{Name: unit, ActiveState: "active", Since: timestamppb.New(hourAgo)}},
			}}
		}
	}
	for _, change := range changes {
		change(s)
	}
	return s
}

func (s *scene) roster() *Roster {
	sorted := slices.SortedFunc(maps.Values(s.record.GetNodes()), Compare)
	return NewRoster(s.record, s.spec, sorted, func(*hkctlv1.NodeRecord) string { return "" }, s.seen, now)
}

func (s *scene) node(name string) *hkctlv1.NodeRecord { return s.record.GetNodes()[name] }

func notReady(name string) change {
	return func(s *scene) { s.seen.Kubernetes.Nodes[name] = kube.Node{} }
}

func silent(name string, d time.Duration) change {
	return func(s *scene) { s.seen.Agents[name] = observed.Agent{Since: now.Add(-d), HeardAt: now.Add(-d)} }
}

func dead(name string) change {
	return func(s *scene) { notReady(name)(s); silent(name, time.Hour)(s) }
}

func unit(name, active, sub string, restarts uint32, d time.Duration) change {
	return func(s *scene) {
		u := s.seen.Agents[name].K3s()
		u.ActiveState, u.SubState, u.RecentRestarts, u.Since = active, sub, restarts, timestamppb.New(now.Add(-d))
	}
}

func listedOff(name string, ago time.Duration) change {
	return func(s *scene) {
		s.seen.Listing.Machines[name], s.seen.Listing.At = observed.Machine{Status: hetznerdata.StatusOff}, now.Add(-ago)
	}
}

func apiDown(d time.Duration) change {
	return func(s *scene) { s.seen.Kubernetes.Up, s.seen.Kubernetes.Since = false, now.Add(-d) }
}

func apiJustBack(s *scene) { s.seen.Kubernetes.Since = now.Add(-time.Second) }

func noNodesYet(s *scene) { s.seen.Kubernetes.Nodes = nil }

func justStarted(s *scene) {
	s.seen = observed.Snapshot{Standing: observed.Standing{Active: true, Since: now}, Kubernetes: observed.Kubernetes{Since: now}}
}

func stored(name string, edit func(*hkctlv1.NodeRecord)) change {
	return func(s *scene) { edit(s.node(name)) }
}

func gone(name string) change { return stored(name, func(n *hkctlv1.NodeRecord) { Lose(n) }) }

func unjoined(name string) change {
	return func(s *scene) { s.node(name).JoinedAt = nil; notReady(name)(s) }
}

func task(name string, step hkctlv1.TaskStep) change {
	return func(s *scene) {
		s.record.Rollout.Tasks = append(s.record.Rollout.Tasks, &hkctlv1.Task{Node: name, Step: step})
	}
}

func budget(n int) change { return func(s *scene) { s.spec.Rollout.MaxUnavailable = n } }

func TestHealth(t *testing.T) {
	nat := stored("w-1", func(n *hkctlv1.NodeRecord) { n.Role = hkctlv1.Role_ROLE_NAT })
	for name, c := range map[string]struct {
		node    string
		changes []change
		want    Health
	}{
		"all witnesses agree":                        {"w-1", nil, Up},
		"nothing is observed yet":                    {"w-1", []change{justStarted}, Unknown},
		"Kubernetes has not listed its nodes":        {"w-1", []change{noNodesYet}, Unknown},
		"the API is down and its last word is Ready": {"w-1", []change{apiDown(time.Hour)}, Unknown},
		"the API is down and its last word is not":   {"w-1", []change{apiDown(time.Hour), dead("w-1")}, Unknown},
		"its own API has just stopped answering":     {"cp-1", []change{apiDown(time.Second)}, Unknown},
		"its own API has long not answered":          {"cp-1", []change{apiDown(time.Hour)}, Down},
		"not Ready":                                  {"w-1", []change{notReady("w-1")}, Down},
		"not Ready, and the API is only just back":   {"w-1", []change{notReady("w-1"), apiJustBack}, Unknown},
		"Ready, and its agent has just gone":         {"w-1", []change{silent("w-1", time.Second)}, Unknown},
		"still Ready long after its agent went":      {"w-1", []change{silent("w-1", time.Hour)}, Up},
		"its server is gone":                         {"w-1", []change{gone("w-1"), justStarted}, Down},
		"off since its agent spoke":                  {"w-1", []change{listedOff("w-1", 0)}, Down},
		"off before its agent spoke":                 {"w-1", []change{listedOff("w-1", time.Minute)}, Up},
		"off by a listing of long ago":               {"w-1", []change{listedOff("w-1", 30*time.Minute), silent("w-1", time.Hour), apiDown(time.Hour)}, Unknown},
		"k3s is stopped":                             {"w-1", []change{unit("w-1", "inactive", "dead", 0, 0), apiDown(0)}, Down},
		"k3s was killed once":                        {"w-1", []change{unit("w-1", "activating", "auto-restart", 1, 0)}, Unknown},
		"still Ready long after k3s restarted":       {"w-1", []change{unit("w-1", "activating", "start", 1, time.Hour)}, Up},
		"k3s keeps exiting":                          {"w-1", []change{unit("w-1", "activating", "auto-restart", 3, 0)}, Down},
		"a server is starting":                       {"cp-2", []change{unit("cp-2", "activating", "start", 0, time.Second)}, Unknown},
		"a server hangs in its start":                {"cp-2", []change{unit("cp-2", "activating", "start", 0, time.Minute)}, Down},
		"it never enrolled":                          {"w-1", []change{stored("w-1", func(n *hkctlv1.NodeRecord) { n.Enrolment = nil }), justStarted}, Down},
		"a restored record lacks its key":            {"w-1", []change{stored("w-1", func(n *hkctlv1.NodeRecord) { n.Enrolment = nil; Readmit(n, now) }), justStarted}, Unknown},
		"a NAT server's agent is connected":          {"w-1", []change{nat, apiDown(time.Hour)}, Up},
		"a NAT server has yet to reconnect":          {"w-1", []change{nat, justStarted}, Unknown},
		"a NAT server has long been silent":          {"w-1", []change{nat, silent("w-1", time.Hour)}, Down},
	} {
		s := newScene(3, 2, c.changes...)
		r, n := s.roster(), s.node(c.node)
		if got := r.Health(n); got != c.want || (got == Unknown) != (r.Doubt(n) != "") {
			t.Errorf("%s: %v, waiting for %q; want %v", name, got, r.Doubt(n), c.want)
		}
		if c.want == Unknown && (r.Obstacle(n, Restart) == "" || r.Obstacle(n, Removal) == "" || r.IsIdle(n) || r.UpWithAgent(n)) {
			t.Errorf("%s: unknown health permits a disruption, or counts as well", name)
		}
	}
}

type obstacleCase struct {
	controlPlanes int
	node          string
	disruption    Disruption
	changes       []change
	// want is a part of the obstacle, or "" for none.
	want string
}

func checkObstacles(t *testing.T, cases map[string]obstacleCase) {
	t.Helper()
	for name, c := range cases {
		s := newScene(c.controlPlanes, 3, c.changes...)
		if got := s.roster().Obstacle(s.node(c.node), c.disruption); !strings.Contains(got, c.want) || (got == "") != (c.want == "") {
			t.Errorf("%s: waits for %q, want %q", name, got, c.want)
		}
	}
}

func TestQuorum(t *testing.T) {
	starting := unit("cp-4", "activating", "start", 0, 0)
	hasData := func(s *scene) { s.seen.Agents["cp-4"].Health.HasEtcdData = true }
	checkObstacles(t, map[string]obstacleCase{
		"the only one restarts":                {1, "cp-1", Restart, nil, ""},
		"the only one is removed":              {1, "cp-1", Removal, nil, "only copy"},
		"one of two restarts":                  {2, "cp-2", Restart, nil, ""},
		"one of two, with the other dead":      {2, "cp-1", Restart, []change{dead("cp-2")}, "cp-2 to be healthy"},
		"one of three restarts":                {3, "cp-2", Restart, nil, ""},
		"one of three, with another dead":      {3, "cp-2", Restart, []change{dead("cp-3")}, "cp-3 to be healthy"},
		"one of three, with another unknown":   {3, "cp-2", Restart, []change{silent("cp-3", time.Second)}, "cp-3 to be healthy"},
		"one that is down gets its cure":       {3, "cp-2", Restart, []change{unit("cp-2", "failed", "failed", 0, 0), dead("cp-3"), apiDown(time.Hour)}, ""},
		"one of five, with another dead":       {5, "cp-2", Restart, []change{dead("cp-3")}, ""},
		"one of five, with two dead":           {5, "cp-2", Restart, []change{dead("cp-3"), gone("cp-4")}, "cp-3, cp-4 to be healthy"},
		"the dead one of three is removed":     {3, "cp-3", Removal, []change{dead("cp-3")}, ""},
		"a sound one is removed beside a dead": {3, "cp-2", Removal, []change{dead("cp-3")}, "cp-3 to be healthy"},
		"the active one is removed":            {3, "cp-1", Removal, nil, "another controller"},
		"a gone one is removed with no API":    {3, "cp-3", Removal, []change{gone("cp-3"), apiDown(0)}, "the Kubernetes API"},
		"a newcomer votes":                     {4, "cp-2", Restart, []change{unjoined("cp-4")}, ""},
		"a newcomer is a member and is down":   {4, "cp-2", Restart, []change{unjoined("cp-4"), starting, hasData}, "cp-4 to be healthy"},
		"a voting newcomer is needed":          {4, "cp-4", Restart, []change{unjoined("cp-4"), dead("cp-3")}, "cp-3 to be healthy"},
	})
}

func TestBudget(t *testing.T) {
	checkObstacles(t, map[string]obstacleCase{
		"all are up":                        {1, "w-1", Restart, nil, ""},
		"another is being drained":          {1, "w-1", Restart, []change{task("w-2", hkctlv1.TaskStep_TASK_STEP_DRAIN)}, "its turn"},
		"another waits at the gate":         {1, "w-1", Restart, []change{task("w-2", hkctlv1.TaskStep_TASK_STEP_GATE)}, ""},
		"another is dead":                   {1, "w-1", Removal, []change{dead("w-2")}, "w-2 to be Ready"},
		"another is unknown":                {1, "w-1", Restart, []change{silent("w-2", time.Second)}, "w-2 to be Ready"},
		"another is lost":                   {1, "w-1", Restart, []change{gone("w-2")}, "w-2 to be Ready"},
		"another is deleted":                {1, "w-1", Restart, []change{gone("w-2"), stored("w-2", func(n *hkctlv1.NodeRecord) { Retire(n) })}, ""},
		"another has never joined":          {1, "w-1", Restart, []change{unjoined("w-2")}, ""},
		"a budget of two has room":          {1, "w-1", Restart, []change{budget(2), dead("w-2")}, ""},
		"a budget of two is used":           {1, "w-1", Restart, []change{budget(2), dead("w-2"), task("w-3", hkctlv1.TaskStep_TASK_STEP_ACT)}, "at most 2"},
		"a dead one needs no budget":        {1, "w-1", Removal, []change{dead("w-1"), dead("w-2")}, ""},
		"a restart needs the agent":         {1, "w-1", Restart, []change{silent("w-1", time.Hour)}, "its agent"},
		"a removal does not need the agent": {1, "w-1", Removal, []change{silent("w-1", time.Hour)}, ""},
	})
}

func TestShortfalls(t *testing.T) {
	retiring := stored("w-2", func(n *hkctlv1.NodeRecord) { Retire(n) })
	s := newScene(3, 3, gone("w-1"), retiring, unjoined("cp-3"))
	if got := Shortfalls(s.record, s.spec); len(got) != 1 || got[0].Pool.Name != "w" || got[0].Missing != 1 {
		t.Errorf("short of %v, want one worker", got)
	}
	if sound := newScene(3, 3, retiring); !AwaitsControlPlane(s.record, s.spec) || AwaitsControlPlane(sound.record, sound.spec) {
		t.Error("only a control plane that has not joined is awaited")
	}
}
