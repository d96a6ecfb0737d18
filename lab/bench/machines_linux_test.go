package bench

import (
	"os"
	"path/filepath"
	"runtime"
	"slices"
	"strconv"
	"strings"
	"testing"
	"time"

	"github.com/hkctl/hkctl/lab"
	"github.com/hkctl/hkctl/lab/scenarios"
	"github.com/hkctl/hkctl/proto/layout"
)

// floorPairs is odd, so that the median is a run. One run can differ from the next by a tenth.
const floorPairs = 3

// BenchmarkFloor takes turns between hkctl and the floor, so that both meet the same load.
func BenchmarkFloor(b *testing.B) {
	for range b.N {
		var applies, floors []float64
		for range floorPairs {
			w := scenarios.Start(b, lab.Options{Machines: lab.Systemd})
			applied := w.Apply(clusterFile(6))
			k := takeKit(w)
			must(b, w.Close())
			if testing.Verbose() {
				b.Log(applied.Stderr)
			}
			applies, floors = append(applies, applied.Took.Seconds()), append(floors, timeFloor(b, k).Seconds())
		}
		applyOverFloor.record(median(applies)/median(floors), "medians of %.1f s over %.1f s", applies, floors)
	}
}

func median(values []float64) float64 { return slices.Sorted(slices.Values(values))[len(values)/2] }

// BenchmarkAgent measures the shipped agent on a worker that runs k3s.
func BenchmarkAgent(b *testing.B) {
	const worker, settle, idle = "bench-general-1", 10 * time.Second, 30 * time.Second
	for range b.N {
		w := scenarios.Start(b, lab.Options{Machines: lab.Systemd})
		_, libexec := scenarios.Installation(b, lab.Systemd)
		program, err := os.Stat(filepath.Join(libexec, "linux-"+runtime.GOARCH, layout.AgentProgram))
		must(b, err)
		agentSize.record(float64(program.Size())/1e6, "linux-%s", runtime.GOARCH)

		w.Apply(strings.Replace(clusterFile(4), "count: 3", "count: 1", 1))
		read := func(server, unit, script string) string {
			out, err := w.Output(b.Context(), server, "sh", "-ec", "cd /proc/$(systemctl show -P MainPID "+unit+"); "+script)
			must(b, err)
			return strings.TrimSpace(out)
		}
		memory := func(server, unit, field string) float64 {
			value, err := mebibytes(read(server, unit, "cat status"), field)
			must(b, err)
			return value
		}
		nanoseconds := func() float64 {
			value, err := strconv.ParseFloat(read(worker, layout.AgentUnit, `awk '{ sum += $1 } END { printf "%.0f", sum }' task/*/schedstat`), 64)
			must(b, err)
			return value
		}
		time.Sleep(settle)
		before, began := nanoseconds(), time.Now()
		time.Sleep(idle)
		agentCPU.record(100*(nanoseconds()-before)/float64(time.Since(began)), "over %s", idle)
		agentMemory.record(memory(worker, layout.AgentUnit, "VmRSS"), "resident; the shipped controller of its 2 nodes peaked at %.0f MiB",
			memory(firstServer, layout.ControllerUnit, "VmHWM"))
		must(b, w.Close())
	}
}
