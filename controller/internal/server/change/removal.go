package change

import (
	"context"

	"google.golang.org/protobuf/proto"

	"github.com/hkctl/hkctl/controller/internal/model/plan"
	hkctlv1 "github.com/hkctl/hkctl/proto/hkctl/v1"
)

// PlanRemoval returns what removing nodes under the current revision would lose. What it refuses is among the plan's findings.
func (p Planner) PlanRemoval(ctx context.Context, names ...string) (*hkctlv1.Plan, error) {
	if err := p.Machines.Observe(ctx); err != nil {
		return nil, err
	}
	w := p.World()
	wanted := proto.CloneOf(w.Current())
	wanted.DeletableNodes = names
	p.AskFolder = nil // A removal mounts nothing.
	input, err := p.observe(ctx, w, Operator{}, wanted)
	if err != nil {
		return nil, err
	}
	return plan.Removal(input, names)
}
