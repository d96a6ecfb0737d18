package alerts

import (
	"cmp"
	"time"

	"github.com/hkctl/hkctl/controller/internal/adapter/clusterstate"
	"github.com/hkctl/hkctl/controller/internal/adapter/webhookclient"
	"github.com/hkctl/hkctl/controller/internal/model/finding"
	"github.com/hkctl/hkctl/controller/internal/model/firewall"
)

const (
	// Slack takes one message a second.
	shortestPause = time.Second
	longestPause  = time.Minute
	// failingAfter outlasts a restart of the receiver.
	failingAfter = 30 * time.Second
)

// pacer says when a URL may be called again, and whether it keeps failing.
type pacer struct {
	// retryAt is hkctl's own choice, which an apply cancels. The server's is allowedAt.
	retryAt, allowedAt time.Time
	pause              time.Duration
	attempt            uint64

	failure      *webhookclient.Failure
	failingSince time.Time
}

func (p *pacer) ready(w clusterstate.World) bool {
	if p.attempt != w.GetAttempt() {
		p.attempt, p.retryAt, p.pause = w.GetAttempt(), time.Time{}, 0
	}
	return !w.Now.Before(p.retryAt) && !w.Now.Before(p.allowedAt)
}

func (p *pacer) note(now time.Time, failure *webhookclient.Failure) {
	if failure == nil {
		*p = pacer{attempt: p.attempt, allowedAt: now.Add(shortestPause)}
		return
	}
	p.pause = min(max(2*p.pause, shortestPause), longestPause)
	p.retryAt, p.allowedAt = now.Add(p.pause), now.Add(failure.RetryAfter)
	p.failure, p.failingSince = failure, cmp.Or(p.failingSince, now)
}

// complaint is the finding for a URL that refuses, or has failed for a while.
func (p *pacer) complaint(w clusterstate.World, kind finding.Kind, path string) finding.List {
	if p.failure == nil || !p.failure.Refused && w.Now.Sub(p.failingSince) < failingAfter {
		return nil
	}
	f := kind.Newf("%s %s", path, p.failure.Reason)
	f.Evidence = []string{"failing since " + p.failingSince.UTC().Format(time.DateTime) + " UTC"}
	if firewall.RestrictsOutbound(w.Spec) && !p.failure.Refused {
		f.Fix += " Outbound traffic is restricted, so a port other than 80 and 443 needs a rule under `firewall.rules`."
	}
	return finding.List{f}
}
