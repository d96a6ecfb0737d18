package clusterstate

import (
	"context"
	"fmt"
	"time"

	"github.com/hkctl/hkctl/controller/internal/adapter/store"
	"github.com/hkctl/hkctl/controller/internal/model/finding"
	"github.com/hkctl/hkctl/controller/internal/model/node"
	hkctlv1 "github.com/hkctl/hkctl/proto/hkctl/v1"
)

// Operate asks a node for an operation and waits for its result. An agent runs
// each ID once, so calling this again after a restart only waits. The operation
// stays in the node's record until node.DropOperations.
func (s *Shared) Operate(ctx context.Context, name string, operation *hkctlv1.Operation, what string, limit time.Duration) (*hkctlv1.OperationResult, error) {
	err := s.Store.UpdateNode(ctx, name, func(n *hkctlv1.NodeRecord) { node.Ask(n, operation) })
	if err != nil {
		return nil, err
	}
	var result *hkctlv1.OperationResult
	deadline := time.Now().Add(limit)
	err = s.Until(ctx, func(w World) (bool, error) {
		result = w.Agents[name].Result(operation.GetId())
		var failure *hkctlv1.Finding
		switch {
		case result.GetState() == hkctlv1.OperationState_OPERATION_STATE_SUCCEEDED:
			return true, nil
		case w.Node(name) == nil || node.IsGone(w.Node(name)):
			return false, fmt.Errorf("%s on %s: %w", what, name, store.ErrNoSuchNode)
		case result.GetState() == hkctlv1.OperationState_OPERATION_STATE_FAILED:
			failure = finding.OperationFailed.Newf("%s on %s failed: %s", what, name, result.GetError())
		case w.Now.After(deadline):
			failure = finding.OperationFailed.Newf("%s on %s has not finished within %s", what, name, limit)
		default:
			return false, nil
		}
		failure.Node, failure.Evidence, failure.Fix = name, result.GetOutput(), finding.Fill(failure.GetFix(), name, "")
		return false, finding.List{failure}.Err()
	})
	return result, err
}
