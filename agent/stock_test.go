package agent_test

import (
	"context"
	"slices"
	"strings"
	"sync/atomic"
	"testing"
	"time"

	"github.com/hkctl/hkctl/agent/host"
	pb "github.com/hkctl/hkctl/proto/hkctl/v1"
	"github.com/hkctl/hkctl/proto/layout"
)

// useStockImage makes a machine that is still off Debian or Ubuntu.
func (w *world) useStockImage(id, kernel string) {
	w.WriteFile("/etc/os-release", []byte("ID="+id+"\n"), 0o644)
	w.InstallKernel(kernel)
}

func (w *world) updateOS(id string) {
	w.Helper()
	result := w.perform(&pb.Operation{Id: id, Action: &pb.Operation_UpdateOs{UpdateOs: &pb.UpdateOS{}}})
	w.check("the update succeeded", result.GetState() == succeeded)
	time.Sleep(3 * time.Second)
}

func TestDebianAsksForARebootOnlyAfterANewKernel(t *testing.T) {
	// A fix may come in a package with the name of the running kernel.
	for _, next := range []string{"6.1.0-10-amd64", "6.1.0-9-amd64"} {
		inWorld(t, func(w *world) {
			w.useStockImage("debian", "6.1.0-9-amd64")
			w.converged()
			w.updateOS("nothing")
			w.check("none is needed yet", !w.health().GetRebootNeeded())
			w.PublishKernel(next)
			w.updateOS("kernel")
			w.check("one is needed for "+next, w.health().GetRebootNeeded())
			w.reboot()
			w.check("one was enough", !w.health().GetRebootNeeded())
			w.quiet()
		})
	}
}

func TestAKernelThatAnOlderAgentInstalledGetsItsReboot(t *testing.T) {
	inWorld(t, func(w *world) {
		w.useStockImage("debian", "6.1.0-9-amd64")
		w.Boot()
		w.InstallKernel("6.1.0-10-amd64")
		w.converged()
		w.check("a reboot is needed", w.health().GetRebootNeeded())
	})
}

func TestUbuntuGetsZramForThisKernelAndTheNext(t *testing.T) {
	zram := func(d *pb.DesiredState) { d.Swap = &pb.Swap{ZramBytes: 1 << 29} }
	inWorld(t, func(w *world) {
		w.useStockImage("ubuntu", "6.8.0-51-generic")
		w.converged(func(d *pb.DesiredState) { d.KernelModules = []string{"dm_crypt"} })
		w.check("a module that is there needs no package", w.ran("apt-get") == 0)
		w.apply(zram)
		w.check("zram is on", strings.Contains(w.content("/proc/swaps"), "/dev/zram0"))
		w.PublishKernel("6.8.0-52-generic")
		w.updateOS("kernel")
		w.Program("apt-get", func(context.Context, host.Command) int { return 100 })
		w.reboot()
		w.check("the new kernel has it, with no download", strings.Contains(w.content("/proc/swaps"), "/dev/zram0") && w.sound())
		w.quiet()
	})
	inWorld(t, func(w *world) {
		w.useStockImage("ubuntu", "6.8.0-51-generic")
		w.converged()
		w.Program("apt-get", func(context.Context, host.Command) int { return 100 })
		w.controller.Edit(zram)
		time.Sleep(5 * time.Second)
		problems := w.health().GetProblems()
		w.check("only the cause is named", len(problems) == 1 && strings.Contains(problems[0].GetError(), "linux-modules-extra-6.8.0-51-generic"))
	})
}

func TestExtraModulesWaitForTheUpdateThatHoldsAptsLock(t *testing.T) {
	inWorld(t, func(w *world) {
		w.useStockImage("ubuntu", "6.8.0-51-generic")
		w.converged(func(d *pb.DesiredState) { d.Swap = &pb.Swap{ZramBytes: 1 << 29} })
		w.Program("apt-get", func(_ context.Context, c host.Command) int {
			if slices.Contains(c.Argv, "upgrade") {
				before := w.ran("apt-get")
				w.InstallKernel("6.8.0-52-generic")
				time.Sleep(10 * time.Second)
				w.check("no other apt-get ran", w.ran("apt-get") == before)
				w.Program("apt-get", nil)
			}
			return 0
		})
		w.updateOS("kernel")
		w.check("they came after it", strings.Contains(w.content("/var/lib/dpkg/status"), "linux-modules-extra-6.8.0-52-generic"))
	})
}

func TestARunningMultipathdReadsItsNewSettings(t *testing.T) {
	const file = "/etc/multipath/conf.d/a.conf"
	settings := func(d *pb.DesiredState) {
		d.Files = append(d.Files, &pb.File{Path: file, Content: []byte("blacklist {\n}\n"), Mode: 0o644})
	}
	inWorld(t, func(w *world) {
		var read atomic.Int32
		w.Program("multipathd", func(_ context.Context, c host.Command) int {
			if c.Argv[1] == "reconfigure" && w.Exists(file) && w.Starts(k3sUnit) == 0 {
				read.Add(1)
			}
			return 0
		})
		w.WriteFile(layout.UnitDir+"/multipathd.service", []byte("[Service]\nExecStart=/sbin/multipathd\n[Install]\nWantedBy=sysinit.target\n"), 0o644)
		w.Enable("multipathd.service")
		w.converged(settings)
		w.reboot()
		w.check("it read them once, before k3s started", read.Load() == 1 && w.ran("multipathd") == 1)
		w.quiet()
	})
	inWorld(t, func(w *world) {
		w.converged(settings)
		w.check("a machine without it is left alone", w.ran("multipathd") == 0 && w.sound())
	})
}
