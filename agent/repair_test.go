package agent_test

import (
	"fmt"
	"net/netip"
	"strings"
	"testing"
	"time"

	"github.com/hkctl/hkctl/agent/host"
	"github.com/hkctl/hkctl/agent/host/memhost"
	pb "github.com/hkctl/hkctl/proto/hkctl/v1"
	"github.com/hkctl/hkctl/proto/layout"
)

func (w *world) label(path string) string {
	label, _ := w.Host().SELinux.Label(path)
	return label
}

func (w *world) sound() bool {
	binary, _ := w.Host().Files.Stat(layout.K3sBinary)
	card, _ := w.Host().Network.Interface("enp7s0")
	return w.content(layout.K3sBinary) == "k3s v1" && binary.Mode == 0o755 && w.label(layout.K3sBinary) == memhost.RuntimeLabel &&
		w.content(layout.K3sConfig) == k3sConfig && w.content(k3sUnitPath) == k3sUnitText && w.Exists("/usr/local/bin/kubectl") &&
		w.active(k3sUnit) && w.unit(k3sUnit).FileState == "enabled" && w.unit(layout.AgentUnit).FileState == "enabled" &&
		card.Up && len(card.Addresses) == 1 && card.MTU == 1450 && w.Host().SELinux.Mode() == host.SELinuxEnforcing
}

func TestAHealthyNodeIsQuiet(t *testing.T) {
	inWorld(t, func(w *world) {
		w.converged()
		w.check("it is sound", w.sound())
		w.check("flannel is told the interface", w.content(layout.K3sFlannelDropIn) == "flannel-iface: \"enp7s0\"\n")
		reports := w.controller.Seen().Reports
		time.Sleep(10 * time.Minute)
		w.check("only heartbeats are sent", w.controller.Seen().Reports-reports <= 31 && w.controller.Seen().Reports-reports >= 20)
		w.check("no command ran", len(w.History()) == 0)
		w.restartAgent()
		w.apply(func(d *pb.DesiredState) { d.Files[0].Content = []byte("changed") })
		w.check("k3s started once", w.Starts(k3sUnit) == 1)
		w.reboot()
		w.check("k3s started once in the new boot", w.Starts(k3sUnit) == 1)
		w.quiet()
	})
}

func TestRepairsWithNoControllerAndTellsItLater(t *testing.T) {
	for found, breakIt := range map[string]func(*world, host.Host) error{
		"k3s had the SELinux label user_tmp_t": func(_ *world, h host.Host) error { return h.SELinux.SetLabel(layout.K3sBinary, memhost.TempLabel) },
		"k3s had mode 0644":                    func(_ *world, h host.Host) error { return h.Files.Chmod(layout.K3sBinary, 0o644) },
		"k3s was missing":                      func(_ *world, h host.Host) error { return h.Files.Remove(layout.K3sBinary) },
		"kubectl was missing":                  func(_ *world, h host.Host) error { return h.Files.Remove("/usr/local/bin/kubectl") },
		"config.yaml was missing":              func(_ *world, h host.Host) error { return h.Files.RemoveAll("/etc/rancher") },
		"k3s.service was stopped":              func(w *world, h host.Host) error { return h.Systemd.Stop(w.Context(), k3sUnit) },
		"k3s.service was disabled":             func(w *world, h host.Host) error { return h.Systemd.Disable(w.Context(), k3sUnit) },
		"hk-agent.service was disabled":        func(w *world, h host.Host) error { return h.Systemd.Disable(w.Context(), layout.AgentUnit) },
		"SELinux was permissive":               func(_ *world, h host.Host) error { return h.SELinux.SetEnforcing(false) },
		"had an MTU of 1500":                   func(_ *world, h host.Host) error { return h.Network.SetUp("enp7s0", 1500) },
		"did not have 10.0.0.3": func(_ *world, h host.Host) error {
			return h.Network.RemoveAddress("enp7s0", netip.MustParsePrefix("10.0.0.3/32"))
		},
		"k3s had SHA-256": func(w *world, _ host.Host) error {
			w.WriteFile(layout.K3sBinary, []byte("k3s v0"), 0o755)
			return nil
		},
		"config.yaml had been edited": func(w *world, _ host.Host) error {
			w.WriteFile(layout.K3sConfig, []byte(strings.ToUpper(k3sConfig)), 0o600)
			return nil
		},
		"k3s.service had been replaced by a link": func(w *world, h host.Host) error {
			w.RemoveAll(k3sUnitPath)
			w.must(h.Files.Symlink("/dev/null", k3sUnitPath))
			return h.Systemd.Reload(w.Context())
		},
	} {
		t.Run(found, func(t *testing.T) {
			inWorld(t, func(w *world) {
				w.converged()
				w.stop(privateController)
				w.must(breakIt(w, w.Host()))
				w.within(3*time.Second, "it is repaired", w.sound)
				w.restartAgent()
				w.serve(privateController, nil)
				w.within(5*time.Second, "the event arrives", func() bool { return w.event(found) != nil })
				w.locked(func() { w.check("no second download", w.downloads == 1) })
				w.check("k3s restarted only if it was stopped", w.Starts(k3sUnit) == 1 || strings.Contains(found, "stopped"))
				w.check("no secret is told", !strings.Contains(strings.ToLower(fmt.Sprint(w.controller.Seen().Events, w.controller.Seen().Journal)), "the-secret"))
				events := len(w.controller.Seen().Events)
				w.restartAgent()
				w.check("no event is sent again", len(w.controller.Seen().Events) == events)
			})
		})
	}
}

func TestAWrongLabelIsRepairedWithItsDenial(t *testing.T) {
	inWorld(t, func(w *world) {
		w.converged()
		w.must(w.Host().SELinux.SetLabel(layout.K3sBinary, memhost.TempLabel))
		w.must(w.Host().Systemd.Restart(w.Context(), k3sUnit))
		w.within(3*time.Second, "k3s runs before systemd's own retry", func() bool { return w.sound() && w.Starts(k3sUnit) == 3 })
		time.Sleep(time.Second)
		evidence := strings.Join(w.event("SELinux label").GetEvidence(), "")
		w.check("the denial is the evidence", strings.Contains(evidence, "denied  { execute }"))
		w.check("the denial is in the health", len(w.health().GetDenials()) == 1 && w.health().GetDenials()[0].GetName() == "k3s")
		time.Sleep(11 * time.Minute)
		w.check("both are forgotten", len(w.health().GetDenials())+len(w.health().GetRepairs()) == 0)
	})
}

func TestRestartsAK3sThatStartedWithAnEditedConfig(t *testing.T) {
	inWorld(t, func(w *world) {
		w.converged()
		w.WriteFile(layout.K3sConfig, []byte("debug: true\n"), 0o600)
		w.must(w.Host().Systemd.Restart(w.Context(), k3sUnit))
		time.Sleep(time.Minute)
		w.check("it restarted once more", w.sound() && w.Starts(k3sUnit) == 3 && w.event("had started while") != nil)
		w.check("the controller did not", w.Starts(layout.ControllerUnit) == 1)
	})
}

func TestAnOSRollbackKeepsTheNodePassword(t *testing.T) {
	inWorld(t, func(w *world) {
		w.converged()
		w.WriteFile(layout.K3sNodePassword, []byte("first\n"), 0o600)
		time.Sleep(3 * time.Second)
		w.quiet()
		w.Shutdown()
		w.WriteFile(layout.K3sNodePassword, []byte("made up at boot\n"), 0o600)
		w.reboot()
		w.check("it is back, and k3s has read it", w.content(layout.K3sNodePassword) == "first\n" && w.event("k3s.service had started while") != nil)
	})
}

func TestRepeatedRepairsBackOffToAMinute(t *testing.T) {
	inWorld(t, func(w *world) {
		w.converged()
		var took time.Duration
		for range 10 {
			began := time.Now()
			w.RemoveAll(layout.K3sConfig)
			w.within(61*time.Second, "it is repaired", w.sound)
			took = time.Since(began)
		}
		w.check("the last waited a minute", took > 55*time.Second)
		time.Sleep(time.Second)
		w.check("they are counted", len(w.health().GetRepairs()) == 1 && w.health().GetRepairs()[0].GetCount() == 10)
	})
}

func TestAFullDiskIsNamedAndOutlasted(t *testing.T) {
	inWorld(t, func(w *world) {
		w.converged()
		w.SetDiskFull(true)
		w.controller.Edit(func(d *pb.DesiredState) { d.Files[0].Content = []byte("new") })
		w.within(3*time.Second, "it is named", func() bool {
			return w.problem(pb.Cause_CAUSE_DISK_FULL).GetSubject() == layout.K3sConfig && w.health().GetDisks()[0].GetFreeBytes() == 0
		})
		w.check("the old config is whole", w.content(layout.K3sConfig) == k3sConfig)
		w.SetDiskFull(false)
		w.within(11*time.Second, "it recovers", func() bool { return w.content(layout.K3sConfig) == "new" && len(w.health().GetProblems()) == 0 })
	})
}

func TestAChangeThatIsAppliedAtOnceCostsOneReport(t *testing.T) {
	inWorld(t, func(w *world) {
		w.converged()
		time.Sleep(5 * time.Second)
		reports := w.controller.Seen().Reports
		w.apply(func(d *pb.DesiredState) { d.Files[0].Content = []byte("changed") })
		time.Sleep(time.Second)
		w.check("one report is sent", w.controller.Seen().Reports-reports == 1)
	})
}

func TestAnEditAtTheEndOfALargeFileIsRepaired(t *testing.T) {
	inWorld(t, func(w *world) {
		const path = "/etc/large"
		text := strings.Repeat("a", 100_000)
		w.converged()
		w.apply(func(d *pb.DesiredState) {
			d.Files = append(d.Files, &pb.File{Path: path, Content: []byte(text), Mode: 0o644})
		})
		time.Sleep(5 * time.Second)
		w.quiet()
		w.WriteFile(path, []byte(text[1:]+"b"), 0o644)
		time.Sleep(5 * time.Second)
		w.check("the file is as it should be", w.content(path) == text)
	})
}
