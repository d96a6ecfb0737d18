package agent_test

import (
	"context"
	"fmt"
	"net"
	"net/http"
	"net/netip"
	"strings"
	"testing"
	"time"

	"github.com/hkctl/hkctl/agent/host"
	"github.com/hkctl/hkctl/agent/host/memhost"
	pb "github.com/hkctl/hkctl/proto/hkctl/v1"
	"github.com/hkctl/hkctl/proto/layout"
)

func (w *world) reported(name string) *pb.UnitHealth {
	for _, unit := range w.health().GetUnits() {
		if unit.GetName() == name {
			return unit
		}
	}
	return nil
}

func TestALateInterfaceHoldsBackOnlyK3s(t *testing.T) {
	inWorld(t, func(w *world) {
		w.RemoveInterface("enp7s0")
		w.controller.Edit(server)
		w.Boot()
		time.Sleep(30 * time.Second)
		w.check("it is named", w.problem(pb.Cause_CAUSE_NO_PRIVATE_INTERFACE).GetSubject() == "10.0.0.3" && len(w.health().GetProblems()) == 1)
		w.check("the rest went on", w.Exists(layout.K3sBinary) && w.active(layout.ControllerUnit))
		w.check("k3s waits", w.Starts(k3sUnit) == 0 && w.unit(k3sUnit).FileState == "disabled" && w.health().GetAppliedDigest() == "")
		w.check("it says for what", w.reported(k3sUnit).GetWaitingFor() == "the private interface")
		w.AddInterface(host.Interface{Name: "ens10", MAC: privateMAC})
		w.within(3*time.Second, "k3s runs", func() bool { return w.reported(k3sUnit).GetActiveState() == "active" })
		w.check("it is told", w.event("(ens10) came") != nil && w.health().GetPrivateInterface() == "ens10" && len(w.health().GetProblems()) == 0)
	})
}

func TestAFailedDownloadIsNamedAndRetried(t *testing.T) {
	for name, test := range map[string]struct {
		cause    pb.Cause
		releases func(*http.Request) (*http.Response, error)
	}{
		"dns":      {pb.Cause_CAUSE_DNS, func(*http.Request) (*http.Response, error) { return nil, &net.DNSError{Err: "no such host"} }},
		"blocked":  {pb.Cause_CAUSE_REFUSED, func(*http.Request) (*http.Response, error) { return respond(http.StatusForbidden, "") }},
		"tampered": {pb.Cause_CAUSE_CHECKSUM, func(*http.Request) (*http.Response, error) { return respond(http.StatusOK, "other") }},
		"silent": {pb.Cause_CAUSE_UNREACHABLE, func(r *http.Request) (*http.Response, error) {
			<-r.Context().Done()
			return nil, r.Context().Err()
		}},
	} {
		t.Run(name, func(t *testing.T) {
			inWorld(t, func(w *world) {
				w.setReleases(test.releases)
				w.controller.Edit(func(d *pb.DesiredState) {
					server(d)
					d.Binaries[0].Url = "http://user:hunter2@releases.invalid/v1?key=hunter2"
				})
				w.Boot()
				w.within(time.Second, "the controller's unit runs", func() bool { return w.active(layout.ControllerUnit) })
				w.within(21*time.Second, "it is named", func() bool { return w.problem(test.cause).GetSubject() == "http://releases.invalid/v1" })
				w.check("nothing was installed", !w.Exists(layout.K3sBinary) && w.Starts(k3sUnit) == 0)
				w.check("no credential is told", !strings.Contains(fmt.Sprint(w.controller.Seen()), "hunter2"))
				w.setReleases(serveRelease)
				w.within(25*time.Second, "it recovers", w.sound)
			})
		})
	}
}

func TestUpgradesAndGoesBackWithNoDownload(t *testing.T) {
	inWorld(t, func(w *world) {
		use := func(version string) {
			w.apply(func(d *pb.DesiredState) { d.Binaries[0], d.Units[0].RestartKey = k3sBinary(version), version })
			time.Sleep(5 * time.Second)
			w.check(version+" runs", w.content(layout.K3sBinary) == "k3s "+version && w.label(layout.K3sBinary) == memhost.RuntimeLabel)
		}
		w.converged()
		use("v2")
		use("v1")
		use("v2")
		w.locked(func() { w.check("each was downloaded once", w.downloads == 2) })
		w.check("each change restarted k3s once", w.Starts(k3sUnit) == 4)
		w.quiet()
	})
}

func TestReportsAStartPromptlyAndNeverTheOldProcessUnderTheNewKey(t *testing.T) {
	inWorld(t, func(w *world) {
		w.Service(k3sUnit, func(ctx context.Context, p *memhost.Process) int {
			time.Sleep(3210 * time.Millisecond)
			p.Ready()
			<-ctx.Done()
			time.Sleep(2 * time.Second)
			return 0
		})
		w.converged()
		w.apply(func(d *pb.DesiredState) { d.Units[0].RestartKey = "b" })
		w.check("the old process has the old key", w.reported(k3sUnit).GetRestartKey() == "a")
		w.within(6*time.Second, "the new one is active", func() bool { return w.Starts(k3sUnit) == 2 && w.active(k3sUnit) })
		w.within(200*time.Millisecond, "it is reported", func() bool {
			return w.reported(k3sUnit).GetActiveState() == "active" && w.reported(k3sUnit).GetRestartKey() == "b"
		})
		w.quiet()
	})
}

func TestCountsRestartsOfACrashingUnit(t *testing.T) {
	inWorld(t, func(w *world) {
		w.Service(k3sUnit, func(context.Context, *memhost.Process) int { return 1 })
		began := time.Now()
		w.converged()
		time.Sleep(28 * time.Second)
		unit := w.reported(k3sUnit)
		w.check("it is described", unit.GetSubState() == "auto-restart" && unit.GetExitStatus() == 1 && unit.GetRecentRestarts() == 6)
		w.check("it has been so from the start", unit.GetSince().AsTime().Sub(began) < time.Second)
		w.quiet()
	})
}

func TestStopsEvenWhileAStepFails(t *testing.T) {
	inWorld(t, func(w *world) {
		w.converged()
		w.RemoveInterface("enp7s0")
		w.controller.Edit(func(d *pb.DesiredState) { d.Units[0].Running = false })
		w.within(time.Second, "k3s stops", func() bool { return w.reported(k3sUnit).GetActiveState() == "inactive" })
		w.check("a boot would not start it", w.unit(k3sUnit).FileState == "disabled")
		w.AddInterface(host.Interface{Name: "enp7s0", MAC: privateMAC})
		w.apply(func(d *pb.DesiredState) { d.Units[0].Running = true })
		w.within(time.Second, "it runs again", w.sound)
		w.check("k3s was never repaired", w.event("k3s") == nil)
	})
}

func everything(d *pb.DesiredState) {
	d.Network.Nat, d.Network.DefaultRouteViaGateway = true, true
	d.Network.DnsServers, d.Network.FloatingIps = []string{"192.0.2.53"}, []string{"192.0.2.99", "2001:db8::/64"}
	d.Network.Firewall = &pb.HostFirewall{Peers: []uint32{0xc0000204}, Ports: []*pb.GuardedPort{{First: 10250}}}
	d.Packages, d.KernelModules = []string{"open-iscsi"}, []string{"br-netfilter"}
	d.Sysctls = []*pb.Sysctl{{Key: "vm.swappiness", Value: "10"}}
	d.Swap = &pb.Swap{FileBytes: 1 << 30, ZramBytes: 1 << 29}
	d.Mounts = []*pb.Mount{{Device: "/dev/blank", Path: "/var/new data"}, {Device: "/dev/used", Path: "/var/100%", Filesystem: "xfs"}}
	d.Selinux.Modules = []*pb.SELinuxModule{{Name: "a", Source: "(type a_t)"}, {Name: "b", Source: "# note\nmodule b 1.0;"}}
	d.Selinux.Booleans = []string{"container_use_devices"}
	d.Files = append(d.Files, &pb.File{Path: "/etc/extra", Content: []byte("x"), Mode: 0o640})
	d.Units = append(d.Units, &pb.Unit{Name: "extra.service", Running: true, Content: "[Service]\nExecStart=/bin/extra\n[Install]\nWantedBy=x\n"})
}

func TestAppliesKeepsAndRemovesEverySetting(t *testing.T) {
	inWorld(t, func(w *world) {
		w.AddDevice("/dev/blank", "")
		w.AddDevice("/dev/used", "ext4")
		w.must(w.Host().Files.Symlink("/run/stub", "/etc/resolv.conf"))
		inForce := func() map[string]bool {
			card, _ := w.Host().Network.Interface("eth0")
			routes, _ := w.Host().Network.Routes()
			return map[string]bool{
				"firewall": strings.Contains(w.Rules("hkctl"), "192.0.2.4") && strings.Contains(w.Rules("hkctl"), `iifname != "eth0"`),
				"nat":      strings.Contains(w.Rules("hkctl_nat"), "masquerade"),
				"route":    strings.Contains(fmt.Sprint(routes), "0.0.0.0/0 10.0.0.1 enp7s0"),
				"floating": strings.Contains(fmt.Sprint(card.Addresses), "192.0.2.99/32 2001:db8::1/64"),
				"dns":      strings.Contains(w.content("/etc/resolv.conf"), "nameserver 192.0.2.53\n"),
				"sysctl":   w.content("/proc/sys/vm/swappiness") == "10\n",
				"swap":     strings.Contains(w.content("/proc/swaps"), "swapfile"),
				"zram":     strings.Contains(w.content("/proc/swaps"), "/dev/zram0"),
				"mounts":   strings.Contains(w.content("/proc/self/mounts"), `/var/new\040data`),
				"waits":    strings.Contains(w.content(k3sUnitPath+".d/50-hkctl-conditions.conf"), "ConditionPathIsMountPoint=/var/100%%\n"),
				"modules":  w.Exists("/etc/selinux/modules/a") && w.Exists("/etc/selinux/modules/b"),
				"file":     w.Exists("/etc/extra"),
				"unit":     w.active("extra.service"),
			}
		}
		expect := func(want bool) {
			w.Helper()
			for name, got := range inForce() {
				w.check(fmt.Sprintf("%s in force is %v", name, want), got == want)
			}
			w.quiet()
		}
		w.converged()
		w.must(w.Host().Files.Set("/proc/sys/vm/swappiness", "60"))
		w.apply(everything)
		expect(true)
		commands := len(w.History())
		time.Sleep(time.Minute)
		w.restartAgent()
		w.check("no command runs again", len(w.History()) == commands)
		w.reboot()
		expect(true)
		w.check("only the blank volume was formatted, once", w.ran("mkfs.ext4") == 1 && w.ran("mkfs.xfs") == 0)
		w.check("what lasts was done once", w.ran("semodule", "--install") == 2 && w.ran("checkmodule") == 1 && w.ran("apt-get") == 2 && w.ran("fallocate") == 1)

		w.apply(func(d *pb.DesiredState) {
			d.Packages, d.KernelModules, d.Sysctls, d.Swap, d.Mounts = nil, nil, nil, nil, nil
		}, server)
		time.Sleep(5 * time.Second)
		expect(false)
		resolver, _ := w.Host().Files.Stat("/etc/resolv.conf")
		w.check("what was there is back", resolver.Target == "/run/stub" && w.content("/proc/sys/vm/swappiness") == "60\n")
		w.check("k3s was left alone", w.Starts(k3sUnit) == 1)
	})
}

func TestRestoresAFlushedFirewall(t *testing.T) {
	inWorld(t, func(w *world) {
		w.converged(func(d *pb.DesiredState) { d.Network.Firewall = &pb.HostFirewall{} })
		w.FlushRules()
		w.within(3*time.Second, "it is back", func() bool { return w.Rules("hkctl") != "" && w.event("host firewall was missing") != nil })
	})
}

func TestLoadsTheFirewallOnlyWhenItChanges(t *testing.T) {
	inWorld(t, func(w *world) {
		w.converged(func(d *pb.DesiredState) { d.Network.Firewall = &pb.HostFirewall{} })
		loads := w.RuleLoads()
		w.controller.Edit(func(d *pb.DesiredState) { d.Files = append(d.Files, &pb.File{Path: "/etc/other", Mode: 0o644}) })
		w.within(time.Second, "another change is made", func() bool { return w.Exists("/etc/other") })
		w.check("the firewall was left alone", w.RuleLoads() == loads)
		w.controller.Edit(func(d *pb.DesiredState) { d.Network.Firewall.Peers = []uint32{0xc0000201} })
		w.within(time.Second, "a new peer is admitted", func() bool { return strings.Contains(w.Rules("hkctl"), "192.0.2.1") })
	})
}

func TestRetriesABusyPolicyLock(t *testing.T) {
	inWorld(t, func(w *world) {
		free := time.Now().Add(20 * time.Second)
		w.Program("semodule", func(_ context.Context, c host.Command) int {
			if time.Now().After(free) {
				return 0
			}
			fmt.Fprintln(c.Stderr, "libsemanage.semanage_get_lock: Could not get direct transaction lock at /var/lib/selinux/targeted/semanage.trans.LOCK.")
			return 1
		})
		w.controller.Edit(func(d *pb.DesiredState) {
			server(d)
			d.Selinux.Modules = []*pb.SELinuxModule{{Name: "a", Source: "(type a_t)"}}
		})
		w.Boot()
		w.within(time.Second, "it is named", func() bool { return len(w.problem(pb.Cause_CAUSE_SELINUX_BUSY).GetOutput()) == 1 })
		w.check("k3s waits", w.Starts(k3sUnit) == 0)
		w.within(31*time.Second, "k3s runs", w.sound)
	})
}

func TestNamesAMissingPolicyAndAMissingVolume(t *testing.T) {
	inWorld(t, func(w *world) {
		w.RemoveK3sPolicy()
		w.converged()
		w.check("the policy is named", w.problem(pb.Cause_CAUSE_NO_SELINUX_POLICY) != nil)
		w.controller.Edit(func(d *pb.DesiredState) { d.Mounts = []*pb.Mount{{Device: "/dev/late", Path: "/var/data"}} })
		w.within(time.Second, "the volume is named", func() bool { return w.problem(pb.Cause_CAUSE_NO_DEVICE).GetSubject() == "/dev/late" })
	})
}

func TestAPrivateOnlyServerMakesItsRouteBeforeItEnrols(t *testing.T) {
	inWorld(t, func(w *world) {
		w.stop(privateController)
		join := w.controller.Join(privateController)
		join.Gateway = "10.0.0.1"
		w.writeJoin(join)
		w.AddInterface(host.Interface{Name: "enp7s0", Up: true, Addresses: []netip.Prefix{netip.MustParsePrefix("10.0.0.3/32")}})
		w.Boot()
		w.within(time.Second, "the route is there", func() bool {
			routes, _ := w.Host().Network.Routes()
			return strings.Contains(fmt.Sprint(routes), "0.0.0.0/0 10.0.0.1 enp7s0")
		})
	})
}
