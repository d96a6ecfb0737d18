package rollout

import (
	"slices"
	"testing"
	"time"

	ct "github.com/hkctl/hkctl/controller/internal/adapter/clusterstate/clustertest"
	"github.com/hkctl/hkctl/controller/internal/model/node"
	"github.com/hkctl/hkctl/controller/internal/model/spec"
	"github.com/hkctl/hkctl/controller/internal/model/taskqueue"
	hkctlv1 "github.com/hkctl/hkctl/proto/hkctl/v1"
)

func queued(kind hkctlv1.TaskKind, names ...string) ct.Edit {
	return func(s *ct.Scene) {
		for _, name := range names {
			taskqueue.Add(s.Record, &hkctlv1.Task{Node: name, Kind: kind})
		}
	}
}

func underWay(kind hkctlv1.TaskKind, name string, step hkctlv1.TaskStep) ct.Edit {
	return func(s *ct.Scene) {
		taskqueue.Start(s.Record, &hkctlv1.Task{Node: name, Kind: kind, WasUp: true}, s.Now)
		taskqueue.Running(s.Record, name).Step = step
	}
}

func nodesOf(tasks []*hkctlv1.Task) (names []string) {
	for _, task := range tasks {
		names = append(names, task.GetNode())
	}
	return names
}

func TestBrokenNodesGoFirstAndOwnControlPlaneLast(t *testing.T) {
	for name, c := range map[string]struct {
		edit ct.Edit
		want []string
	}{
		"all sound":                 {nil, []string{ct.CP2, ct.CP3, ct.CP1, ct.Web1}},
		"a control plane is down":   {ct.Dead(ct.CP3), []string{ct.CP3, ct.CP2, ct.CP1, ct.Web1}},
		"one is in doubt":           {ct.Silent(ct.CP3, time.Second), []string{ct.CP3, ct.CP2, ct.CP1, ct.Web1}},
		"a dead worker is leaving":  {ct.All(ct.Dead(ct.Web1), ct.Leaving(ct.Web1)), []string{ct.Web1, ct.CP2, ct.CP3, ct.CP1}},
		"a sound worker is leaving": {ct.Leaving(ct.Web1), []string{ct.CP2, ct.CP3, ct.CP1, ct.Web1}},
		"a lost node has no turn":   {ct.Gone(ct.CP2), []string{ct.CP3, ct.CP1, ct.Web1}},
	} {
		w := ct.New(t, 3, 1, queued(reboot, ct.CP1, ct.CP2, ct.CP3, ct.Web1), c.edit).World()
		if got := nodesOf(Pending(w)); !slices.Equal(got, c.want) {
			t.Errorf("%s: the order is %v, want %v", name, got, c.want)
		}
	}
}

func TestTasksStartOnlyInTheirTurn(t *testing.T) {
	workers := queued(reboot, ct.Web1, ct.Web2, ct.Web3)
	paused := func(s *ct.Scene) { s.Rollout.Paused = true }
	oneChange := func(s *ct.Scene) {
		for _, task := range s.Rollout.Queue {
			task.Change = "update"
		}
	}
	closedWindow := func(s *ct.Scene) {
		s.Now, s.Spec.Rollout.Window = s.Now.Truncate(day), &spec.Window{Start: 60, End: 120}
		taskqueue.Add(s.Record, &hkctlv1.Task{Node: ct.Web1, Kind: reboot, Unattended: true})
	}
	for name, c := range map[string]struct {
		edit ct.Edit
		want []string
	}{
		"workers fill the budget":                 {workers, []string{ct.Web1, ct.Web2}},
		"a running task uses the budget":          {ct.All(workers, underWay(reboot, ct.Web1, stepAct)), []string{ct.Web2}},
		"a control plane goes alone":              {ct.All(workers, queued(reboot, ct.CP2, ct.CP3)), []string{ct.CP2}},
		"workers yield to a control plane":        {ct.All(workers, underWay(reboot, ct.Web1, stepAct), queued(reboot, ct.CP2)), nil},
		"a canary goes alone":                     {ct.All(workers, oneChange), []string{ct.Web1}},
		"a proven change needs no canary":         {ct.All(workers, oneChange, func(s *ct.Scene) { s.Rollout.Proven = []string{"update"} }), []string{ct.Web1, ct.Web2}},
		"a pause":                                 {ct.All(workers, paused), nil},
		"a halt":                                  {ct.All(workers, func(s *ct.Scene) { s.Rollout.Halt = &hkctlv1.Finding{} }), nil},
		"a gone worker is cleared during a pause": {ct.All(paused, ct.Gone(ct.Web1), ct.Leaving(ct.Web1)), []string{ct.Web1}},
		"only unattended work awaits the window":  {ct.All(workers, closedWindow), []string{ct.Web2, ct.Web3}},
		"a sound member stays while one joins":    {ct.All(queued(remove, ct.CP2), ct.Booting(ct.CP3)), nil},
		"a dead member does not":                  {ct.All(queued(remove, ct.CP2), ct.Booting(ct.CP3), ct.Dead(ct.CP2)), []string{ct.CP2}},
	} {
		w := ct.New(t, 3, 3, func(s *ct.Scene) { s.Spec.Rollout.MaxUnavailable = 2 }, c.edit).World()
		if got := nodesOf(admit(w, Pending(w))); !slices.Equal(got, c.want) {
			t.Errorf("%s: %v start, want %v", name, got, c.want)
		}
	}
}

func TestDeadWorkersAreReplacedWithinTheLimits(t *testing.T) {
	noted := func(name string, ago time.Duration) ct.Edit {
		return func(s *ct.Scene) { node.NoteDead(s.Nodes[name], s.Now.Add(-ago)) }
	}
	replaced := func(ago time.Duration) ct.Edit {
		return func(s *ct.Scene) { taskqueue.ReplaceDead(s.Record, "earlier", nil, s.Now.Add(-ago)) }
	}
	due := ct.All(ct.Dead(ct.Web1), noted(ct.Web1, time.Hour))
	for name, c := range map[string]struct {
		edit ct.Edit
		want []string
	}{
		"dead for long enough":      {due, []string{ct.Web1}},
		"switched off":              {ct.All(due, func(s *ct.Scene) { s.Spec.Rollout.ReplaceDeadWorkers.Enabled = false }), nil},
		"dead for a minute":         {ct.All(ct.Dead(ct.Web1), noted(ct.Web1, time.Minute)), nil},
		"only its agent is silent":  {ct.All(ct.Silent(ct.Web1, time.Hour), noted(ct.Web1, time.Hour)), nil},
		"only Kubernetes says so":   {ct.All(ct.NotReady(ct.Web1), noted(ct.Web1, time.Hour)), nil},
		"Kubernetes cannot say":     {ct.All(due, ct.APIDown), nil},
		"one in an hour":            {ct.All(due, ct.Dead(ct.Web2), noted(ct.Web2, time.Hour)), []string{ct.Web1}},
		"this hour's is used":       {ct.All(due, replaced(time.Minute)), nil},
		"an earlier hour's is not":  {ct.All(due, replaced(2*time.Hour)), []string{ct.Web1}},
		"most fell silent together": {ct.All(due, ct.Dead(ct.Web2), ct.Dead(ct.Web3)), nil},
		"the others were deleted":   {ct.All(due, ct.Gone(ct.Web2), ct.Gone(ct.Web3)), []string{ct.Web1}},
	} {
		w := ct.New(t, 1, 4, func(s *ct.Scene) { s.Spec.Rollout.ReplaceDeadWorkers.Enabled = true }, c.edit).World()
		if got := replacementsDue(w); !slices.Equal(got, c.want) {
			t.Errorf("%s: %v are replaced, want %v", name, got, c.want)
		}
	}
}
