package agent_test

import (
	"context"
	"errors"
	"io"
	"io/fs"
	"maps"
	"net/netip"
	"os"
	"path"
	"slices"
	"strings"
	"syscall"
	"testing"
	"time"

	"github.com/google/go-cmp/cmp"
	"google.golang.org/grpc/codes"
	"google.golang.org/grpc/status"

	"github.com/hkctl/hkctl/agent"
	"github.com/hkctl/hkctl/agent/host"
	"github.com/hkctl/hkctl/agent/host/memhost"
	"github.com/hkctl/hkctl/agent/internal/disk"
	pb "github.com/hkctl/hkctl/proto/hkctl/v1"
	"github.com/hkctl/hkctl/proto/layout"
)

const (
	cgroupControllers = "/sys/fs/cgroup/cgroup.controllers"
	localVolume       = layout.K3sDataDir + "/storage/pvc-1/data"
)

// onStockMachine runs a test on a Debian that is up and has nothing of hkctl's.
func onStockMachine(t *testing.T, test func(*world)) {
	t.Helper()
	inWorld(t, func(w *world) {
		w.Machine, w.stateDir = memhost.New(), w.stateDir+"/agent"
		w.AddInterface(host.Interface{Name: "eno1", Up: true, MTU: 1500, Addresses: []netip.Prefix{netip.MustParsePrefix("192.0.2.3/26")}})
		w.Service(layout.AgentUnit, w.runAgent)
		w.WriteFile("/etc/os-release", []byte("ID=debian\nVERSION_ID=\"12\"\n"), 0o644)
		w.WriteFile("/usr/lib/systemd/systemd", nil, 0o755)
		w.WriteFile("/etc/motd", []byte("the owner's"), 0o644)
		w.serve(publicController, nil)
		w.Boot()
		w.WriteFile(cgroupControllers, []byte("cpuset cpu io memory pids\n"), 0o444)
		w.must(w.Host().Files.MkdirAll("/run/systemd/system", 0o755))
		test(w)
	})
}

func (w *world) options() agent.Options {
	machine := w.Host()
	if w.files != nil {
		machine.Files = w.files
	}
	return agent.Options{Host: machine, StateDir: w.stateDir, Dial: w.dial}
}

func (w *world) join(edits ...func(*agent.Invitation)) error {
	return w.joinWith(w.options(), edits...)
}

func (w *world) joinWith(options agent.Options, edits ...func(*agent.Invitation)) error {
	join := w.controller.Join(publicController)
	invitation := agent.Invitation{Controllers: join.Controllers, CA: join.CA, Token: join.Token, Program: []byte("agent v1"), Arch: "arm64"}
	for _, edit := range edits {
		edit(&invitation)
	}
	return agent.Join(w.Context(), options, invitation, io.Discard)
}

// everyFile has the content of each file that outlasts a boot, and names the agent's state if there is any.
func (w *world) everyFile() map[string]string {
	files := map[string]string{}
	var walk func(string)
	walk = func(name string) {
		if info, _ := w.Host().Files.Stat(name); !info.Mode.IsDir() {
			files[name] = w.content(name) + info.Target
		}
		children, _ := w.Host().Files.List(name)
		for _, child := range children {
			if !slices.Contains([]string{"/proc", "/sys"}, path.Join(name, child)) {
				walk(path.Join(name, child))
			}
		}
	}
	walk("/")
	if _, err := os.Stat(w.stateDir); err == nil {
		files[layout.AgentStateDir] = "a folder"
	}
	return files
}

func (w *world) expectFiles(want map[string]string) {
	w.Helper()
	if diff := cmp.Diff(want, w.everyFile()); diff != "" {
		w.Errorf("the machine's files differ (-want +got):\n%s", diff)
	}
}

func (w *world) expectError(err error, fragments ...string) {
	w.Helper()
	for _, fragment := range fragments {
		if err == nil || !strings.Contains(err.Error(), fragment) {
			w.Errorf("got %v, want an error with %q", err, fragment)
		}
	}
}

// dedicatedWorker is the desired state of an invited machine on a vSwitch.
func dedicatedWorker(d *pb.DesiredState) {
	d.NodeName, d.External = "metal-1", true
	d.Network = &pb.Network{
		PrivateAddress: "10.0.128.2", PrivateRange: "10.0.0.0/16", PrivateGateway: "10.0.128.1", PrivateMtu: 1400,
		Vlan: &pb.Vlan{Id: 4000, PrefixLength: 24}, PublicAddress: "192.0.2.3", FlannelInterface: true,
		Firewall: &pb.HostFirewall{Ports: []*pb.GuardedPort{{First: 10250}}},
	}
	d.Binaries = []*pb.Binary{k3sBinary("v1")}
	d.Files = []*pb.File{{Path: layout.K3sConfig, Content: []byte(k3sConfig), Mode: 0o600}, {Path: "/etc/motd", Content: []byte("the cluster's")}}
	d.Units = []*pb.Unit{{Name: layout.K3sAgentUnit, Content: k3sUnitText, Running: true, RestartKey: "a"}}
}

func toLeave(d *pb.DesiredState) {
	d.Operations = append(d.Operations, &pb.Operation{Id: "leave", Action: &pb.Operation_Leave{Leave: &pb.Leave{}}})
}

// working joins, and writes what k3s would. It returns the files that must be there once the machine has left.
func (w *world) working() map[string]string {
	w.Helper()
	want := w.everyFile()
	w.must(w.join())
	w.apply(dedicatedWorker)
	for _, name := range []string{layout.K3sNodePassword, layout.K3sDataDir + "/agent/client-kubelet.key", "/var/lib/kubelet/pods/1/token", localVolume} {
		w.WriteFile(name, []byte("k3s wrote this"), 0o600)
	}
	time.Sleep(5 * time.Second)
	want[localVolume] = "k3s wrote this"
	return want
}

func (w *world) departure() *pb.OperationResult {
	for _, result := range w.health().GetOperations() {
		if result.GetId() == "leave" {
			return result
		}
	}
	return nil
}

func (w *world) hasLeft() bool {
	return w.departure().GetState() == pb.OperationState_OPERATION_STATE_SUCCEEDED
}

func TestInvitedMachineJoinsOnceAndKeepsNoToken(t *testing.T) {
	onStockMachine(t, func(w *world) {
		w.must(w.join())
		w.within(time.Second, "the agent connects", w.connected)
		seen := w.controller.Seen()
		w.check("it said what it is", seen.Machine.GetArch() == pb.Arch_ARCH_ARM64 && seen.Machine.GetOsId() == "debian" && seen.Machine.GetOsVersion() == "12")
		w.check("it enrolled once", seen.Enrolments == 1)
		joined := w.everyFile()
		for name, content := range joined {
			w.check(name+" has no token", !strings.Contains(content, w.controller.Join().Token))
		}
		w.expectError(w.join(), "already joined", "hk-agent leave")
		w.expectFiles(joined)
		w.reboot()
	})
}

func TestUnfitMachineIsRefusedUnchanged(t *testing.T) {
	file := func(name, content string) func(*world) {
		return func(w *world) { w.WriteFile(name, []byte(content), 0o644) }
	}
	for cause, spoil := range map[string]func(*world){
		`it runs "Rocky Linux 9"`:   file("/etc/os-release", "ID=rocky\nID_LIKE=\"rhel fedora\"\nPRETTY_NAME=\"Rocky Linux 9\"\n"),
		"rescue system":             file("/root/.oldroot/nfs/install/installimage", ""),
		"cgroup controllers memory": file(cgroupControllers, "cpuset cpu io pids\n"),
		layout.K3sBinary:            file(layout.K3sBinary, "k3s"),
		"/var/lib/kubelet":          file("/var/lib/kubelet/config.yaml", ""),
		"rke2-agent.service":        file(layout.UnitDir+"/rke2-agent.service", k3sUnitText),
		"a server that hkctl made":  func(w *world) { w.writeJoin(w.controller.Join(publicController)) },
		"has 0 MiB free":            func(w *world) { w.SetDiskFull(true) },
		"no controller answered":    func(w *world) { w.stop(publicController) },
		"no systemd":                func(w *world) { w.RemoveAll("/run/systemd"); w.RemoveAll("/usr/lib/systemd") },
	} {
		t.Run(cause, func(t *testing.T) {
			onStockMachine(t, func(w *world) {
				spoil(w)
				before := w.everyFile()
				w.expectError(w.join(), cause, "nothing was changed")
				w.expectFiles(before)
				w.check("the invitation is not spent", w.controller.Seen().Enrolments == 0)
			})
		})
	}
}

func TestRefusedInvitationLeavesNoKey(t *testing.T) {
	onStockMachine(t, func(w *world) {
		before := w.everyFile()
		w.expectError(w.join(func(i *agent.Invitation) { i.Token = "another" }), "the invitation is unknown or used")
		w.expectFiles(before)
	})
}

func TestJoinInAnInstallersChrootStartsAtTheNextBoot(t *testing.T) {
	onStockMachine(t, func(w *world) {
		w.RemoveAll("/run")
		w.RemoveAll("/sys")
		w.must(w.join())
		link, err := w.Host().Files.Stat(layout.UnitDir + "/multi-user.target.wants/" + layout.AgentUnit)
		w.check("its unit is enabled on the disk", err == nil && link.Target == layout.UnitDir+"/"+layout.AgentUnit)
		w.check("it has enrolled, and asked nothing of the installer's systemd", w.controller.Seen().Enrolments == 1 && w.Starts(layout.AgentUnit) == 0)
		w.expectError(w.join(), "already joined")
	})
}

// dying fails every change after the first few, as if the program had been killed there.
type dying struct {
	host.Files
	changes *int
}

func (d dying) after(change func() error) error {
	if *d.changes--; *d.changes < 0 {
		return syscall.EIO
	}
	return change()
}

func (d dying) Rename(from, to string) error {
	return d.after(func() error { return d.Files.Rename(from, to) })
}
func (d dying) Remove(name string) error {
	return d.after(func() error { return d.Files.Remove(name) })
}
func (d dying) RemoveAll(name string) error {
	return d.after(func() error { return d.Files.RemoveAll(name) })
}

func TestJoinThatWasCutShortIsFinishedByTheSameCommand(t *testing.T) {
	for changes, done := 0, false; !done; changes++ {
		onStockMachine(t, func(w *world) {
			options := w.options()
			options.Host.Files = dying{w.Host().Files, new(changes)}
			err := w.joinWith(options)
			if done = err == nil; !done {
				w.expectError(err, "run the same command again")
				w.must(w.join())
			}
			w.within(time.Second, "the agent connects", w.connected)
		})
	}
}

func TestVLANIsMadeAtEveryBootAndRepaired(t *testing.T) {
	onStockMachine(t, func(w *world) {
		w.working()
		configured := func() bool {
			card, _ := w.VLAN(4000)
			routes, _ := w.Host().Network.Routes()
			return card.Up && card.MTU == 1400 && slices.Equal(card.Addresses, []netip.Prefix{netip.MustParsePrefix("10.0.128.2/24")}) &&
				slices.Contains(routes, host.Route{To: netip.MustParsePrefix("10.0.0.0/16"), Gateway: netip.MustParseAddr("10.0.128.1"), Interface: card.Name})
		}
		w.check("the VLAN is set up, and flannel uses it", configured() && strings.Contains(w.content(layout.K3sFlannelDropIn), "hkctl.4000"))
		w.reboot()
		w.check("it is back after a reboot", configured())
		w.quiet()
		w.RemoveInterface("hkctl.4000")
		w.within(3*time.Second, "it is repaired", configured)

		w.apply(func(d *pb.DesiredState) { d.Network.Vlan.Id = 4001 })
		_, stays := w.VLAN(4000)
		w.check("the old VLAN is gone", !stays)
		w.must(w.Host().Network.AddVLAN("eno1.4002", "eno1", 4002))
		w.controller.Edit(func(d *pb.DesiredState) { d.Network.Vlan.Id = 4002 })
		w.within(time.Second, "the owner's own VLAN is reported", func() bool {
			return strings.Contains(w.problem(pb.Cause_CAUSE_UNSPECIFIED).GetError(), "eno1 already has an interface for VLAN 4002")
		})
	})
}

func TestInvitedMachineGetsNoRouteToTheMetadataService(t *testing.T) {
	onStockMachine(t, func(w *world) {
		// Another project's cloud server has this gateway too.
		gateway, network := netip.MustParseAddr("172.31.1.1"), w.Host().Network
		w.must(network.AddRoute(host.Route{To: netip.PrefixFrom(gateway, 32), Interface: "eno1"}))
		w.must(network.AddRoute(host.Route{To: netip.MustParsePrefix("0.0.0.0/0"), Gateway: gateway, Interface: "eno1"}))
		w.working()
		routes, _ := network.Routes()
		w.check("no such route", !slices.ContainsFunc(routes, func(r host.Route) bool { return r.To.Addr().IsLinkLocalUnicast() }))
	})
}

func TestLeavingPutsTheMachineBack(t *testing.T) {
	onStockMachine(t, func(w *world) {
		want := w.working()
		w.AddInterface(host.Interface{Name: "cni0"})
		w.AddInterface(host.Interface{Name: "docker0"})
		for pid, cgroup := range map[string]string{
			"10": "0::/system.slice/k3s-agent.service", "11": "0::/kubepods.slice/kubepods-pod1.slice/c.scope", "12": "4:memory:/kubepods/pod1/c",
			"20": "0::/system.slice/postgresql.service", "21": "0::/system.slice/docker-1.scope/kubepods/pod1",
		} {
			w.WriteFile("/proc/"+pid+"/cgroup", []byte(cgroup+"\n"), 0o444)
		}
		const owners = "*filter\n:INPUT DROP [0:0]\n-A INPUT -p tcp --dport 22 -j ACCEPT\n"
		var restored []byte
		w.Program("iptables-save", func(_ context.Context, c host.Command) int {
			_, _ = io.WriteString(c.Stdout, owners+":KUBE-SERVICES - [0:0]\n-A FORWARD -j FLANNEL-FWD\nCOMMIT\n")
			return 0
		})
		w.Program("iptables-restore", func(_ context.Context, c host.Command) int { restored, _ = io.ReadAll(c.Stdin); return 0 })

		// A step that fails does not hold it back.
		w.controller.Edit(func(d *pb.DesiredState) { d.Binaries[0].Sha256 = strings.Repeat("0", 64); toLeave(d) })
		w.within(5*time.Second, "it has left", w.hasLeft)
		w.expectFiles(want)
		cards, _ := w.Host().Network.Interfaces()
		w.check("only the owner's interfaces stay", len(cards) == 2 && cards[0].Name == "eno1" && cards[1].Name == "docker0")
		w.check("only the owner's rules stay", w.AllRules() == "" && string(restored) == owners+"COMMIT\n")
		w.check("only the owner's processes stay", !w.Exists("/proc/10") && !w.Exists("/proc/11") && !w.Exists("/proc/12") && w.Exists("/proc/20") && w.Exists("/proc/21"))
		w.check("k3s is stopped", !w.active(layout.K3sAgentUnit))

		w.stop(publicController)
		w.within(time.Second, "the agent stops once the controller hangs up", func() bool { return w.unit(layout.AgentUnit).ActiveState == "inactive" })
		w.expectFiles(want)
	})
}

func TestAgentThatWasRevokedBeforeItHadLeftDoesNotLinger(t *testing.T) {
	onStockMachine(t, func(w *world) {
		want := w.working()
		w.Program("iptables-save", func(context.Context, host.Command) int { time.Sleep(time.Second); return 0 })
		w.controller.Edit(toLeave)
		time.Sleep(time.Second / 2)
		w.serve(publicController, status.Error(codes.Unauthenticated, "this key is not the recorded one"))
		w.within(5*time.Second, "the agent stops", func() bool { return w.unit(layout.AgentUnit).ActiveState == "inactive" })
		w.expectFiles(want)
	})
}

func TestLeavingNeverDeletesFromAVolumeThatStaysMounted(t *testing.T) {
	onStockMachine(t, func(w *world) {
		const volume, table = "/var/lib/kubelet/pods/1/volumes/db", "/proc/self/mounts"
		const disks = "/dev/md2 / ext4 rw 0 0\n/dev/md3 /var/lib/kubelet ext4 rw 0 0\n"
		want := w.working()
		w.WriteFile(volume+"/table", []byte("rows"), 0o600)
		w.WriteFile(table, []byte(disks+"nas:/db "+volume+" nfs rw 0 0\n"), 0o444)
		w.Program("umount", func(_ context.Context, c host.Command) int {
			_, _ = io.WriteString(c.Stderr, "target is busy")
			return 32
		})
		w.controller.Edit(toLeave)
		w.within(10*time.Second, "it names the mount", func() bool { return strings.Contains(w.departure().GetError(), "unmount "+volume) })
		w.check("the volume has its data", w.content(volume+"/table") == "rows")
		w.check("k3s's token and key are gone all the same", !w.Exists(layout.K3sConfig) && !w.Exists(layout.K3sDataDir+"/agent"))

		w.Program("umount", func(_ context.Context, c host.Command) int {
			w.check("only the volume is unmounted", c.Argv[len(c.Argv)-1] == volume)
			w.WriteFile(table, []byte(disks), 0o444)
			w.RemoveAll(volume + "/table")
			return 0
		})
		w.within(time.Minute, "it goes on by itself", w.hasLeft)
		w.expectFiles(want)
	})
}

func TestLeavingEmptiesAFolderThatTheOwnerLinkedToAnotherDisk(t *testing.T) {
	onStockMachine(t, func(w *world) {
		w.WriteFile("/data/other", []byte("the owner's"), 0o644)
		w.must(disk.Of(w.Host()).SetLink("/var/log/pods", "../../data/pods"))
		want := w.working()
		w.WriteFile("/data/pods/a/0.log", []byte("a pod's"), 0o644)
		w.must(agent.Leave(w.Context(), w.options(), io.Discard))
		w.expectFiles(want)
	})
}

func TestLeavingThatWasCutShortGoesOnAfterAReboot(t *testing.T) {
	for changes, done := 0, false; !done; changes += 3 {
		onStockMachine(t, func(w *world) {
			want := w.working()
			w.stop(publicController)
			w.files = dying{w.Host().Files, new(changes)}
			done = agent.Leave(w.Context(), w.options(), io.Discard) == nil
			w.files = nil
			w.Shutdown()
			w.Boot()
			time.Sleep(time.Minute)
			// Cut short after its unit was disabled, it leaves some of its own files, which hold no secret.
			got := w.everyFile()
			maps.DeleteFunc(got, func(name, _ string) bool {
				return w.Starts(layout.AgentUnit) == 0 && (strings.Contains(name, "/hk-agent") || name == "/var/lib/hkctl/leaving")
			})
			if diff := cmp.Diff(want, got); diff != "" {
				w.Errorf("cut short after %d changes (-want +got):\n%s", changes, diff)
			}
		})
	}
}

func TestClustersOwnServerNeverLeaves(t *testing.T) {
	inWorld(t, func(w *world) {
		w.converged()
		w.expectError(agent.Leave(w.Context(), w.options(), io.Discard), "did not join by invitation")
		w.apply(toLeave)
		time.Sleep(time.Minute)
		_, err := w.ReadFile(layout.K3sConfig)
		w.check("k3s runs on", w.active(k3sUnit) && !errors.Is(err, fs.ErrNotExist))
	})
}
