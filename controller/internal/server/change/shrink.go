package change

import (
	"context"
	"slices"

	"google.golang.org/protobuf/proto"

	"github.com/hkctl/hkctl/controller/internal/model/config/rules"
	"github.com/hkctl/hkctl/controller/internal/model/finding"
	"github.com/hkctl/hkctl/controller/internal/model/node"
	"github.com/hkctl/hkctl/controller/internal/model/record"
	"github.com/hkctl/hkctl/controller/internal/model/spec"
	hkctlv1 "github.com/hkctl/hkctl/proto/hkctl/v1"
)

// PlanShrink returns the plan of `hkctl node remove`: that of the current file with smaller pools, which lose these nodes.
func (p Planner) PlanShrink(ctx context.Context, who Operator, nodes []*hkctlv1.NodeRecord) (*hkctlv1.PlanShrinkResponse, error) {
	view := p.Store.View()
	wanted, counts, err := shrunk(view, nodes)
	if err != nil {
		return nil, err
	}
	made, _, err := p.choosing(nodes).Plan(ctx, who, wanted)
	if refusals := finding.List(made.GetFindings()); refusals.HasError() {
		return nil, finding.Refusal(refusals...)
	}
	return &hkctlv1.PlanShrinkResponse{Plan: made, BaseRevision: view.Current().GetNumber(), Counts: counts}, err
}

// Shrink applies what PlanShrink showed.
func (p Planner) Shrink(ctx context.Context, who Operator, nodes []*hkctlv1.NodeRecord, request *hkctlv1.ShrinkRequest) (*hkctlv1.ShrinkResponse, error) {
	view := p.Store.View()
	if err := record.CheckBase(view.Record, request.GetBaseRevision()); err != nil {
		return nil, err
	}
	wanted, _, err := shrunk(view, nodes)
	if err != nil {
		return nil, err
	}
	reply, err := p.choosing(nodes).Apply(ctx, who, &hkctlv1.ApplyRequest{
		Revision: wanted, BaseRevision: request.GetBaseRevision(), Approved: request.GetApproved(), AllowDelete: true,
	})
	return &hkctlv1.ShrinkResponse{Attempt: reply.GetAttempt()}, err
}

func (p Planner) choosing(nodes []*hkctlv1.NodeRecord) Planner {
	p.chosen = map[string]bool{}
	for _, n := range nodes {
		p.chosen[n.GetName()] = true
	}
	return p
}

// shrunk returns the current revision with each static pool smaller by its chosen nodes, and those pools' counts.
func shrunk(view *record.View, nodes []*hkctlv1.NodeRecord) (*hkctlv1.Revision, map[string]uint32, error) {
	cluster, counts := view.Spec.Clone(), map[string]uint32{}
	if i := slices.IndexFunc(nodes, func(n *hkctlv1.NodeRecord) bool { return !node.RunsK3s(n) }); i >= 0 {
		return nil, nil, refuseShrink("Change `network.nat` in the cluster file, and apply.", "%s is a NAT server, and in no pool that can shrink", nodes[i].GetName())
	}
	for _, pool := range cluster.PoolsByPath() {
		dropped := map[node.SlotID]bool{}
		for _, n := range nodes {
			if n.GetPool() != pool.Name || !node.IsStatic(n) || pool.Autoscaled() || pool.External {
				continue
			}
			// An earlier shrink that has yet to finish has lowered the count already.
			if !node.SlotOf(view.Record, n).GetGivenUp() && !dropped[node.SlotIDOf(n)] {
				pool.Count, dropped[node.SlotIDOf(n)] = max(pool.Count-1, 0), true
			}
			counts[pool.Name] = uint32(pool.Count)
		}
	}
	if cluster.ControlPlaneCount() == 0 {
		return nil, nil, refuseShrink("To delete the whole cluster, run `hkctl destroy`.", "that would leave no control plane")
	}
	if err := newProblems(view.Spec, cluster).Err(); err != nil {
		return nil, nil, finding.Refusal(finding.In(err)...)
	}
	data, err := spec.Marshal(cluster)
	current := view.Current()
	wanted := proto.CloneOf(&hkctlv1.Revision{K3S: current.GetK3S(), Images: current.GetImages()})
	wanted.Spec = data
	return wanted, counts, err
}

// newProblems returns what `hkctl validate` would say of one file and not of the other.
func newProblems(before, after *spec.Cluster) (found finding.List) {
	known := rules.Check(before.Clone())
	for _, problem := range rules.Check(after) {
		if !slices.ContainsFunc(known, func(old rules.Problem) bool { return old.Finding.GetMessage() == problem.Finding.GetMessage() }) {
			found = append(found, problem.Finding)
		}
	}
	return found
}

func refuseShrink(fix, format string, args ...any) error {
	f := finding.TaskRefused.Newf(format, args...)
	f.Fix = fix
	return finding.Refusal(f)
}
