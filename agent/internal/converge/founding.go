package converge

import (
	"context"

	"github.com/hkctl/hkctl/agent/internal/ops"
	"github.com/hkctl/hkctl/agent/internal/state"
	"github.com/hkctl/hkctl/proto/layout"
)

// foundingItem grants cluster-init from when a FoundEtcd is recorded until etcd
// has data. At any other time it would found a second cluster on an empty disk.
func (e *Engine) foundingItem() *item {
	return &item{key: keyOf(kindFounding, ""), subject: layout.K3sFoundDropIn, inspect: func(ctx context.Context) (*drift, error) {
		granted := false
		for _, op := range e.desired.GetOperations() {
			if op.GetFoundEtcd() == nil {
				continue
			}
			record, known := e.Store.Essentials().Operation(op.GetId())
			if !known {
				if err := e.begin(state.Operation{ID: op.GetId(), Resumable: true}); err != nil {
					return nil, err
				}
			}
			switch {
			case known && record.Outcome != state.Running:
			case e.etcdData:
				e.recordResult(op.GetId(), ops.Result{}, nil)
			default:
				granted = true
			}
		}
		if granted {
			return e.inspectFile(ctx, layout.K3sFoundDropIn, []byte("cluster-init: true\n"), 0o600)
		}
		if !e.disk.Exists(layout.K3sFoundDropIn) {
			return nil, nil
		}
		return &drift{fix: func(context.Context) error { return e.disk.Delete(layout.K3sFoundDropIn) }}, nil
	}}
}
