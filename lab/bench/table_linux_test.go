package bench

import (
	"cmp"
	"fmt"
	"io"
	"maps"
	"os"
	"runtime"
	"slices"
	"strconv"
	"strings"
	"sync"
	"text/tabwriter"
)

// target is one row of the table: a figure that must not pass a limit.
type target struct {
	place   int
	measure string
	limit   float64
	// format prints a figure, with its unit.
	format string
}

// ccmLookups is how often the CCM must ask about each new node.
const ccmLookups = 1

var (
	applyOverFloor   = target{1, "apply of 3 + 3 systemd machines, over the floor", 1.25, "%.2f times"}
	applyOverModel   = target{2, "first apply of 500, over the shortest path", 1.1, "%.2f times"}
	applyRequests100 = target{3, "Hetzner requests to make 100 nodes", (1.5+ccmLookups)*100 + 100, "%.0f"}
	applyRequests1k  = target{4, "Hetzner requests to make 1,000 nodes", (1.5+ccmLookups)*1000 + 100, "%.0f"}
	idleRequests100  = target{5, "hkctl's Hetzner requests with 100 idle nodes", 120, "%.0f an hour"}
	notReadyRequests = target{6, "Hetzner requests with 1,000 idle nodes and one NotReady, the CCM's included", 1500, "%.0f an hour"}
	changeOverFloor  = target{7, "a change reaching 1,000 agents, 99th percentile, over a bare broadcast", 3, "%.1f times"}
	reconnectTime    = target{8, "1,000 agents back after a controller restart", 30, "%.1f s"}
	// One request for every ten agents is far from one for each.
	reconnectRequests = target{9, "Hetzner requests meanwhile", 100, "%.0f"}
	controllerMemory  = target{10, "the shipped controller's peak memory with 1,000 agents", 250, "%.0f MiB"}
	agentSize         = target{11, "the agent on disk", 16, "%.1f MB"}
	agentMemory       = target{12, "the agent's memory", 20, "%.1f MiB"}
	agentCPU          = target{13, "the agent's share of a core, idle", 0.5, "%.2f%%"}
	timeGrowth        = target{14, "time of apply, 1,000 nodes over 100", 12, "%.1f times"}
	memoryGrowth      = target{15, "the controller's memory, 1,000 nodes over 100", 12, "%.1f times"}
	// A third of what was once sent uncompressed: 82 MB, and 12 MB more for the other architecture's agent.
	uploaded      = target{16, "sent to the servers of a stock image", 82.0 / 3, "%.1f MB"}
	uploadedMixed = target{17, "the same with workers of the other architecture", 94.0 / 3, "%.1f MB"}
)

type figure struct {
	value float64
	// from gives the measurements that the value was worked out from.
	from string
}

type table struct {
	mu   sync.Mutex
	rows map[target][]figure
}

var results = table{rows: map[target][]figure{}}

// record adds a figure to the table, and reports whether the target held.
func (t target) record(value float64, format string, args ...any) bool {
	results.mu.Lock()
	defer results.mu.Unlock()
	results.rows[t] = append(results.rows[t], figure{value, fmt.Sprintf(format, args...)})
	return value <= t.limit
}

func (t *table) print(w io.Writer) {
	if len(t.rows) == 0 {
		return
	}
	load, _ := os.ReadFile("/proc/loadavg") // The figures stand without it.
	fmt.Fprintf(w, "\n%d cores; /proc/loadavg at the end: %s\n", runtime.NumCPU(), load)
	columns := tabwriter.NewWriter(w, 0, 0, 2, ' ', 0)
	defer columns.Flush()
	fmt.Fprintln(columns, "MEASURE\tMEASURED\tAT MOST\tRESULT\tFROM")
	for _, row := range slices.SortedFunc(maps.Keys(t.rows), func(a, b target) int { return cmp.Or(a.place-b.place, cmp.Compare(a.measure, b.measure)) }) {
		for _, f := range t.rows[row] {
			result := "held"
			if f.value > row.limit {
				result = "MISSED"
			}
			fmt.Fprintf(columns, "%s\t"+row.format+"\t"+row.format+"\t%s\t%s\n", row.measure, f.value, row.limit, result, f.from)
		}
	}
}

// mebibytes reads a field, such as VmRSS, of a process's status in /proc.
func mebibytes(status, field string) (float64, error) {
	for line := range strings.Lines(status) {
		if words := strings.Fields(line); len(words) == 3 && words[0] == field+":" {
			kibibytes, err := strconv.ParseFloat(words[1], 64)
			return kibibytes / 1024, err
		}
	}
	return 0, fmt.Errorf("no %s in %q", field, status)
}
