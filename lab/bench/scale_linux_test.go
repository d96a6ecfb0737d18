package bench

import (
	"errors"
	"runtime"
	"slices"
	"strconv"
	"strings"
	"testing"
	"time"

	"github.com/hkctl/hkctl/agent/host"
	"github.com/hkctl/hkctl/agent/host/memhost"
	"github.com/hkctl/hkctl/lab"
	"github.com/hkctl/hkctl/lab/labtest"
	pb "github.com/hkctl/hkctl/proto/hkctl/v1"
	"github.com/hkctl/hkctl/proto/layout"
)

const (
	// timedChanges is odd, so that the median is a run.
	timedChanges = 5
	changedText  = "changed"
)

// BenchmarkScale runs in real time with no delays, and each controller in a process of its own.
func BenchmarkScale(b *testing.B) {
	program := buildController(b)
	for range b.N {
		var floors []float64
		for _, reached := range timeBroadcasts(b, 1000, timedChanges) {
			floors = append(floors, slowestMilliseconds(reached))
		}

		small := startCluster(b, program, 100)
		smallMemory := small.peakMemory()
		must(b, small.Close())

		large := startCluster(b, program, 1000)
		timeGrowth.record(large.took.Seconds()/small.took.Seconds(), "%.1f s over %.1f s; the controller's CPU time %.1f s over %.1f s",
			large.took.Seconds(), small.took.Seconds(), large.cpu.Seconds(), small.cpu.Seconds())
		largeMemory := large.peakMemory()
		memoryGrowth.record(largeMemory/smallMemory, "%.0f MiB over %.0f MiB", largeMemory, smallMemory)
		var changes []float64
		for i := range timedChanges {
			changes = append(changes, slowestMilliseconds(large.change("/etc/bench-"+strconv.Itoa(i))))
		}
		changeOverFloor.record(median(changes)/median(floors), "%.0f ms over %.0f ms, the medians of %.0f and of %.0f", median(changes), median(floors), changes, floors)
		before := large.peakMemory()
		requests := large.API.Stats().Requests + large.API.CCMRequests()
		back, ready := large.restart()
		reconnectTime.record(back.Seconds(), "from SIGKILL, with systemd's pause of 1 s")
		reconnectRequests.record(float64(large.API.Stats().Requests+large.API.CCMRequests()-requests), "until status says ready, %.1f s after the kill", ready.Seconds())
		after := large.peakMemory()
		controllerMemory.record(max(before, after), "%.0f MiB through the apply and the changes, %.0f MiB after the restart", before, after)
		must(b, large.Close())
	}
}

// slowestMilliseconds is the 99th percentile of sorted times.
func slowestMilliseconds(reached []time.Duration) float64 {
	return 1000 * reached[(len(reached)*99+99)/100-1].Seconds()
}

// TestControllersRunApart keeps BenchmarkScale working between its runs.
func TestControllersRunApart(t *testing.T) {
	c := startCluster(t, buildController(t), 4)
	first := c.controllers.first()
	if reached := c.change("/etc/bench"); len(reached) != 4 || reached[0] <= 0 {
		t.Errorf("the change reached the machines after %v", reached)
	}
	c.restart()
	if c.controllers.first() == first {
		t.Error("the controller's process was not replaced")
	}
}

// cluster is a running cluster of sim machines.
type cluster struct {
	*labtest.Lab
	b           testing.TB
	controllers *controllers
	machines    []*memhost.Machine
	// files are those of the changes so far. They stay, so that a change is one write and no removal.
	files []string
	// took is the time of its first apply, and cpu what the active controller used in it.
	took, cpu time.Duration
}

const patience = "--timeout=10m"

// firstServer has the active controller, since nothing here makes it give way.
const firstServer = "bench-cp-1"

func startCluster(b testing.TB, program string, nodes int) *cluster {
	c := &cluster{b: b, controllers: &controllers{failed: b.Error, disk: b.TempDir(), program: program}}
	// Kubernetes' own grace, so that a busy host does not pass for dead nodes.
	c.Lab = labtest.Start(b, lab.Options{Controller: c.controllers.run, Delays: lab.Delays{NodeGrace: 50 * time.Second}})
	began := time.Now()
	c.Apply(largeClusterFile(nodes), patience)
	c.took = time.Since(began)
	var err error
	c.cpu, err = c.controllers.first().cpuTime()
	must(b, err)
	for _, server := range c.API.Servers() {
		c.machines = append(c.machines, c.Sim().Host(server.ID))
	}
	return c
}

func (c *cluster) peakMemory() float64 {
	peak, err := c.controllers.first().peakMemory()
	must(c.b, err)
	return peak
}

// change times a new file from the commit of its revision until it is on each machine, soonest first.
func (c *cluster) change(path string) (reached []time.Duration) {
	c.files = append(c.files, "{path: "+path+", content: "+changedText+"}")
	runtime.GC() // As before a bare broadcast. No real agent waits for the garbage of a thousand machines.
	began := time.Now()
	c.Apply(largeClusterFile(len(c.machines))+"node: {files: ["+strings.Join(c.files, ", ")+"]}\n", patience)
	var written []time.Time
	for _, m := range c.machines {
		at := c.agentSaid(m, began, "subject="+path)
		if at.IsZero() || !m.Exists(path) {
			c.b.Fatalf("apply ended before every agent had written %s", path)
		}
		written = append(written, at)
	}
	slices.SortFunc(written, time.Time.Compare)
	committed := c.controllers.commits.between(began, written[0])
	if committed.IsZero() {
		c.b.Fatal("no controller wrote the record to Kubernetes")
	}
	for _, at := range written {
		reached = append(reached, at.Sub(committed))
	}
	return reached
}

// restart kills the active controller, and times it until every agent has desired state from one again, and until all is ready.
func (c *cluster) restart() (back, ready time.Duration) {
	killed := time.Now()
	c.Fault("kill-controller", firstServer)
	var last time.Time
	for _, m := range c.machines {
		c.Eventually("every agent is back", func() bool {
			at := c.agentSaid(m, killed, "msg=connected ")
			if at.After(last) {
				last = at
			}
			return !at.IsZero()
		})
	}
	c.Eventually("the cluster is ready", func() bool { return c.Hkctl(c.b.Context(), "status").Status == 0 })
	return last.Sub(killed), time.Since(killed)
}

// agentSaid returns when a machine's agent first logged a text after a time, or zero.
func (c *cluster) agentSaid(m *memhost.Machine, since time.Time, text string) (at time.Time) {
	found := errors.New("found")
	err := m.Host().Journal.Read(c.b.Context(), host.JournalQuery{Units: []string{layout.AgentUnit}, Since: since}, func(entry *pb.JournalEntry) error {
		if !strings.Contains(string(entry.GetMessage()), text) {
			return nil
		}
		at = entry.GetTime().AsTime()
		return found
	})
	if !errors.Is(err, found) {
		must(c.b, err)
	}
	return at
}
