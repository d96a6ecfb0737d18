package faults

import (
	"context"
	"encoding/json"
	"slices"
	"strings"
	"sync"
	"testing"
	"time"

	"github.com/hkctl/hkctl/lab/labtest"
	"github.com/hkctl/hkctl/lab/scenarios"
)

const (
	// promise is the longest that a fault may go neither repaired nor named.
	promise = 10 * time.Second
	// lookEvery is how often the operator asks.
	lookEvery = 250 * time.Millisecond
)

// trial is one fault in a cluster that is ready.
type trial struct {
	*labtest.Lab
	fault
	t testing.TB
}

func ask[Document any](tr trial, command string) (document Document) {
	tr.t.Helper()
	result := tr.Hkctl(tr.t.Context(), command, "-o", "json")
	if err := json.Unmarshal([]byte(result.Stdout), &document); err != nil {
		tr.t.Fatalf("hkctl %s: %v\n%s%s", command, err, result.Stdout, result.Stderr)
	}
	return document
}

// repairs counts the events that tell of this fault's repair.
func (tr trial) repairs() (count int) {
	if tr.repair == "" {
		return 0
	}
	for _, event := range ask[struct{ Events []scenarios.Event }](tr, "events").Events {
		if event.Kind == "repaired" && event.Node == tr.node && strings.Contains(event.Message, tr.repair) {
			count++
		}
	}
	return count
}

// named reports whether doctor has the right error, and fails if it has any other.
func (tr trial) named() bool {
	tr.t.Helper()
	found := slices.DeleteFunc(ask[scenarios.Report](tr, "doctor").Findings, func(f scenarios.Finding) bool { return f.Severity != "error" })
	if len(found) == 0 {
		return false
	}
	f := found[0]
	if len(found) > 1 || f.Code != tr.code || tr.node != "" && f.Node != tr.node || f.Fix == "" ||
		!strings.Contains(f.Message+"\n"+strings.Join(f.Evidence, "\n"), tr.evidence) {
		tr.t.Fatalf("want only %q on %q with %q, got %+v", tr.code, tr.node, tr.evidence, found)
	}
	return true
}

// run injects the fault, and returns how long it took to be repaired or named.
func (tr trial) run() time.Duration {
	tr.t.Helper()
	before := tr.repairs()
	began := time.Now()
	if args := strings.Fields(tr.inject); len(args) > 0 {
		tr.Fault(args[0], args[1:]...)
	}
	if tr.file != "" {
		laptop, shut := context.WithCancel(tr.t.Context())
		var apply sync.WaitGroup
		defer apply.Wait()
		defer shut()
		tr.WriteFile("cluster.yaml", tr.file)
		apply.Go(func() { tr.Hkctl(laptop, "apply", "--yes") })
	}
	for {
		if named := tr.named(); tr.repair == "" && named || tr.repairs() > before {
			return max(time.Since(began)-tr.deadline, 0)
		}
		if time.Since(began) > tr.deadline+time.Minute {
			tr.t.Fatalf("neither repaired nor named:\n%s%s", tr.Hkctl(tr.t.Context(), "status").Stdout, tr.Must("events"))
		}
		time.Sleep(lookEvery)
	}
}

// runAndHeal leaves the cluster as it found it.
func (tr trial) runAndHeal() time.Duration {
	tr.t.Helper()
	defer func() {
		tr.Fault("heal", strings.Fields(tr.node)...)
		// A repair may be followed by a restart, so being ready once is not enough.
		readySince := time.Now()
		tr.Eventually("the cluster stays ready", func() bool {
			if !ask[scenarios.Status](tr, "status").Ready {
				readySince = time.Now()
			}
			return time.Since(readySince) > 3*time.Second
		})
	}()
	return tr.run()
}
