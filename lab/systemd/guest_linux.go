package systemd

import (
	"context"
	"encoding/json"
	"errors"
	"fmt"
	"io"
	"os"
	"os/exec"
	"path/filepath"
	"runtime"
	"sync"
	"sync/atomic"
	"syscall"

	"github.com/hkctl/hkctl/lab/machine"
)

// Signals that systemd, as the first process, takes as requests: SIGRTMIN+4 and +5 under glibc.
const (
	signalPowerOff = syscall.Signal(38)
	signalReboot   = syscall.Signal(39)
)

// smallestDiskGB is the disk of Hetzner's smallest server type.
const smallestDiskGB = 40

// guest is one machine.
type guest struct {
	lab *Backend
	// key is unique in the lab, and names the machine's links, nftables tables and cgroup.
	key     string
	layers  []string
	disk    *disk
	cgroup  cgroup
	powered atomic.Bool

	mu        sync.Mutex
	server    machine.Server
	trouble   networkTrouble
	boot      *boot // Nil while the machine is off.
	destroyed bool
	seen      inspection
}

// boot is one life of a machine, from its first process's start to its end.
type boot struct {
	process *os.Process
	ended   chan struct{}
	ns      *netns
	public  publicLink
	private map[int64]*privateLink
	volumes []volumeDevice
}

func (b *Backend) newGuest(ctx context.Context, s machine.Server) (*guest, error) {
	layers, err := b.images.layers(ctx, s.Image)
	if err != nil {
		return nil, err
	}
	root, err := newDisk(b.work.path, int64(max(s.DiskGB, smallestDiskGB))*gigabyte)
	if err != nil {
		return nil, err
	}
	if err := root.formatRoot(); err != nil {
		root.close()
		return nil, err
	}
	b.mu.Lock()
	b.made++
	key := fmt.Sprint("m", b.made)
	b.mu.Unlock()
	return &guest{lab: b, key: key, layers: layers, disk: root, cgroup: b.work.cgroup.child(key), server: s}, nil
}

// change edits the machine under its lock, then makes the hardware of a running machine match.
func (g *guest) change(edit func()) error {
	g.mu.Lock()
	defer g.mu.Unlock()
	edit()
	if g.boot == nil {
		return nil
	}
	if err := errors.Join(g.wire(), g.plugVolumes()); err != nil {
		return fmt.Errorf("change machine %s: %w", g.server.Name, err)
	}
	return nil
}

func (g *guest) power(ctx context.Context, op machine.PowerOp) error {
	if op == machine.Shutdown || op == machine.Reboot {
		// Until systemd has set up its handlers, the kernel would drop the signal.
		if _, err := g.awaitSystemd(ctx); err != nil && g.powered.Load() {
			return err
		}
	}
	g.mu.Lock()
	defer g.mu.Unlock()
	switch op {
	case machine.PowerOn:
		return g.start()
	case machine.PowerOff:
		defer g.powered.Store(false)
		return g.stop()
	case machine.Reset:
		return errors.Join(g.stop(), g.start())
	case machine.Shutdown:
		g.inspect()
		g.signal(signalPowerOff)
	case machine.Reboot:
		g.signal(signalReboot)
	default:
		return fmt.Errorf("unknown power operation %q", op)
	}
	return nil
}

func (g *guest) signal(s syscall.Signal) {
	if g.boot != nil {
		_ = g.boot.process.Signal(s) // It fails only if the machine has just gone down.
	}
}

func (g *guest) destroy() error {
	g.mu.Lock()
	defer g.mu.Unlock()
	g.destroyed = true
	defer g.disk.close()
	defer g.powered.Store(false)
	return g.stop()
}

// start boots the machine if it is off, and returns once systemd has been started.
func (g *guest) start() (err error) {
	if g.boot != nil {
		return nil
	}
	defer func() {
		if err != nil {
			err = fmt.Errorf("boot machine %s: %w", g.server.Name, errors.Join(err, g.stop()))
		}
		g.powered.Store(err == nil)
	}()
	if g.destroyed {
		return errors.New("it has been deleted")
	}
	planIn, planOut, err := os.Pipe()
	if err != nil {
		return err
	}
	defer planOut.Close()
	reportIn, reportOut, err := os.Pipe()
	if err != nil {
		planIn.Close()
		return err
	}
	defer reportIn.Close()
	err = g.spawn(planIn, reportOut)
	planIn.Close()
	reportOut.Close()
	if err != nil {
		return err
	}

	plan, err := g.assemble()
	if err != nil {
		return err
	}
	if err := json.NewEncoder(planOut).Encode(plan); err != nil {
		return err
	}
	if failure, _ := io.ReadAll(reportIn); len(failure) > 0 {
		return errors.New(string(failure))
	}
	return nil
}

// spawn starts the machine's first process, which waits for its plan.
func (g *guest) spawn(plan, report *os.File) error {
	cmd := &exec.Cmd{
		Path: "/proc/self/exe", Args: []string{initName}, Env: []string{}, Stdin: plan, ExtraFiles: []*os.File{report},
		SysProcAttr: &syscall.SysProcAttr{
			Cloneflags: syscall.CLONE_NEWPID | syscall.CLONE_NEWNS | syscall.CLONE_NEWNET | syscall.CLONE_NEWUTS | syscall.CLONE_NEWIPC,
			Setsid:     true,
			Pdeathsig:  syscall.SIGKILL, // No machine outlives the lab, however that ends.
		},
	}
	life := &boot{ended: make(chan struct{}), private: map[int64]*privateLink{}}
	started := make(chan error)
	go func() {
		// The kernel sends Pdeathsig when the starting thread ends, so keep that thread.
		runtime.LockOSThread()
		defer runtime.UnlockOSThread()
		err := cmd.Start()
		started <- err
		if err == nil {
			_ = cmd.Wait()
			close(life.ended)
			g.wentDown(life, cmd.ProcessState)
		}
	}()
	if err := <-started; err != nil {
		return err
	}
	life.process = cmd.Process
	g.boot = life
	return nil
}

// assemble gives the waiting first process its cgroup, network and volumes.
func (g *guest) assemble() (plan bootPlan, err error) {
	pid := g.boot.process.Pid
	if g.boot.ns, err = netnsOf(pid); err != nil {
		return plan, err
	}
	if err := g.cgroup.create(); err != nil {
		return plan, err
	}
	if err := g.cgroup.add(pid); err != nil {
		return plan, err
	}
	// A new namespace inherits the host's setting; a new server does not forward.
	if err := errors.Join(g.boot.ns.sysctl("ipv4/ip_forward=0"), g.boot.ns.ip("link set lo up"), g.wire()); err != nil {
		return plan, err
	}
	if g.boot.volumes, err = g.lab.volumeDevices(g.server.Volumes, nil); err != nil {
		return plan, err
	}
	return bootPlan{
		Scratch: filepath.Join(g.lab.work.path, "mounts"), Layers: g.layers, ReadOnlyUsr: g.server.Image.Baked,
		Disk: g.disk.number, Cgroups: g.cgroup, Volumes: g.boot.volumes,
		Hostname: g.server.Hostname(), InstanceID: fmt.Sprint(g.server.ID), UserData: g.server.UserData, NoCloudInit: g.server.External,
	}, nil
}

// wentDown handles a machine that ended its own life. reboot(2) in a pid namespace ends the first
// process with SIGHUP for a restart, and with SIGINT for a halt.
func (g *guest) wentDown(life *boot, state *os.ProcessState) {
	g.mu.Lock()
	defer g.mu.Unlock()
	if g.boot != life {
		return
	}
	err := g.stop()
	if status, ok := state.Sys().(syscall.WaitStatus); ok && status.Signal() == syscall.SIGHUP {
		err = errors.Join(err, g.start())
	} else {
		g.powered.Store(false)
	}
	if err != nil {
		fmt.Fprintln(g.lab.cache.Progress, "lab:", err)
	}
}

// stop cuts the power, and takes down what the boot had set up.
func (g *guest) stop() error {
	if g.boot == nil {
		return nil
	}
	g.inspect()
	// Unplugged first, a dying machine cannot say goodbye to its peers.
	err := g.unwire()
	g.signal(syscall.SIGKILL)
	g.cgroup.thaw()
	<-g.boot.ended
	if g.boot.ns != nil {
		g.boot.ns.close()
	}
	g.boot = nil
	return errors.Join(err, g.cgroup.remove())
}
