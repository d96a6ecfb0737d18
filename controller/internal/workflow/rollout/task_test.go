package rollout

import (
	"context"
	"errors"
	"maps"
	"slices"
	"strings"
	"testing"
	"testing/synctest"
	"time"

	"github.com/hkctl/hkctl/controller/internal/adapter/clusterstate"
	ct "github.com/hkctl/hkctl/controller/internal/adapter/clusterstate/clustertest"
	"github.com/hkctl/hkctl/controller/internal/model/finding"
	"github.com/hkctl/hkctl/controller/internal/model/loss"
	"github.com/hkctl/hkctl/controller/internal/model/node"
	"github.com/hkctl/hkctl/controller/kube"
	hkctlv1 "github.com/hkctl/hkctl/proto/hkctl/v1"
)

func TestAStepsOutcomeDecidesTheNext(t *testing.T) {
	r, broke := &run{Engine: Engine{Shared: ct.New(t, 1, 2, ct.Gone(ct.Web2)).Start(nil)}}, errors.New("it broke")
	for name, c := range map[string]struct {
		kind       hkctlv1.TaskKind
		node       string
		step, next hkctlv1.TaskStep
		err        error
		fails      bool
	}{
		"the drain follows the gate":         {reboot, ct.Web1, stepGate, stepDrain, nil, false},
		"an act is verified":                 {reboot, ct.Web1, stepAct, stepVerify, nil, false},
		"a verified node is released":        {reboot, ct.Web1, stepVerify, stepRelease, nil, false},
		"a removal is not verified":          {remove, ct.Web1, stepAct, stepRelease, nil, false},
		"nothing to do is no failure":        {updateOS, ct.Web1, stepPrepare, stepRelease, errNothingToDo, false},
		"a failed drain has nothing to undo": {reconfigure, ct.Web1, stepDrain, stepRelease, broke, true},
		"a failed act is put back":           {reconfigure, ct.Web1, stepAct, stepPutBack, broke, true},
		"a failed removal is not":            {remove, ct.Web1, stepAct, stepRelease, broke, true},
		"a vanished server halts nothing":    {reboot, ct.Web2, stepAct, stepRelease, broke, false},
	} {
		w := work{run: r, task: &hkctlv1.Task{Kind: c.kind, Step: c.step}, kind: kinds[c.kind], name: c.node}
		if next, failure := w.outcome(c.err); next != c.next || (failure != nil) != c.fails {
			t.Errorf("%s: got %v with the failure %v", name, next, failure)
		}
	}
}

// outside is Kubernetes and the machines, and notes what is done to a node.
type outside struct {
	kube.Cluster
	node.Machines
	shared   *clusterstate.Shared
	replicas []string
	did      []string
}

func (o *outside) note(what string) error { o.did = append(o.did, what); return nil }

func (o *outside) Drain(context.Context, string, kube.DrainOptions) error    { return o.note("drain") }
func (o *outside) DeleteNode(context.Context, string) error                  { return o.note("unregister") }
func (o *outside) Uncordon(context.Context, string) error                    { return nil }
func (o *outside) UpdateNode(context.Context, string, kube.NodeChange) error { return nil }
func (o *outside) LastReplicas(context.Context, string) ([]string, error)    { return o.replicas, nil }
func (o *outside) LocalVolumes(context.Context) ([]kube.LocalVolume, error)  { return nil, nil }

func (o *outside) Release(ctx context.Context, n *hkctlv1.NodeRecord, _ loss.Approval) error {
	return errors.Join(o.note("delete"), o.shared.Store.UpdateNode(ctx, n.GetName(), func(n *hkctlv1.NodeRecord) { node.Lose(n) }))
}

func TestRemovalSkipsTheDrainOnlyForANodeKnownToBeDown(t *testing.T) {
	for name, c := range map[string]struct {
		edit       ct.Edit
		step       hkctlv1.TaskStep
		apiReturns bool
		replicas   []string
		did, halt  string
	}{
		"up":                            {step: stepPrepare, did: "drain delete unregister"},
		"down":                          {edit: ct.Dead(ct.Web2), step: stepPrepare, did: "delete unregister"},
		"unknown, and then up":          {edit: ct.APIDown, step: stepDrain, apiReturns: true, did: "drain delete unregister"},
		"unknown for good":              {edit: ct.APIDown, step: stepDrain, halt: finding.RolloutGated.Code},
		"down for a while in mid-drain": {edit: ct.NotReady(ct.Web2), step: stepDrain, apiReturns: true, did: "drain delete unregister"},
		"nobody approved it":            {step: stepPrepare, halt: finding.RolloutFailed.Code},
		"it has a last replica":         {step: stepPrepare, replicas: []string{"data"}, halt: finding.LastReplica.Code},
		"its replacement never joins":   {edit: ct.Booting(ct.Web1), step: stepPrepare, halt: finding.RolloutGated.Code},
	} {
		t.Run(name, func(t *testing.T) {
			synctest.Test(t, func(t *testing.T) {
				o := &outside{replicas: c.replicas}
				o.shared = ct.New(t, 1, 2, func(s *ct.Scene) { s.Spec.Workers[0].Count = 1 }, c.edit, underWay(remove, ct.Web2, c.step)).Start(o)
				err := o.shared.Store.Update(t.Context(), func(r *hkctlv1.Record) error {
					if c.halt != finding.RolloutFailed.Code {
						loss.Grant(r, loss.Server(r.GetNodes()[ct.Web2].GetServer().GetId()))
					}
					return nil
				})
				if err != nil {
					t.Fatal(err)
				}
				stop := ct.Background(t, Engine{Shared: o.shared, Machines: o}.Run)
				if time.Sleep(2 * time.Minute); c.apiReturns {
					o.shared.Observed.SetKubernetes(o, nil)
					o.shared.Observed.SetKubernetesNodes(slices.Collect(maps.Values(ct.New(t, 1, 2).Seen.Kubernetes.Nodes)))
				}
				time.Sleep(20 * time.Minute)
				stop()
				view := o.shared.Store.View()
				if did, halt := strings.Join(o.did, " "), view.GetRollout().GetHalt(); did != c.did || halt.GetCode() != c.halt {
					t.Errorf("did %q and halted with %v, want %q and %q", did, halt, c.did, c.halt)
				}
				if kept := view.Node(ct.Web2) != nil; kept != (c.halt != "") || len(view.GetRollout().GetTasks()) > 0 {
					t.Errorf("node kept: %t; tasks left: %v", kept, view.GetRollout().GetTasks())
				}
			})
		})
	}
}
