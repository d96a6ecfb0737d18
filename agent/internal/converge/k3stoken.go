package converge

import (
	"bytes"
	"context"
	"fmt"

	"github.com/hkctl/hkctl/proto/layout"
)

// tokenItem changes between two server tokens each time that k3s exits. During a rotation only k3s can
// tell which one opens this server's copy of etcd, and with etcd down no controller can record the answer.
func (e *Engine) tokenItem() *item {
	return &item{key: keyOf(kindToken, ""), subject: layout.K3sTokenDropIn, inspect: func(context.Context) (*drift, error) {
		other, k3s := e.desired.GetOtherK3SToken(), e.unit(layout.K3sServerUnit).state
		dropIn := fmt.Appendf(nil, "token: %q\n", other)
		found, _ := e.disk.Read(layout.K3sTokenDropIn) // One that cannot be read is not in use.
		inUse := bytes.Equal(found, dropIn)
		exited := other != "" && k3s.SubState == "auto-restart" && k3s.Started != e.tokenChangedAfter
		if !exited && (inUse || len(found) == 0) {
			return nil, nil
		}
		return &drift{fix: func(ctx context.Context) error {
			if exited {
				e.tokenChangedAfter = k3s.Started
			}
			if exited && len(found) == 0 {
				return e.disk.Write(ctx, layout.K3sTokenDropIn, dropIn, 0o600)
			}
			return e.disk.Delete(layout.K3sTokenDropIn)
		}}, nil
	}}
}
