package rules

import (
	"time"

	"github.com/hkctl/hkctl/controller/internal/model/finding"
	"github.com/hkctl/hkctl/controller/internal/model/spec"
	"github.com/hkctl/hkctl/controller/internal/model/webhook"
)

const maxWebhooks = 16

func (c *checker) notify() {
	if len(c.Notify) > maxWebhooks {
		c.report(finding.FileTooLarge, "notify", "%d webhooks are over the limit of %d", len(c.Notify), maxWebhooks).fix("List fewer.")
		return
	}
	if h := c.Heartbeat; h != nil && (h.Interval.Std() < time.Second || h.Interval.Std() > 24*time.Hour) {
		c.report(finding.FileValue, "heartbeat.interval", "a heartbeat every %s is not from 1s to 24h", h.Interval).fix("Give one such as 1m.")
	}
	c.alertURLs()
}

// CheckAlertURLs checks the URLs that are secrets, which Check cannot see until their references have been read.
func CheckAlertURLs(cluster *spec.Cluster) []Problem {
	c := &checker{Cluster: cluster}
	c.alertURLs()
	return c.result()
}

func (c *checker) alertURLs() {
	readable := func(at string, s spec.Secret) bool {
		if s.IsZero() {
			c.report(finding.FileKeyMissing, at, "%s is empty", at).fix("Give the URL as {env: NAME}.")
		}
		return s.Reveal() != "" && s.Reveal() != spec.Hidden
	}
	first := map[string]string{}
	for i, hook := range c.Notify {
		at := index("notify", i) + ".webhook"
		if !readable(at, hook.Webhook) {
			continue
		}
		if target, err := webhook.Parse(hook.Webhook.Reveal(), hook.Format); err != nil {
			c.report(finding.FileValue, at, "%s %v", at, err).fix("Give the webhook's whole URL, such as https://hooks.slack.com/services/T0/B0/XXXX.")
		} else if earlier := first[target.URL.String()]; earlier != "" {
			c.report(finding.FileConflict, at, "%s is the same URL as %s", at, earlier).fix("Keep one of the two.")
		} else {
			first[target.URL.String()] = at
		}
	}
	if h := c.Heartbeat; h != nil && readable("heartbeat.url", h.URL) {
		if _, err := webhook.ParseHTTP(h.URL.Reveal()); err != nil {
			c.report(finding.FileValue, "heartbeat.url", "heartbeat.url %v", err).fix("Give the whole URL that your monitor shows.")
		}
	}
}
