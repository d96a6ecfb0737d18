package memhost

import (
	"context"
	"fmt"

	"github.com/hkctl/hkctl/agent/host"
)

type unit struct {
	file   unitFile
	state  host.Unit
	starts int
	// stop ends the current job, and done closes when its service has returned.
	stop context.CancelFunc
	done chan struct{}
}

// Enable makes a unit start at boot.
func (m *Machine) Enable(name string) { m.locked(func() { m.enabled[name] = true }) }

// Starts counts how often systemd has tried to run a unit's program in this boot.
func (m *Machine) Starts(name string) int {
	m.mu.Lock()
	defer m.mu.Unlock()
	return m.unit(name).starts
}

// unit loads a unit. Like systemd, it holds on to the file that it has read until a reload.
func (m *Machine) unit(name string) *unit {
	u := m.units[name]
	if u == nil {
		u = &unit{state: host.Unit{ActiveState: "inactive", SubState: "dead", Result: "success"}}
		m.units[name] = u
	}
	if u.file.loadState == "" || u.file.loadState == "not-found" && u.stop == nil {
		u.file = m.loadUnitFile(name)
	}
	return u
}

func (m *Machine) start(name string) error {
	if !m.on() {
		return fmt.Errorf("start %s: the machine is off", name)
	}
	u := m.unit(name)
	if u.file.loadState != "loaded" {
		return fmt.Errorf("unit %s is %s", name, u.file.loadState)
	}
	for _, wanted := range u.file.wants {
		_ = m.start(wanted)
	}
	if u.stop != nil {
		return nil
	}
	ctx, stop := context.WithCancel(m.power)
	previous, done := u.done, make(chan struct{})
	u.stop, u.done, u.state.Queued, u.state.Restarts = stop, done, true, 0
	m.running.Go(func() {
		defer close(done)
		defer stop()
		if previous != nil {
			<-previous
		}
		m.supervise(ctx, name, u)
		m.locked(func() {
			if u.done == done {
				u.stop, u.state.Queued = nil, false
			}
		})
	})
	return nil
}

func (m *Machine) stop(name string) {
	if u := m.unit(name); u.stop != nil {
		u.stop()
		u.stop, u.state.Queued = nil, true
	}
}

type systemd struct{ *Machine }

func (m systemd) Unit(_ context.Context, name string) (host.Unit, error) {
	m.mu.Lock()
	defer m.mu.Unlock()
	u := m.unit(name)
	state := u.state
	state.LoadState = u.file.loadState
	switch {
	case u.file.loadState == "masked":
		state.FileState = "masked"
	case u.file.loadState != "loaded":
	case m.enabled[name]:
		state.FileState = "enabled"
	case u.file.installable:
		state.FileState = "disabled"
	default:
		state.FileState = "static"
	}
	return state, nil
}

func (m systemd) Start(_ context.Context, name string) error {
	m.mu.Lock()
	defer m.mu.Unlock()
	return m.start(name)
}

func (m systemd) Stop(_ context.Context, name string) error {
	m.mu.Lock()
	defer m.mu.Unlock()
	u := m.unit(name)
	if unusable := u.file.loadState == "not-found" || u.file.loadState == "bad-setting"; unusable && u.state.ActiveState == "inactive" {
		return fmt.Errorf("unit %s not loaded", name)
	}
	m.stop(name)
	return nil
}

func (m systemd) Restart(_ context.Context, name string) error {
	m.mu.Lock()
	defer m.mu.Unlock()
	m.stop(name)
	return m.start(name)
}

func (m systemd) Enable(_ context.Context, name string) error {
	m.mu.Lock()
	defer m.mu.Unlock()
	file := m.loadUnitFile(name)
	if file.loadState != "loaded" {
		return fmt.Errorf("unit file %s is %s", name, file.loadState)
	}
	if file.installable {
		m.enabled[name] = true
	}
	return nil
}

func (m systemd) Disable(_ context.Context, name string) error {
	m.locked(func() { delete(m.enabled, name) })
	return nil
}

func (m systemd) Reload(context.Context) error {
	m.mu.Lock()
	defer m.mu.Unlock()
	for name, u := range m.units {
		u.file = m.loadUnitFile(name)
	}
	return nil
}
