// Package memhost is a machine in memory, cheap enough to run by the thousand.
// It refuses what a real one refuses: a unit that systemd has not loaded, a
// binary with the wrong mode or label, a write to a full disk.
package memhost

import (
	"context"
	"crypto/rand"
	"encoding/hex"
	"sync"
	"time"

	"github.com/hkctl/hkctl/agent/host"
	pb "github.com/hkctl/hkctl/proto/hkctl/v1"
)

// Machine is one machine. Files, enabled units and the journal outlast a boot.
type Machine struct {
	mu sync.Mutex

	files    map[string]*inode
	lastTick int64
	diskFull bool

	services map[string]Service
	units    map[string]*unit
	enabled  map[string]bool
	programs map[string]Program
	history  [][]string

	volumes map[string]*volume
	mounts  []mount
	kernels kernels

	journal      []*pb.JournalEntry
	journalStart int
	journalGrew  chan struct{}

	selinux      host.SELinuxMode
	policy       map[string]string
	policyLocked bool
	booleans     map[string]string

	interfaces []*nic
	routes     []host.Route
	rules      map[string]string
	ruleLoads  int

	running  sync.WaitGroup
	power    context.Context
	cutPower context.CancelFunc
	bootID   string
	booted   time.Time
	skew     time.Duration
	freeRAM  uint64
	onReboot func()
}

const (
	memoryBytes = 4 << 30
	diskBytes   = 40 << 30
)

// New returns a machine that is off, with an empty disk and no interfaces.
func New() *Machine {
	m := &Machine{
		files:    map[string]*inode{},
		services: map[string]Service{},
		units:    map[string]*unit{},
		enabled:  map[string]bool{},
		programs: map[string]Program{},
		volumes:  map[string]*volume{},
		rules:    map[string]string{},
		booleans: map[string]string{},
		freeRAM:  memoryBytes * 3 / 4,
	}
	m.WriteFile("/etc/os-release", []byte("PRETTY_NAME=\"Simulated Linux\"\n"), 0o644)
	return m
}

// Host returns the machine as an agent sees it.
func (m *Machine) Host() host.Host {
	return host.Host{
		Files: files{m}, Commands: commands{m}, Systemd: systemd{m}, Journal: journal{m},
		SELinux: selinux{m}, Network: network{m}, OS: system{m},
	}
}

// Boot powers the machine on, and starts its enabled units. It does nothing to a running one.
func (m *Machine) Boot() {
	m.mu.Lock()
	defer m.mu.Unlock()
	if m.on() {
		return
	}
	var id [16]byte
	_, _ = rand.Read(id[:])
	m.bootID, m.booted = hex.EncodeToString(id[:]), time.Now()
	m.power, m.cutPower = context.WithCancel(context.Background())
	for len(m.mounts) > 0 {
		m.unmount(len(m.mounts) - 1)
	}
	for _, volatile := range []string{"/run", "/proc", "/sys"} {
		m.removeTree(volatile)
	}
	m.put("/proc/swaps", []byte("Filename\tType\tSize\tUsed\tPriority\n"), 0o444)
	m.put("/proc/self/mounts", []byte("/dev/sda1 / ext4 rw 0 0\n"), 0o444)
	m.showBooleans()
	m.showVolumes()
	m.bootKernel()
	m.resetNetwork()
	clear(m.units)
	for name := range m.enabled {
		_ = m.start(name)
	}
}

// Shutdown ends every service and waits for them. A service must not call it.
func (m *Machine) Shutdown() {
	m.mu.Lock()
	if m.on() {
		m.cutPower()
	}
	m.mu.Unlock()
	m.running.Wait()
}

// Running reports whether the machine has power.
func (m *Machine) Running() bool {
	m.mu.Lock()
	defer m.mu.Unlock()
	return m.on()
}

func (m *Machine) on() bool { return m.power != nil && m.power.Err() == nil }

// OnReboot sets what happens, on a goroutine of its own, when the guest asks to
// reboot. By default the machine shuts down and boots at once.
func (m *Machine) OnReboot(reboot func()) { m.locked(func() { m.onReboot = reboot }) }

// SetClockSkew sets how far ahead the machine's clock is.
func (m *Machine) SetClockSkew(skew time.Duration) { m.locked(func() { m.skew = skew }) }

// SetDiskFull makes every write of file content fail, or succeed again.
func (m *Machine) SetDiskFull(full bool) { m.locked(func() { m.diskFull = full }) }

// DiskFull reports what SetDiskFull last set.
func (m *Machine) DiskFull() (full bool) {
	m.locked(func() { full = m.diskFull })
	return full
}

// SetAvailableMemory sets how many of the machine's 4 GiB are available.
func (m *Machine) SetAvailableMemory(bytes uint64) { m.locked(func() { m.freeRAM = bytes }) }

func (m *Machine) locked(do func()) {
	m.mu.Lock()
	defer m.mu.Unlock()
	do()
}

func (m *Machine) now() time.Time { return time.Now().Add(m.skew) }
