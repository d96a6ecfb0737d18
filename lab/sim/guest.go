package sim

import (
	"context"
	"sync"
	"sync/atomic"
	"time"

	"github.com/hkctl/hkctl/agent/host/memhost"
	"github.com/hkctl/hkctl/lab/internal/broadcast"
	"github.com/hkctl/hkctl/lab/machine"
	"github.com/hkctl/hkctl/lab/sim/k3smodel"
	"github.com/hkctl/hkctl/lab/sim/vnet"
	"github.com/hkctl/hkctl/lab/watch"
	"github.com/hkctl/hkctl/proto/layout"
)

// guest is one machine.
type guest struct {
	backend        *Backend
	name, hostname string
	arch           machine.Arch
	dir            string
	host           *memhost.Machine
	disk           *watchedDisk
	net            *vnet.Host
	k3s            *k3smodel.Node
	powered        atomic.Bool
	// meddlers counts the lab's own faults and commands that are under way.
	meddlers atomic.Int32
	// work is the current boot, and whatever ends with it.
	work sync.WaitGroup

	mu     sync.Mutex
	spec   machine.Server
	faults faultState
	boot   *boot
	// initialised is set once cloud-init has run, which it does once.
	initialised bool
	// atBoot waits for the next boot.
	atBoot []func()
	// nextSnapshot makes the machine what an OS update or a rollback has prepared.
	nextSnapshot func()
	// kill ends each unit's running program.
	kill map[string]context.CancelCauseFunc
}

// boot is one period of power.
type boot struct {
	ctx context.Context
	end context.CancelFunc
	// networked closes once the interfaces have their routes, and ended once all has stopped.
	networked, ended chan struct{}
}

func newGuest(b *Backend, s machine.Server, dir string) *guest {
	g := &guest{backend: b, name: s.Name, hostname: s.Hostname(), arch: s.Arch, dir: dir, host: memhost.New(), kill: map[string]context.CancelCauseFunc{}}
	g.disk = &watchedDisk{Files: g.host.Host().Files, machine: g.host, watch: b.options.Watch, on: watch.Machine{ServerID: s.ID, Name: s.Name}}
	g.disk.watch.Blank(g.disk.on, true)
	g.net = b.network.Add(g)
	g.k3s = b.k3s.Install(k3smodel.Machine{
		Machine: g, Name: s.Name, Arch: s.Arch, Host: g.host, Root: rootFS{g.host}, Net: g.net, DefaultAddress: g.defaultAddress,
	})
	g.installImage(s.Image)
	g.installTools()
	if s.External {
		g.host.Program("sh", g.shell)
		g.host.Program("bash", g.shell)
		g.host.Program(layout.AgentProgram, g.agentCommand)
	}
	g.serve(layout.K3sServerUnit, g.runK3s)
	g.serve(layout.K3sAgentUnit, g.runK3s)
	g.serve(layout.AgentUnit, g.runAgent)
	g.serve(layout.ControllerUnit, g.runController)
	g.serve(installUnit, g.runInstaller)
	g.host.OnReboot(func() {
		g.judge(Rebooted)()
		g.press(machine.Reboot)
	})
	g.configure(s)
	return g
}

func (g *guest) locked(f func()) {
	g.mu.Lock()
	defer g.mu.Unlock()
	f()
}

// press pushes a button, and does not wait for the machine.
func (g *guest) press(op machine.PowerOp) {
	g.mu.Lock()
	defer g.mu.Unlock()
	on := g.boot != nil && g.boot.ctx.Err() == nil
	if on && op != machine.PowerOn {
		if op == machine.PowerOff || op == machine.Reset {
			g.net.SetPower(false) // Peers get no goodbye.
		}
		g.boot.end()
	}
	if op == machine.Reset || op == machine.Reboot && on || op == machine.PowerOn && !on {
		previous := g.boot
		next := &boot{networked: make(chan struct{}), ended: make(chan struct{})}
		next.ctx, next.end = context.WithCancel(context.Background())
		g.boot = next
		g.powered.Store(true)
		g.work.Go(func() { g.live(previous, next) })
	} else if op == machine.PowerOff {
		g.powered.Store(false)
	}
}

func (g *guest) live(previous, this *boot) {
	defer close(this.ended)
	if previous != nil {
		<-previous.ended
	}
	if broadcast.Sleep(this.ctx, g.backend.options.Boot) {
		g.start(this)
		<-this.ctx.Done()
		g.host.Shutdown()
	}
	g.locked(func() {
		g.net.SetPower(false)
		g.powered.Store(g.boot != this)
	})
}

func (g *guest) start(this *boot) {
	var userData string
	g.locked(func() {
		if !g.initialised {
			userData, g.initialised = g.spec.UserData, true
		}
		g.switchSnapshot()
		g.net.SetPower(this.ctx.Err() == nil)
	})
	config, err := parseCloudConfig(userData)
	g.writeFiles(config)
	g.host.Boot()
	g.host.WriteFile("/proc/sys/kernel/hostname", []byte(g.hostname+"\n"), 0o644)
	g.host.WriteFile("/sys/fs/cgroup/cgroup.controllers", []byte("cpuset cpu io memory hugetlb pids\n"), 0o444)
	_ = g.host.Host().Files.MkdirAll("/run/systemd/system", 0o755) // It cannot fail in memory.
	g.locked(func() {
		g.addRoutes()
		for _, f := range g.atBoot {
			f()
		}
		g.atBoot = nil
	})
	close(this.networked)
	if err != nil {
		g.host.Log(cloudInitUnit, "cloud-init", "util.py[WARNING]: Failed loading yaml blob. "+err.Error())
	}
	g.runCommands(this.ctx, config)
}

// during runs f after a delay, unless the current boot ends first. The caller holds g.mu.
func (g *guest) during(delay time.Duration, f func(context.Context)) {
	if this := g.boot; this != nil && this.ctx.Err() == nil {
		g.work.Go(func() {
			if broadcast.Sleep(this.ctx, delay) {
				f(this.ctx)
			}
		})
	}
}

// whenRunning is during, counted from the next boot if the machine is not up.
func (g *guest) whenRunning(delay time.Duration, f func(context.Context)) {
	g.locked(func() {
		if g.host.Running() {
			g.during(delay, f)
		} else {
			g.atBoot = append(g.atBoot, func() { g.during(delay, f) })
		}
	})
}
