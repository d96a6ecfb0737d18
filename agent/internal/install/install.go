// Package install puts the agent on a machine that hkctl did not make, and takes the agent and k3s off it again.
package install

import (
	"context"
	"encoding/json"
	"errors"
	"path"

	"github.com/hkctl/hkctl/agent/host"
	"github.com/hkctl/hkctl/agent/internal/disk"
	"github.com/hkctl/hkctl/agent/internal/run"
	"github.com/hkctl/hkctl/proto/layout"
)

const (
	ownDir = "/var/lib/hkctl"
	// leavingMark outlives the agent's state, so that a departure that was cut short goes on.
	leavingMark = ownDir + "/leaving"
	// enabledLink is what enabling the agent's unit makes.
	enabledLink = layout.UnitDir + "/multi-user.target.wants/" + layout.AgentUnit
)

// Machine is a machine that joins or leaves.
type Machine struct {
	// Booted is false in a system that an installer has entered with chroot, as Robot's does for its post-install script.
	Booted bool

	host host.Host
	disk disk.Disk
}

// On looks at a machine.
func On(ctx context.Context, h host.Host) Machine {
	m := Running(h)
	// An installer may lend its own /run.
	_, notInChroot := run.Command(ctx, h.Commands, "systemd-detect-virt", "--quiet", "--chroot")
	m.Booted = m.disk.Exists("/run/systemd/system") && notInChroot != nil
	return m
}

// Running is On for a machine whose systemd is known to run.
func Running(h host.Host) Machine { return Machine{Booted: true, host: h, disk: disk.Of(h)} }

// Invited reports whether the machine joined by invitation.
func (m Machine) Invited() bool {
	data, _ := m.disk.Read(layout.JoinPath) // Without the file, it is no member.
	join, err := layout.Parse[layout.Join](data)
	return err == nil && join.Invited
}

// Leaving reports whether the machine has begun to leave.
func (m Machine) Leaving() bool { return m.disk.Exists(leavingMark) }

// Install sets the agent up and starts it. Until its unit is enabled, the machine does not count as joined.
func (m Machine) Install(ctx context.Context, program []byte, join layout.Join) error {
	joinFile, err := json.MarshalIndent(join, "", "  ")
	if err != nil {
		return err
	}
	if err := errors.Join(
		m.disk.Delete(leavingMark),
		m.disk.Write(ctx, layout.AgentBinary, program, 0o755),
		m.disk.Write(ctx, unitPath(layout.AgentRollbackUnit), []byte(layout.AgentRollbackUnitText), 0o644),
		m.disk.Write(ctx, unitPath(layout.AgentUnit), []byte(layout.AgentUnitText), 0o644),
		m.disk.Write(ctx, layout.JoinPath, append(joinFile, '\n'), 0o600),
	); err != nil {
		return err
	}
	if !m.Booted {
		return m.disk.SetLink(enabledLink, unitPath(layout.AgentUnit))
	}
	if err := m.host.Systemd.Reload(ctx); err != nil {
		return err
	}
	if err := m.host.Systemd.Enable(ctx, layout.AgentUnit); err != nil {
		return err
	}
	return m.host.Systemd.Start(ctx, layout.AgentUnit)
}

func (m Machine) agentEnabled(ctx context.Context) bool {
	if !m.Booted {
		return m.disk.Exists(enabledLink)
	}
	unit, err := m.host.Systemd.Unit(ctx, layout.AgentUnit)
	return err != nil || unit.FileState == "enabled"
}

func unitPath(name string) string { return path.Join(layout.UnitDir, name) }
