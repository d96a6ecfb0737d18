package kubehetzner

import (
	"strings"

	"github.com/hkctl/hkctl/controller/internal/model/finding"
	"github.com/hkctl/hkctl/controller/internal/model/spec"
	"github.com/hkctl/hkctl/controller/internal/model/webhook"
	"github.com/hkctl/hkctl/controller/internal/operator/importer/setting"
)

// notify carries over where kured reports. hkctl takes shoutrrr's URLs as they are, so the secret keeps its value.
func (c *converter) notify(kured setting.Value) {
	url, older := kured.Get("notify-url"), kured.Get("slack-hook-url")
	c.Remember(older.Skip(), "ALERT_URL")
	if !url.Set() {
		url = older
	}
	if url.Skip(); !url.Set() {
		return
	}
	if url.Known() {
		text := strings.Trim(strings.TrimSpace(url.Text()), `"'`) // The value lands in a manifest, and may be quoted for it.
		if _, err := webhook.Parse(text, ""); err != nil {
			c.Remember(url, "ALERT_URL")
			url.Note(finding.ImportUnsupported, "%s is left out: it %v", url.Path(), err).Fix = "List a Slack, Discord or JSON webhook under `notify`."
			return
		}
		if strings.HasPrefix(text, "generic") {
			url.Note(finding.ImportMended, "%s now gets hkctl's own JSON, in place of kured's text", url.Path()).Fix = "Check that its receiver takes that."
		}
	}
	c.Notify = []spec.Notify{{Webhook: c.Secret(url, "ALERT_URL")}}
}
