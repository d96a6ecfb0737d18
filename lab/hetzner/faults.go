package hetzner

import (
	"slices"
	"strings"

	"github.com/hetznercloud/hcloud-go/v2/hcloud/schema"
)

// Failure makes some requests fail. It spares the lab's own clients.
type Failure struct {
	// Method and PathPrefix (such as /servers) choose the requests; empty is any.
	Method, PathPrefix string
	// Code is Hetzner's error code, which decides the HTTP status.
	Code string
	// Skip is how many such requests pass first.
	Skip int
	// Count is how many fail: one if zero, all until Heal if negative.
	Count int
	// AfterEffect carries the request out, and then loses its reply.
	AfterEffect bool
}

func (f *Failure) err() error { return fail(f.Code, "%s", strings.ReplaceAll(f.Code, "_", " ")) }

// Fail adds a failure.
func (a *API) Fail(f Failure) { a.locked(func() { a.faults.addFailure(f) }) }

// Heal ends every API fault, and refills the rate limit.
func (a *API) Heal() {
	a.locked(func() {
		a.faults = faultState{}
		a.main.budget = newBudget(a.options.RateLimit)
		*a.tokens[a.token] = grant{project: a.main}
		for i, fresh := range newCatalogue().serverTypes {
			copy(a.catalogue.serverTypes[i].Locations, fresh.Locations)
		}
	})
}

type faultState struct {
	failures []*Failure
	quotas   map[string]int
	// hiddenShortages are offers that are listed as available but cannot be had.
	hiddenShortages []*schema.ServerTypeLocation

	failedActions, staysOff, slowDetach, emptyLists, shiftingLists counters
}

// counters holds how many more times a fault strikes each subject. The empty
// subject stands for any, and a negative count for always.
type counters map[string]int

func (c *counters) add(subject string, count int) {
	if *c == nil {
		*c = counters{}
	}
	(*c)[subject] = count
}

func (c counters) take(subject string) bool {
	for _, key := range []string{subject, ""} {
		if c[key] != 0 {
			c[key]--
			return true
		}
	}
	return false
}

func (s *faultState) addFailure(f Failure) {
	if f.Count == 0 {
		f.Count = 1
	}
	s.failures = append(s.failures, &f)
}

func (s *faultState) takeFailure(method, path string, spared bool) *Failure {
	for _, f := range s.failures {
		switch {
		case spared, f.Count == 0, f.Method != "" && f.Method != method, !strings.HasPrefix(path, f.PathPrefix):
		case f.Skip > 0:
			f.Skip--
		default:
			f.Count--
			return f
		}
	}
	return nil
}

func (s *faultState) checkQuota(kind string, used int) error {
	if limit, ok := s.quotas[kind]; ok && used >= limit {
		return overLimit(kind + "_limit")
	}
	return nil
}

// distortList empties a listing, or shifts it as a deletion between two pages
// would, so that a resource that exists is missed.
func distortList[T any](s *faultState, kind string, rows []T) []T {
	switch {
	case s.emptyLists.take(kind):
		return nil
	case len(rows) > 0 && s.shiftingLists.take(kind):
		return slices.Delete(rows, len(rows)/2, len(rows)/2+1)
	}
	return rows
}
