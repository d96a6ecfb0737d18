package bench

import (
	"bufio"
	"context"
	"encoding/json"
	"errors"
	"fmt"
	"os"
	"os/exec"
	"path/filepath"
	"strconv"
	"strings"
	"sync"
	"syscall"
	"testing"
	"time"

	"github.com/hkctl/hkctl/controller"
	"github.com/hkctl/hkctl/lab/bench/remote"
)

// controllers runs each controller of a sim lab in a process of its own, so
// that its memory and its CPU time can be told from the simulation's.
type controllers struct {
	// failed is told of a process that ended by itself.
	failed  func(...any)
	commits commits
	// disk holds their state. The simulation keeps its own in memory, where a sync costs nothing.
	disk string
	// program is what each process runs.
	program string

	mu sync.Mutex
	// firstDir is the state folder of the first one to start, and latest the last process that had it.
	firstDir string
	latest   *process
}

// buildController builds as scripts/build.sh does. The test program would not do, since the lab's pages would count as its memory.
func buildController(t testing.TB) (program string) {
	program = filepath.Join(t.TempDir(), "hk-controller")
	build := exec.CommandContext(t.Context(), "go", "build", "-trimpath", "-buildvcs=false", "-ldflags=-s -w", "-o", program, "./remote/hk-controller")
	build.Env = append(os.Environ(), "CGO_ENABLED=0")
	if output, err := build.CombinedOutput(); err != nil {
		t.Fatalf("build the controller: %v\n%s", err, output)
	}
	return program
}

type process struct{ pid int }

func (c *controllers) first() *process {
	c.mu.Lock()
	defer c.mu.Unlock()
	return c.latest
}

// run stands in for controller.Run. The process is killed when the context ends.
func (c *controllers) run(ctx context.Context, options controller.Options) error {
	sockets, err := os.MkdirTemp("", "hk-bench-")
	if err != nil {
		return err
	}
	defer os.RemoveAll(sockets)
	settings := remote.Settings{
		StateDir: filepath.Join(c.disk, options.StateDir), Version: options.Version,
		Bridge: filepath.Join(sockets, "bridge"), Port: filepath.Join(sockets, "port"),
	}
	options.Kube = notingConnector{options.Kube, &c.commits}
	stop, err := remote.StartBridge(ctx, options, settings)
	if err != nil {
		return err
	}
	defer stop()

	text, err := json.Marshal(settings)
	if err != nil {
		return err
	}
	cmd := exec.CommandContext(ctx, c.program)
	cmd.Env, cmd.Stderr = append(os.Environ(), remote.Variable+"="+string(text)), os.Stderr
	cmd.SysProcAttr = &syscall.SysProcAttr{Pdeathsig: syscall.SIGKILL}
	log, err := cmd.StdoutPipe()
	if err = errors.Join(err, cmd.Start()); err != nil {
		return err
	}
	p := &process{pid: cmd.Process.Pid}
	c.mu.Lock()
	if c.firstDir == "" || c.firstDir == options.StateDir {
		c.firstDir, c.latest = options.StateDir, p
	}
	c.mu.Unlock()
	for lines := bufio.NewScanner(log); lines.Scan(); {
		options.Logger.Info(lines.Text()) // To its machine's journal.
	}
	if err := cmd.Wait(); ctx.Err() == nil {
		c.failed("a controller stopped:", err)
		return err
	}
	return nil
}

func (p *process) read(name string) (string, error) {
	data, err := os.ReadFile(fmt.Sprintf("/proc/%d/%s", p.pid, name))
	return string(data), err
}

// peakMemory is the most that it has had resident, in MiB.
func (p *process) peakMemory() (float64, error) {
	status, err := p.read("status")
	if err != nil {
		return 0, err
	}
	return mebibytes(status, "VmHWM")
}

func (p *process) cpuTime() (time.Duration, error) {
	// utime and stime follow the name and eleven other fields, in ticks that Linux fixes at 10 ms.
	const utime, tick = 11, 10 * time.Millisecond
	stat, err := p.read("stat")
	if err != nil {
		return 0, err
	}
	fields := strings.Fields(stat[strings.LastIndex(stat, ")")+1:])
	user, userErr := strconv.Atoi(fields[utime])
	system, systemErr := strconv.Atoi(fields[utime+1])
	return time.Duration(user+system) * tick, errors.Join(userErr, systemErr)
}
