package sim

import (
	"bytes"
	"context"
	"errors"
	"fmt"
	"os"
	"path/filepath"
	"slices"
	"strconv"
	"strings"
	"time"

	"github.com/hkctl/hkctl/agent/host/memhost"
	"github.com/hkctl/hkctl/lab/machine"
	"github.com/hkctl/hkctl/lab/sim/k3smodel"
	"github.com/hkctl/hkctl/proto/layout"
)

// faultState holds the lasting faults that the host and the network do not.
type faultState struct {
	noInterface, noLease, neverDials, noDNS, noDownloads, noRegistry bool
	// badUpdate is set until the next OS update takes it.
	badUpdate bool
}

func (g *guest) currentFaults() (faults faultState) {
	g.locked(func() { faults = g.faults })
	return faults
}

// strike is one injection of a fault.
type strike struct {
	*guest
	ctx  context.Context
	args []string
}

func (s strike) arg(i int, fallback string) string {
	if i < len(s.args) {
		return s.args[i]
	}
	return fallback
}

// unit is the unit that the arguments name, or else the node's k3s.
func (s strike) unit() string { return unitName(s.arg(0, s.k3sUnit())) }

func (g *guest) k3sUnit() string {
	if g.host.Exists(layout.UnitDir + "/" + layout.K3sAgentUnit) {
		return layout.K3sAgentUnit
	}
	return layout.K3sServerUnit
}

type fault struct {
	name, args, summary string
	inject              func(strike) error
}

// Faults lists the faults of sim machines, with no way to inject them.
func Faults() []machine.Fault { return (*Backend)(nil).Faults() }

// Faults implements machine.Backend.
func (b *Backend) Faults() []machine.Fault {
	var all []machine.Fault
	for _, f := range slices.Concat(fileFaults(), unitFaults(), hostFaults(), networkFaults(), clusterFaults()) {
		all = append(all, machine.Fault{Name: f.name, Args: f.args, Summary: f.summary, Inject: func(ctx context.Context, id int64, args []string) error {
			g, err := b.guest(id)
			if err == nil {
				defer g.meddle()()
				err = f.inject(strike{g, ctx, args})
			}
			return err
		}})
	}
	return all
}

// always adapts a fault that cannot fail.
func always(inject func(strike)) func(strike) error {
	return func(s strike) error {
		inject(s)
		return nil
	}
}

func fileFaults() []fault {
	// The binary's faults show only at a start, so k3s is made to start again.
	binary := func(damage func(strike) error) func(strike) error {
		return func(s strike) error {
			if !s.host.Exists(layout.K3sBinary) {
				return fmt.Errorf("%s has no k3s binary yet", s.name)
			}
			if err := damage(s); err != nil {
				return err
			}
			return s.host.Host().Systemd.Restart(s.ctx, s.k3sUnit())
		}
	}
	return []fault{
		{"wrong-label", "", "k3s's binary gets the label of a temp file, and its unit restarts", binary(func(s strike) error {
			return s.host.Host().SELinux.SetLabel(layout.K3sBinary, memhost.TempLabel)
		})},
		{"wrong-mode", "", "k3s's binary loses its execute bit, and its unit restarts", binary(func(s strike) error {
			return s.host.Host().Files.Chmod(layout.K3sBinary, 0o644)
		})},
		{"missing-binary", "", "k3s's binary is deleted, and its unit restarts", binary(func(s strike) error {
			return s.host.Host().Files.Remove(layout.K3sBinary)
		})},
		{"corrupt-binary", "", "k3s's binary is overwritten, and its unit restarts", binary(always(func(s strike) {
			s.host.WriteFile(layout.K3sBinary, []byte("not a program\n"), 0o755)
		}))},
		{"edit-config", "", "A line is added to k3s's config", func(s strike) error { return s.appendTo(layout.K3sConfig, "debug: true\n") }},
		{"delete-config", "", "k3s's config is deleted", func(s strike) error { return s.host.Host().Files.Remove(layout.K3sConfig) }},
		{"edit-unit", "[UNIT]", "A line is added to k3s's unit file, or UNIT's", func(s strike) error {
			return s.appendTo(layout.UnitDir+"/"+s.unit(), "# edited\n")
		}},
		{"delete-unit", "[UNIT]", "k3s's unit file, or UNIT's, is deleted", func(s strike) error {
			return s.host.Host().Files.Remove(layout.UnitDir + "/" + s.unit())
		}},
		{"reboot-needed", "", "The OS asks for a reboot", always(func(s strike) { s.host.WriteFile(rebootFlag, []byte("reboot\n"), 0o644) })},
		{"no-policy", "", "The image lacks k3s's SELinux policy", always(func(s strike) { s.host.RemoveK3sPolicy() })},
		{"bad-os-update", "", "The next OS update makes a snapshot that lacks k3s's SELinux policy", always(func(s strike) { s.change(func(f *faultState) { f.badUpdate = true }) })},
		{"selinux-busy", "", "Another program holds the lock on SELinux's policy", always(func(s strike) { s.host.HoldPolicyLock(true) })},
		{"old-agent", "", "The image's agent is from an older release", always(func(s strike) {
			s.host.WriteFile(layout.AgentBinary, program(layout.AgentProgram, "v0.0.0-a", s.arch), 0o755)
		})},
	}
}

func (g *guest) appendTo(path, text string) error {
	info, statErr := g.host.Host().Files.Stat(path)
	data, readErr := g.host.ReadFile(path)
	if statErr == nil && readErr == nil {
		g.host.WriteFile(path, slices.Concat(data, []byte(text)), info.Mode)
	}
	return readErr
}

func (g *guest) killUnit(unit string) (err error) {
	g.locked(func() {
		if kill := g.kill[unit]; kill != nil {
			kill(errKilled)
		} else {
			err = fmt.Errorf("%s has never run %s", g.name, unit)
		}
	})
	return err
}

const controllerHold = layout.UnitDir + "/" + layout.ControllerUnit + ".d/hk-lab.conf"

func unitFaults() []fault {
	stop := func(unit string) func(strike) error {
		return func(s strike) error { return s.host.Host().Systemd.Stop(s.ctx, unit) }
	}
	return []fault{
		{"stop-unit", "[UNIT]", "k3s's unit, or UNIT, is stopped", func(s strike) error { return stop(s.unit())(s) }},
		{"disable-unit", "[UNIT]", "k3s's unit, or UNIT, is disabled", func(s strike) error { return s.host.Host().Systemd.Disable(s.ctx, s.unit()) }},
		{"kill-unit", "[UNIT]", "k3s, or UNIT's program, is killed", func(s strike) error { return s.killUnit(s.unit()) }},
		{"stop-agent", "", "The agent is stopped until healed", stop(layout.AgentUnit)},
		{"stop-controller", "", "The controller is stopped, and kept from starting until healed", func(s strike) error {
			s.host.WriteFile(controllerHold, []byte("[Unit]\nConditionPathExists=/healed\n"), 0o644)
			return errors.Join(s.host.Host().Systemd.Reload(s.ctx), stop(layout.ControllerUnit)(s))
		}},
		{"kill-controller", "", "The controller is killed, and systemd starts it again", func(s strike) error { return s.killUnit(layout.ControllerUnit) }},
		{"corrupt-record", "[FILES]", "The controller is killed, and its database is overwritten; with \"all\", its spare copy too", corruptRecord},
		{"late-policy", "", "A worker's k3s misses its kubelet's first report, and stays activating until the next", always(func(s strike) { s.k3s.StartPolicyLate(true) })},
		{"k3s-failure", "NAME", "k3s fails at every start with a known log line; any other NAME lists them", failK3s},
	}
}

func corruptRecord(s strike) error {
	pattern := "record.db"
	if s.arg(0, "") == "all" {
		pattern = "record*"
	}
	paths, _ := filepath.Glob(filepath.Join(s.dir, layout.ControllerProgram, pattern)) // The pattern is sound.
	errs := []error{s.killUnit(layout.ControllerUnit)}
	for _, path := range paths {
		// A new file, since this process may still have the old one mapped.
		errs = append(errs, os.Remove(path), os.WriteFile(path, bytes.Repeat([]byte("not a database\n"), 2000), 0o600))
	}
	return errors.Join(errs...)
}

func failK3s(s strike) error {
	failure, known := k3smodel.Failures()[s.args[0]]
	if !known {
		return fmt.Errorf("k3s has no failure %q; choose from %s", s.args[0], strings.Join(k3smodel.FailureNames(), ", "))
	}
	s.k3s.Fail(&failure)
	_ = s.killUnit(s.k3sUnit()) // One that has not run yet fails at its first start.
	return nil
}

func hostFaults() []fault {
	return []fault{
		{"full-disk", "", "The disk is full", always(func(s strike) { s.host.SetDiskFull(true) })},
		{"out-of-memory", "", "Memory runs out, and the kernel kills k3s", always(func(s strike) {
			s.host.SetAvailableMemory(16 << 20)
			s.host.Log("", "kernel", "Out of memory: Killed process 1234 (k3s) total-vm:5242880kB, anon-rss:3145728kB, file-rss:0kB, shmem-rss:0kB, UID:0")
			_ = s.killUnit(s.k3sUnit()) // It may not have run yet.
		})},
		{"clock-skew", "[DURATION]", "The clock is ahead by an hour, or by DURATION, which may be negative", func(s strike) error {
			skew, err := time.ParseDuration(s.arg(0, "1h"))
			if err == nil {
				s.host.SetClockSkew(skew)
			}
			return err
		}},
		{"journal-flood", "[LINES]", "A unit logs 100,000 lines, or LINES, at 50,000 a second", floodJournal},
		{"heal", "", "Ends the machine's lasting faults, and those of its cluster", heal},
	}
}

func floodJournal(s strike) error {
	const batch = 500
	lines, err := strconv.Atoi(s.arg(0, "100000"))
	if err != nil || !s.host.Running() {
		return errors.Join(errors.New("a flood needs a running machine and a number of lines"), err)
	}
	s.locked(func() {
		s.during(0, func(ctx context.Context) {
			for i := 0; i < lines && ctx.Err() == nil; i++ {
				if s.host.Log("flood.service", "flood", fmt.Sprintf("line %d of a unit with too much to say", i)); i%batch == 0 {
					time.Sleep(10 * time.Millisecond)
				}
			}
		})
	})
	return nil
}

func heal(s strike) error {
	s.change(func(f *faultState) { *f = faultState{} })
	s.net.Partition(false)
	s.net.PartitionPrivate(false)
	s.host.SetDiskFull(false)
	s.host.SetClockSkew(0)
	s.host.HoldPolicyLock(false)
	s.host.SetAvailableMemory(3 << 30)
	s.k3s.Fail(nil)
	s.k3s.StartPolicyLate(false)
	if cluster, ok := s.k3s.Cluster(); ok {
		cluster.Heal()
	}
	held, systemd := s.host.Exists(controllerHold), s.host.Host().Systemd
	s.host.RemoveAll(controllerHold)
	if !s.host.Running() || !s.host.Exists(layout.AgentBinary) {
		return nil
	}
	err := systemd.Start(s.ctx, layout.AgentUnit)
	if held {
		err = errors.Join(err, systemd.Reload(s.ctx), systemd.Start(s.ctx, layout.ControllerUnit))
	}
	return err
}
