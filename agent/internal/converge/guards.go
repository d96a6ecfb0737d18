package converge

import (
	"context"
	"fmt"
	"slices"

	"github.com/hkctl/hkctl/agent/host"
	"github.com/hkctl/hkctl/agent/internal/disk"
	"github.com/hkctl/hkctl/agent/internal/fault"
	pb "github.com/hkctl/hkctl/proto/hkctl/v1"
	"github.com/hkctl/hkctl/proto/layout"
)

// guardItems keep the agent able to start again.
func (e *Engine) guardItems() []*item {
	binary := func(ctx context.Context) (*drift, error) {
		info, d, err := e.inspectPresence(layout.AgentBinary)
		switch {
		case err != nil:
			return nil, err
		case d == nil:
			return e.inspectAttributes(ctx, layout.AgentBinary, info, binaryMode)
		case d.kind != "missing" || !e.disk.Exists(runningProgram):
			return nil, nil
		}
		d.fix = func(ctx context.Context) error {
			return e.disk.Install(ctx, layout.AgentBinary, binaryMode, e.disk.Copy(runningProgram))
		}
		return d, nil
	}
	enabled := func(ctx context.Context) (*drift, error) {
		unit, err := e.Host.Systemd.Unit(ctx, layout.AgentUnit)
		if err != nil || unit.FileState != "disabled" {
			return nil, err
		}
		return &drift{kind: "disabled", found: "was disabled", fix: func(ctx context.Context) error {
			return e.Host.Systemd.Enable(ctx, layout.AgentUnit)
		}}, nil
	}
	return append(e.policyGuards(),
		&item{key: keyOf(kindGuard, "binary"), subject: layout.AgentBinary, want: "present", inspect: binary},
		&item{key: keyOf(kindGuard, "unit"), subject: layout.AgentUnit, want: "enabled", inspect: enabled},
	)
}

// runningProgram reads even after the file has been deleted.
const runningProgram = "/proc/self/exe"

// policyGuards report a policy that takes k3s for any other program. k3s may
// still run, so nothing waits for them.
func (e *Engine) policyGuards() []*item {
	if !e.wantsSELinux() || !slices.ContainsFunc(e.desired.GetBinaries(), func(b *pb.Binary) bool { return b.GetPath() == layout.K3sBinary }) {
		return nil
	}
	return []*item{{key: keyOf(kindSELinux, "policy"), subject: layout.K3sBinary, inspect: func(ctx context.Context) (*drift, error) {
		k3s, err := e.Host.SELinux.PolicyLabel(ctx, layout.K3sBinary, false)
		ordinary, otherErr := e.Host.SELinux.PolicyLabel(ctx, layout.AgentBinary, false)
		switch {
		case err != nil || otherErr != nil:
			return nil, errBlocked
		case k3s != ordinary || e.Host.SELinux.Mode() != host.SELinuxEnforcing:
			return nil, nil
		}
		return nil, &fault.Error{Cause: pb.Cause_CAUSE_NO_SELINUX_POLICY, Err: fmt.Errorf(
			"the SELinux policy has no rule for k3s, and labels it %s; the image lacks k3s-selinux", disk.LabelType(k3s))}
	}}}
}
