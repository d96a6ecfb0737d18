package memhost

import (
	"context"
	"fmt"
	"path"
	"strings"
	"time"

	"github.com/hkctl/hkctl/agent/internal/pause"
	"github.com/hkctl/hkctl/proto/layout"
)

// Service is the program behind a unit. It returns its exit status, and must
// return once ctx ends.
type Service func(ctx context.Context, p *Process) int

// Service sets the program behind a unit. A unit without one is ready at once
// and runs until it is stopped.
func (m *Machine) Service(unit string, service Service) {
	m.locked(func() { m.services[unit] = service })
}

// Process is one run of a service.
type Process struct {
	// Argv is the unit's ExecStart, and Binary the content of its program.
	Argv   []string
	Binary []byte

	machine *Machine
	name    string
	unit    *unit
}

// Ready tells systemd that a Type=notify service has started.
func (p *Process) Ready() { p.machine.locked(func() { p.machine.activate(p.unit) }) }

// Log writes a line to the journal.
func (p *Process) Log(line string) { p.machine.Log(p.name, path.Base(p.Argv[0]), line) }

// Write logs each line, so that a logger can write to the journal.
func (p *Process) Write(data []byte) (int, error) {
	for line := range strings.Lines(string(data)) {
		p.Log(strings.TrimSuffix(line, "\n"))
	}
	return len(data), nil
}

func (m *Machine) activate(u *unit) {
	if u.state.ActiveState != "active" {
		u.state.ActiveState, u.state.SubState, u.state.ActiveSince, u.state.Queued = "active", "running", m.now(), false
	}
}

// execFailed is systemd's exit status for a program that it could not run.
const execFailed = 203

func (m *Machine) supervise(ctx context.Context, name string, u *unit) {
	for ctx.Err() == nil {
		var process *Process
		var service Service
		m.locked(func() { process, service = m.spawn(name, u) })
		if service == nil {
			break
		}
		status := service(ctx, process)
		m.mu.Lock()
		again := m.exited(name, u, status, ctx.Err() != nil)
		delay := u.file.restartDelay
		m.mu.Unlock()
		if !again || !pause.For(ctx, delay) {
			break
		}
		m.locked(func() {
			u.state.Restarts++
			m.log(name, "systemd", fmt.Sprintf("%s: Scheduled restart job, restart counter is at %d.", name, u.state.Restarts))
		})
	}
	m.locked(func() {
		if u.state.ActiveState != "failed" {
			u.state.ActiveState, u.state.SubState = "inactive", "dead"
		}
	})
}

// spawn returns no service if the unit's conditions skip it.
func (m *Machine) spawn(name string, u *unit) (*Process, Service) {
	if u.file.loadState != "loaded" || !m.conditionsHold(u.file) {
		m.log(name, "systemd", name+" was skipped because no trigger condition checks were met.")
		return nil, nil
	}
	u.starts++
	u.state.Started, u.state.Result, u.state.ExitStatus = max(time.Since(m.booted), u.state.Started+1), "success", 0
	u.state.ActiveState, u.state.SubState, u.state.StartedAt = "activating", "start", m.now()
	if !u.file.notify {
		m.activate(u)
	}
	process := &Process{Argv: u.file.argv, machine: m, name: name, unit: u}
	if script := m.files[u.file.rules]; script != nil {
		m.loadRules(string(script.data))
	} else if u.file.rules != "" {
		m.log(name, "nft", "Error: Could not open file "+u.file.rules+": No such file or directory")
		return process, func(context.Context, *Process) int { return 1 }
	}
	service := m.services[name]
	switch {
	case name == layout.AgentRollbackUnit:
		return process, m.rollBackAgent
	case service == nil:
		service = idle
	}
	// Programs outside /usr/local stand for the operating system's, which are always there.
	if len(process.Argv) == 0 || !strings.HasPrefix(process.Argv[0], "/usr/local/") {
		return process, service
	}
	program := process.Argv[0]
	node, err := m.follow(program)
	reason := "No such file or directory"
	if err == nil {
		if node.mode&0o100 != 0 && m.mayExecute(program, node) {
			process.Binary = node.data
			return process, service
		}
		reason = "Permission denied"
	}
	m.log(name, "("+path.Base(program)+")", fmt.Sprintf("%s: Failed at step EXEC spawning %s: %s", name, program, reason))
	return process, func(context.Context, *Process) int { return execFailed }
}

func idle(ctx context.Context, p *Process) int {
	p.Ready()
	<-ctx.Done()
	return 0
}

// exited records the end of a run, and reports whether systemd restarts the unit.
func (m *Machine) exited(name string, u *unit, status int, stopped bool) bool {
	if u.state.ActiveState == "active" {
		u.state.ActiveUntil = m.now()
	}
	if stopped {
		m.log(name, "systemd", "Stopped "+name+".")
		return false
	}
	u.state.Queued, u.state.ExitStatus = false, int32(status)
	if status != 0 {
		u.state.Result, u.state.ActiveState, u.state.SubState = "exit-code", "failed", "failed"
		meaning := "FAILURE"
		if status == execFailed {
			meaning = "EXEC"
		}
		m.log(name, "systemd", fmt.Sprintf("%s: Main process exited, code=exited, status=%d/%s", name, status, meaning))
		if name == layout.AgentUnit { // Its ExecStopPost.
			_ = m.rename(layout.AgentPreviousBinary, layout.AgentBinary)
		}
	} else {
		m.log(name, "systemd", name+": Deactivated successfully.")
	}
	if u.file.restart {
		u.state.ActiveState, u.state.SubState = "activating", "auto-restart"
	}
	return u.file.restart
}
