package observed

import (
	"cmp"
	"maps"
	"slices"
	"time"

	"google.golang.org/protobuf/proto"

	"github.com/hkctl/hkctl/controller/internal/model/finding"
	hkctlv1 "github.com/hkctl/hkctl/proto/hkctl/v1"
)

// Source names a workflow.
type Source string

// AddonsSource names the report of the add-on workflow.
const AddonsSource Source = "addons"

// RotationSource names the report of the workflow that rotates secrets.
const RotationSource Source = "rotation"

// Report is a workflow's own account of itself.
type Report struct {
	// Attempt is the last apply that it has looked at; 0 if applies do not concern it.
	Attempt    uint64
	Findings   finding.List
	WaitingFor []string
	Addons     []*hkctlv1.AddonStatus
	// Busy says what it is doing to each node that it has taken out of service, by name.
	Busy map[string]string
	// Queued says what is yet to be done to each node that waits for its turn, such as "rebooted".
	Queued map[string]string
	// Changing is set while it has nodes to create, change or remove.
	Changing bool

	// readySince holds when each of Addons that is ready became so.
	readySince map[string]time.Time
}

// AtRest reports whether no workflow changes anything, or waits for anything.
func (s Snapshot) AtRest() bool {
	for _, report := range s.Reports {
		if report.Changing || len(report.WaitingFor) > 0 {
			return false
		}
	}
	return true
}

// AddonReadyFor returns how long an add-on has been ready, and whether any workflow reports on it.
func (s Snapshot) AddonReadyFor(name string, now time.Time) (_ time.Duration, watched bool) {
	for _, report := range s.Reports {
		if since, ready := report.readySince[name]; ready {
			return now.Sub(since), true
		}
		watched = watched || slices.ContainsFunc(report.Addons, func(addon *hkctlv1.AddonStatus) bool { return addon.GetName() == name })
	}
	return 0, watched
}

func (r Report) equal(other Report) bool {
	return r.Attempt == other.Attempt && r.Changing == other.Changing && slices.Equal(r.WaitingFor, other.WaitingFor) && maps.Equal(r.Busy, other.Busy) && maps.Equal(r.Queued, other.Queued) &&
		equalMessages(r.Findings, other.Findings) && equalMessages(r.Addons, other.Addons)
}

func equalMessages[M proto.Message](a, b []M) bool {
	return slices.EqualFunc(a, b, func(x, y M) bool { return proto.Equal(x, y) })
}

func (s *State) editReports(change func(map[Source]Report) bool) {
	s.edit(func(n *Snapshot) bool {
		if s.reportsLent {
			n.Reports, s.reportsLent = maps.Clone(n.Reports), false
		}
		return change(n.Reports)
	})
}

// Report replaces a workflow's report.
func (s *State) Report(source Source, report Report) {
	s.editReports(func(reports map[Source]Report) bool {
		old, known := reports[source]
		report.readySince = map[string]time.Time{}
		for _, addon := range report.Addons {
			if addon.GetReady() {
				report.readySince[addon.GetName()] = cmp.Or(old.readySince[addon.GetName()], time.Now())
			}
		}
		reports[source] = report
		return !known || !old.equal(report)
	})
}

// Reported reports whether any workflow has a finding of a kind.
func (s *State) Reported(kind finding.Kind) bool {
	s.mu.Lock()
	defer s.mu.Unlock()
	for _, report := range s.snapshot.Reports {
		if report.Findings.Has(kind) {
			return true
		}
	}
	return false
}

// Withdraw removes the report of a workflow that has stopped.
func (s *State) Withdraw(source Source) {
	s.editReports(func(reports map[Source]Report) bool {
		delete(reports, source)
		return true
	})
}
