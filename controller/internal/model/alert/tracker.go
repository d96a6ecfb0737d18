// Package alert decides what webhooks are told, and when. All that must outlast a controller is in hkctlv1.Alerts.
package alert

import (
	"cmp"
	"maps"
	"slices"
	"time"

	"github.com/hkctl/hkctl/controller/internal/model/finding"
	"github.com/hkctl/hkctl/controller/internal/model/taskqueue"
	hkctlv1 "github.com/hkctl/hkctl/proto/hkctl/v1"
)

const (
	// raiseAfter gathers the nodes that fail together, and still tells of an error within ten seconds.
	raiseAfter = 4 * time.Second
	clearAfter = 3 * time.Second
	// patience is for warnings, and for errors that a retry or a takeover usually ends.
	patience = 30 * time.Second
	// retryShowsWithin is how long a fault may be out of sight while an apply tries again.
	retryShowsWithin = time.Minute
	// inheritedShowsWithin is how long a new controller may take to find a fault that its predecessor knew.
	inheritedShowsWithin = 5 * time.Minute

	// What is raised for the third time in flapWindow stays open until it has been away for flapQuiet.
	flapRaises = 3
	flapWindow = 30 * time.Minute
	flapQuiet  = 15 * time.Minute

	// These keep the record small. Past maxDescribed, an open alert is stored with no message.
	maxOpen, maxDescribed = 5000, 100
)

const (
	ofFinding = hkctlv1.AlertKind_ALERT_KIND_FINDING
	ofOutage  = hkctlv1.AlertKind_ALERT_KIND_OUTAGE
	ofRollout = hkctlv1.AlertKind_ALERT_KIND_ROLLOUT
)

// Sight is the cluster at one moment.
type Sight struct {
	Now    time.Time
	Record *hkctlv1.Record
	Status *hkctlv1.ClusterStatus
	// Findings are the status's, with none left out.
	Findings     finding.List
	KubernetesUp bool
	// RolloutPending reports whether any task has yet to start.
	RolloutPending func() bool
	// Conceal hides what a webhook's readers may not see.
	Conceal func(string) string
}

// key says which findings are the same. A message may change while its fault lasts.
type key struct {
	kind              hkctlv1.AlertKind
	severity          hkctlv1.Severity
	code, node, addon string
}

func keyOf(kind hkctlv1.AlertKind, f *hkctlv1.Finding) key {
	if kind == ofOutage {
		return key{kind: kind, node: f.GetNode()}
	}
	return key{kind, f.GetSeverity(), f.GetCode(), f.GetNode(), f.GetAddon()}
}

// Tracker remembers for how long things have been so. A new controller starts with a new one.
type Tracker struct {
	// appeared is for what has yet to be raised, and vanished for what has yet to clear.
	appeared, vanished map[key]time.Time
	// witnessed holds the open alerts whose findings this tracker has seen.
	witnessed map[key]bool
	raises    map[key][]time.Time
	// idleSince is when the watched rollout ran out of work.
	idleSince time.Time
}

// NewTracker returns one that has seen nothing.
func NewTracker() *Tracker {
	return &Tracker{witnessed: map[key]bool{}, raises: map[key][]time.Time{}}
}

// look is one Step.
type look struct {
	Sight
	state *hkctlv1.Alerts
	open  map[key]*hkctlv1.Alert
	// serving says of each node whether it is in service.
	serving map[string]bool
	// present has the findings of each key, and order the keys as the status lists them.
	present map[key]finding.List
	order   []key
}

// Step brings the state up to the sight, and reports whether it changed.
func (t *Tracker) Step(state *hkctlv1.Alerts, sight Sight) (changed bool) {
	l := &look{Sight: sight, state: state, open: map[key]*hkctlv1.Alert{}, serving: map[string]bool{}, present: map[key]finding.List{}}
	for _, a := range state.GetOpen() {
		l.open[keyOf(a.GetKind(), a.GetFinding())] = a
	}
	if len(l.open)+len(l.Findings) > 0 {
		for _, n := range l.Status.GetNodes() {
			l.serving[n.GetName()] = n.GetReady() && n.GetConnected()
		}
	}
	for _, f := range l.Findings {
		// The rollout stops with the cause, once the node has been put back.
		if taskqueue.Running(l.Record, f.GetNode()).GetStep() == hkctlv1.TaskStep_TASK_STEP_PUT_BACK {
			continue
		}
		k := keyOf(l.kindOf(f), f)
		if l.present[k] = append(l.present[k], f); len(l.present[k]) == 1 {
			l.order = append(l.order, k)
		}
	}
	maps.DeleteFunc(t.raises, func(_ key, times []time.Time) bool { return l.Now.Sub(times[len(times)-1]) > flapWindow })
	cleared, raised, rolled := t.clear(l), t.raise(l), t.followRollout(l)
	return cleared || raised || rolled
}

// kindOf makes one alert of all the errors of a node that is out of service: first it is unreachable, then off, then starting.
func (l *look) kindOf(f *hkctlv1.Finding) hkctlv1.AlertKind {
	halt := l.Record.GetRollout().GetHalt()
	serving, isNode := l.serving[f.GetNode()]
	switch {
	case halt.GetCode() == f.GetCode() && halt.GetNode() == f.GetNode(), finding.RolloutPaused.Is(f), finding.RolloutCancelled.Is(f):
		return ofRollout
	case !isNode, f.GetAddon() != "", f.GetSeverity() != hkctlv1.Severity_SEVERITY_ERROR, l.open[keyOf(ofFinding, f)] != nil:
		return ofFinding
	case !serving, l.open[keyOf(ofOutage, f)].GetFinding().GetCode() == f.GetCode():
		return ofOutage
	}
	return ofFinding
}

func isPatient(f *hkctlv1.Finding) bool {
	return f.GetSeverity() != hkctlv1.Severity_SEVERITY_ERROR || finding.HetznerUnavailable.Is(f) || finding.NoActiveController.Is(f)
}

// raise waits until one finding has lasted, and then takes along those like it that are younger.
func (t *Tracker) raise(l *look) bool {
	appeared, due := map[key]time.Time{}, map[string]bool{}
	for _, k := range l.order {
		if l.open[k] != nil {
			t.witnessed[k] = true
			continue
		}
		f, wait := l.present[k][0], raiseAfter
		if isPatient(f) {
			wait = patience
		}
		if appeared[k] = cmp.Or(t.appeared[k], l.Now); l.Now.Sub(appeared[k]) >= wait {
			due[k.code] = true
		}
	}
	t.appeared = appeared
	var news batch
	for _, k := range l.order {
		if l.open[k] != nil || !due[k.code] || len(l.state.GetOpen()) >= maxOpen {
			continue
		}
		recent := append(slices.DeleteFunc(slices.Clone(t.raises[k]), func(at time.Time) bool { return l.Now.Sub(at) > flapWindow }), l.Now)
		kind, flapping := hkctlv1.NoticeKind_NOTICE_KIND_RAISED, len(recent) >= flapRaises
		if k.kind == ofRollout { // Only an operator starts it again.
			kind, flapping = hkctlv1.NoticeKind_NOTICE_KIND_ROLLOUT_STOPPED, false
		}
		f := told(l.present[k], l.Conceal)
		if !news.add(kind, f, flapping) {
			continue
		}
		kept := &hkctlv1.Finding{Severity: f.GetSeverity(), Code: f.GetCode(), Node: f.GetNode(), Addon: f.GetAddon()}
		if len(l.state.GetOpen()) < maxDescribed {
			kept.Message = line(f.GetMessage(), maxEvidenceBytes)
		}
		l.state.Open = append(l.state.Open, &hkctlv1.Alert{Kind: k.kind, Finding: kept, Flapping: flapping})
		t.raises[k], t.witnessed[k] = recent, true
		delete(t.appeared, k)
	}
	return news.post(l.state, l.Now)
}

// clear waits until one alert has stayed away, and then takes along those like it.
func (t *Tracker) clear(l *look) bool {
	type group struct {
		code string
		wait time.Duration
	}
	vanished, groups, due := map[key]time.Time{}, map[key]group{}, map[group]bool{}
	for k, a := range l.open {
		if l.present[k] != nil || l.mayBeHidden(k) {
			continue
		}
		vanished[k], groups[k] = cmp.Or(t.vanished[k], l.Now), group{k.code, t.quietFor(l, k, a)}
		if l.Now.Sub(vanished[k]) >= groups[k].wait {
			due[groups[k]] = true
		}
	}
	t.vanished = vanished
	var news batch
	l.state.Open = slices.DeleteFunc(l.state.Open, func(a *hkctlv1.Alert) bool {
		k, f := keyOf(a.GetKind(), a.GetFinding()), a.GetFinding()
		since, away := vanished[k]
		// None is taken along that is more than a moment short of its own wait.
		if !away || !due[groups[k]] || l.Now.Sub(since) < groups[k].wait-clearAfter {
			return false
		}
		ended := &hkctlv1.Finding{Severity: f.GetSeverity(), Code: f.GetCode(), Node: f.GetNode(), Addon: f.GetAddon(), Message: cmp.Or(f.GetMessage(), f.GetCode())}
		if !news.add(hkctlv1.NoticeKind_NOTICE_KIND_CLEARED, ended, false) {
			return false
		}
		delete(t.witnessed, k)
		return true
	})
	return news.post(l.state, l.Now)
}

// mayBeHidden reports whether a finding's absence proves nothing, since a fault below it or a takeover keeps it out of sight.
func (l *look) mayBeHidden(k key) bool {
	if k.kind == ofRollout {
		return false
	}
	serving, isNode := l.serving[k.node]
	addon := slices.IndexFunc(l.Status.GetAddons(), func(a *hkctlv1.AddonStatus) bool { return a.GetName() == k.addon })
	switch {
	case !l.KubernetesUp, isNode && !serving:
		return true
	case addon >= 0:
		return !l.Status.GetAddons()[addon].GetReady()
	case k.addon != "":
		return !l.Status.GetAddonsSettled()
	case k.code == finding.Stalled.Code:
		return len(l.Status.GetWaitingFor()) > 0
	}
	return k.node == "" && (l.Findings.Has(finding.HetznerUnavailable) || l.Findings.Has(finding.TokenRejected))
}

// quietFor is how long an alert's finding must stay away.
func (t *Tracker) quietFor(l *look, k key, a *hkctlv1.Alert) time.Duration {
	switch {
	case a.GetFlapping():
		return flapQuiet
	case k.kind == ofOutage: // Its node has been seen to serve.
		return clearAfter
	case !t.witnessed[k]:
		return inheritedShowsWithin
	case k.kind == ofFinding && k.addon == "" && !l.Status.GetReady():
		return retryShowsWithin
	case isPatient(a.GetFinding()):
		return patience
	}
	return clearAfter
}
