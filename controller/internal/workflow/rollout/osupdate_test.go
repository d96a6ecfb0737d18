package rollout

import (
	"slices"
	"strings"
	"testing"
	"time"

	"google.golang.org/protobuf/types/known/timestamppb"

	"github.com/hkctl/hkctl/controller/internal/adapter/clusterstate/clustertest"
	"github.com/hkctl/hkctl/controller/internal/model/node"
	"github.com/hkctl/hkctl/controller/internal/model/spec"
)

func joinedAgo(ago time.Duration) clustertest.Edit {
	return func(s *clustertest.Scene) {
		for _, n := range s.Nodes {
			n.JoinedAt = timestamppb.New(s.Now.Add(-ago))
		}
	}
}

func TestDefaultOSUpdatesTakeOnlyNodesThatCanRollBackAndHaveASecond(t *testing.T) {
	const cp1, cp2, cp3, web1, web2 = clustertest.CP1, clustertest.CP2, clustertest.CP3, clustertest.Web1, clustertest.Web2
	controlPlanes := []string{cp1, cp2, cp3}
	for name, c := range map[string]struct {
		controlPlanes, workers int
		edit                   clustertest.Edit
		want                   []string
	}{
		"all have a second":            {3, 2, nil, []string{cp1, cp2, cp3, web1, web2}},
		"one control plane":            {1, 2, nil, []string{web1, web2}},
		"one worker":                   {3, 1, nil, controlPlanes},
		"a stock image":                {3, 2, func(s *clustertest.Scene) { s.Spec.Workers[0].OS = spec.Ubuntu2404 }, controlPlanes},
		"volumes":                      {3, 2, func(s *clustertest.Scene) { s.Spec.Workers[0].Volumes = []spec.Volume{{Name: "data"}} }, controlPlanes},
		"no drain":                     {3, 2, func(s *clustertest.Scene) { s.Spec.Rollout.Drain = spec.Off }, nil},
		"a node is down":               {3, 2, clustertest.Dead(web2), nil},
		"switched off":                 {3, 2, func(s *clustertest.Scene) { s.Spec.Rollout.OSUpdates = spec.Off }, nil},
		"switched on":                  {1, 1, func(s *clustertest.Scene) { s.Spec.Rollout.OSUpdates = spec.On }, []string{cp1, web1}},
		"applied by the first release": {3, 2, func(s *clustertest.Scene) { s.Revisions[0].PlannedBy = "" }, nil},
	} {
		var got []string
		for _, task := range osUpdatesDue(clustertest.New(t, c.controlPlanes, c.workers, joinedAgo(day), c.edit).World()) {
			got = append(got, task.GetNode())
		}
		if !slices.Equal(got, c.want) {
			t.Errorf("%s: got %v, want %v", name, got, c.want)
		}
	}
}

func TestNodeThatWaitsForOSUpdatesIsAWarning(t *testing.T) {
	needsReboot := func(name string) clustertest.Edit {
		return func(s *clustertest.Scene) { s.Seen.Agents[name].Health.RebootNeeded = true }
	}
	workersUpdated := func(s *clustertest.Scene) {
		node.NoteOSUpdate(s.Nodes[clustertest.Web1], s.Now)
		node.NoteOSUpdate(s.Nodes[clustertest.Web2], s.Now)
	}
	const sole = clustertest.CP1 + ": no other node has its role"
	for name, c := range map[string]struct {
		edit clustertest.Edit
		want string
	}{
		"young":                          {joinedAgo(29 * day), ""},
		"a month without an update":      {clustertest.All(joinedAgo(31*day), workersUpdated), sole},
		"a reboot that nobody will make": {needsReboot(clustertest.CP1), sole},
		"a reboot in the next round":     {needsReboot(clustertest.Web1), ""},
	} {
		got := ""
		for _, f := range waitingForUpdates(clustertest.New(t, 1, 2, c.edit).World()) {
			got += strings.Join(f.GetEvidence(), "; ")
		}
		if got != c.want {
			t.Errorf("%s: got %q, want %q", name, got, c.want)
		}
	}
}
