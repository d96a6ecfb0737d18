package cli

import (
	"github.com/hkctl/hkctl/controller/internal/operator/progress"
	hkctlv1 "github.com/hkctl/hkctl/proto/hkctl/v1"
)

// track starts showing progress: live on a terminal, and otherwise as lines. Call stop before printing anything else.
func (a *app) track() (tracker *progress.Tracker, stop func()) {
	if !a.log.IsTerminal() || a.json() || a.getenv("TERM") == "dumb" {
		return a.trackPlainly()
	}
	var environment []string
	for _, name := range []string{"TERM", "COLORTERM", "NO_COLOR"} {
		if value, ok := a.env.LookupEnv(name); ok {
			environment = append(environment, name+"="+value)
		}
	}
	return a.adopt(progress.Live(a.log, a.env.Stderr, environment))
}

func (a *app) trackPlainly() (*progress.Tracker, func()) { return a.adopt(progress.Plain(a.log)) }

func (a *app) adopt(tracker *progress.Tracker) (*progress.Tracker, func()) {
	a.tracker.Store(tracker)
	return tracker, func() {
		a.tracker.Store(nil)
		tracker.Close()
	}
}

// notice prints a finding that comes up in the middle of something else.
func (a *app) notice(f *hkctlv1.Finding) {
	if tracker := a.tracker.Load(); tracker != nil {
		tracker.Findings(f)
	} else {
		a.log.Findings([]*hkctlv1.Finding{f})
	}
}

// waitFor is for what is usually quick. Until done is called, it says every so often what is taking so long.
func (a *app) waitFor(what string) (done func()) {
	tracker, done := a.trackPlainly()
	tracker.Await(what)
	return done
}
