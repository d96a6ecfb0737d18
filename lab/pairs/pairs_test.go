package pairs

import (
	"encoding/json"
	"fmt"
	"maps"
	"slices"
	"strings"
	"sync"
	"testing"
	"testing/synctest"
	"time"

	"github.com/hkctl/hkctl/lab"
	"github.com/hkctl/hkctl/lab/labtest"
	"github.com/hkctl/hkctl/lab/scenarios"
)

const (
	seedsVariable = "HKCTL_PAIR_SEEDS"
	quickSeeds    = "1-40"
	longSeeds     = "1-1000"

	refused = 2
)

// pair is all that a seed fixes.
type pair struct {
	seed          uint64
	first, second *value
	edits         []edit
	// destroyVolumes is whether destroy gets --volumes.
	destroyVolumes bool
}

func drawPair(t *testing.T, seed uint64) pair {
	d := newDrawer(t, seed, wholeFile())
	p := pair{seed: seed, first: d.firstFile()}
	p.second, p.edits, p.destroyVolumes = d.secondFile(p.first), d.edits(), d.IntN(2) == 0
	return p
}

func (p pair) String() string {
	return fmt.Sprintf("the first file:\n%sthe edits: %v\nthe second file:\n%s", p.first.file(), p.edits, p.second.file())
}

// outcome is how the second file fared.
type outcome string

const (
	applied       outcome = "applied"
	appliedLosses outcome = "applied with --allow-delete"
	firstRefused  outcome = "the first file was refused"
	secondRefused outcome = "the second file was refused"
)

func TestPairs(t *testing.T) {
	seeds := labtest.Seeds(t, seedsVariable, quickSeeds, longSeeds)
	var mu sync.Mutex
	outcomes, refusals := map[outcome]int{}, map[string]int{}
	t.Cleanup(func() {
		t.Logf("outcomes: %v\nrefusals: %v", outcomes, refusals)
		if len(seeds) >= 20 && !t.Failed() && (outcomes[firstRefused]+outcomes[secondRefused] > len(seeds)/2 || outcomes[appliedLosses] == 0) {
			t.Error("most pairs were refused, or none lost anything, so they show little")
		}
	})
	for _, seed := range seeds {
		t.Run(fmt.Sprint(seed), func(t *testing.T) {
			t.Parallel()
			p := drawPair(t, seed)
			synctest.Test(t, func(t *testing.T) {
				r := &run{Lab: labtest.Start(t, lab.Options{}), t: t, pair: p}
				defer func() {
					for _, loss := range r.TakeLosses() {
						t.Errorf("invariant 6: %s", loss)
					}
					if t.Failed() || len(seeds) == 1 {
						t.Logf("replay with %s=%d\n%s\n%s", seedsVariable, seed, p, strings.Join(r.trace, "\n"))
					}
				}()
				result := r.play()
				mu.Lock()
				defer mu.Unlock()
				if outcomes[result]++; r.refusal != "" {
					refusals[r.refusal]++
				}
			})
		})
	}
}

// run is one pair being played.
type run struct {
	*labtest.Lab
	pair
	t     *testing.T
	trace []string
	// refusal is the code of the finding with which a file was refused.
	refusal string
	console
}

func (r *run) note(format string, args ...any) {
	r.trace = append(r.trace, fmt.Sprintf(format, args...))
}

// document is what the checks read of any command's JSON.
type document struct {
	scenarios.Report
	exit    int
	Changes []change
	Cost    struct {
		Before   int64 `json:"before_cents"`
		AfterMax int64 `json:"after_max_cents"`
	}
	Kept []struct{ ID int64 }
}

type change struct {
	Kind, Name, ID string
	Destructive    bool
	Lines          []string
}

func (r *run) hkctl(args ...string) (d document) {
	result := r.Hkctl(r.t.Context(), append(args, "-o", "json")...)
	if err := json.Unmarshal([]byte(result.Stdout), &d); err != nil {
		r.t.Fatalf("hkctl %v printed no document: %v\n%s", args, err, result.Stderr)
	}
	r.note("$ hkctl %s: exit status %d\n%s", strings.Join(args, " "), result.Status, strings.TrimSpace(result.Stderr))
	for _, f := range d.Findings {
		r.note("  %s %s: %s %s", f.Severity, f.Code, f.Message, strings.Join(f.Evidence, " | "))
	}
	d.exit = result.Status
	return d
}

func (r *run) write(file *value) (c clusterFile) {
	r.WriteFile("cluster.yaml", file.file())
	if err := json.Unmarshal([]byte(file.file()), &c); err != nil {
		r.t.Fatal(err)
	}
	return c
}

// apply reports whether hkctl applied the file. Its only other way out is a refusal that changes nothing.
func (r *run) apply(flags ...string) bool {
	writes := r.API.Stats().Writes
	d := r.hkctl(append([]string{"apply", "--yes", "--timeout", "10m"}, flags...)...)
	switch at := slices.IndexFunc(d.Findings, func(f scenarios.Finding) bool { return f.Severity == "error" }); {
	case d.exit == 0:
		r.refusal = ""
	case d.exit != refused || at < 0:
		r.t.Fatalf("apply %v ended with exit status %d and %+v", flags, d.exit, d.Findings)
	case r.API.Stats().Writes != writes:
		r.t.Fatalf("apply %v was refused, and wrote to Hetzner", flags)
	default:
		r.refusal = d.Findings[at].Code
	}
	return d.exit == 0
}

// noticed outlasts the controller's next listing of the project.
const noticed = 70 * time.Second

func (r *run) play() outcome {
	for name, text := range localFiles {
		r.WriteFile(name, text)
	}
	r.Overrides[secretVariable] = secretText
	first := r.write(r.first)
	r.moveIn(first)
	defer r.checkStrangers()
	if !r.apply() {
		r.checkNothingBills(nil)
		return firstRefused
	}
	r.checkMatches(first, clusterFile{})
	r.checkPlan(r.planAfter(first), true)

	if r.makeEdits(first) {
		time.Sleep(noticed)
	}
	second := r.write(r.second)
	plan := r.hkctl("plan")
	result := r.applySecond(first, second, plan)
	r.checkEditsStay(first, second, plan)
	r.destroy()
	return result
}

func (r *run) applySecond(first, second clusterFile, plan document) outcome {
	revision := r.revision()
	var losses []string
	for _, change := range plan.Changes {
		if change.Destructive {
			losses = append(losses, change.Kind+" "+change.Name)
			if change.ID == "" {
				r.t.Errorf("invariant 6: the loss of %s %s has no ID", change.Kind, change.Name)
			}
		}
	}
	result, done := applied, r.apply()
	switch {
	case done && len(losses) > 0:
		r.t.Errorf("invariant 6: the plan showed the loss of %v, and apply went ahead without --allow-delete", losses)
	case !done && r.refusal == "delete-not-allowed" && len(losses) == 0:
		r.t.Error("invariant 6: apply asks for --allow-delete, and the plan showed no loss")
	case !done:
		result, done = appliedLosses, r.apply("--allow-delete")
	}
	if !done {
		if r.revision() != revision {
			r.t.Error("a file that was refused is in force")
		}
		if plan.exit != refused {
			r.t.Errorf("apply refused with %s what plan had passed", r.refusal)
		}
		r.write(r.first)
		r.checkPlan(r.hkctl("plan"), false)
		return secondRefused
	}
	r.checkMatches(second, first)
	after := r.planAfter(second)
	r.checkPlan(after, true)
	// A plan does not foresee the load balancer that the CCM makes for a user's own Service.
	if !second.hasService() || first.hasService() && first.balanced() {
		r.checkCost("the plan before the apply", plan.Cost.AfterMax, slices.Concat(plan.Findings, after.Findings))
	}
	return result
}

// servicesListed outlasts the controller's next look at the Services, which is when it takes their load balancers for the cluster's.
const servicesListed = 11 * time.Second

func (r *run) planAfter(applied clusterFile) document {
	if applied.hasService() {
		time.Sleep(servicesListed)
	}
	return r.hkctl("plan")
}

func (r *run) revision() int {
	var status scenarios.Status
	if err := json.Unmarshal([]byte(r.Hkctl(r.t.Context(), "status", "-o", "json").Stdout), &status); err != nil {
		r.t.Fatal(err)
	}
	return status.Revision
}

func (r *run) checkPlan(plan document, afterApply bool) {
	if afterApply && (plan.exit != 0 || len(plan.Changes) > 0) {
		r.t.Errorf("invariant 17: after the apply, plan exits with %d and shows %+v", plan.exit, plan.Changes)
	}
	if plan.exit != refused {
		r.checkCost("the plan", plan.Cost.Before, plan.Findings)
	}
}

func (r *run) destroy() {
	args := []string{"destroy", "--yes"}
	if r.destroyVolumes {
		args = append(args, "--volumes")
	}
	receipt := r.hkctl(args...)
	if receipt.exit == refused {
		receipt = r.hkctl(append(args, "--lift-protection")...)
	}
	if receipt.exit != 0 {
		r.t.Errorf("destroy ended with exit status %d and %+v", receipt.exit, receipt.Findings)
	}
	var listed []int64
	for _, item := range receipt.Kept {
		listed = append(listed, item.ID)
	}
	r.checkNothingBills(listed)
}

func sortedKeys[V any](m map[string]V) []string { return slices.Sorted(maps.Keys(m)) }
