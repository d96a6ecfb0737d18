package spec

// Notify is one webhook.
type Notify struct {
	// Its URL, which is a secret. The slack://, discord://, mattermost://, rocketchat:// and generic:// URLs that kured takes work too.
	Webhook Secret `json:"webhook" required:"true"`
	// The form of its messages. Unless set, that of Slack or Discord for their URLs, and otherwise json.
	Format WebhookFormat `json:"format,omitzero"`
	// The least severity that it is sent. A rollout that finishes is info.
	Severity Severity `json:"severity,omitzero"`
}

// Heartbeat is a URL that learns of a dead cluster by its silence.
type Heartbeat struct {
	// The URL, which is a secret. It gets a GET request.
	URL Secret `json:"url" required:"true"`
	// How often, from 1s to 24h.
	Interval Duration `json:"interval,omitzero"`
}

// WebhookFormat is the form of a webhook's messages.
type WebhookFormat string

// The forms.
const (
	FormatJSON    WebhookFormat = "json"
	FormatSlack   WebhookFormat = "slack"
	FormatDiscord WebhookFormat = "discord"
)

// Choices lists the valid values.
func (WebhookFormat) Choices() []string {
	return texts([]WebhookFormat{FormatJSON, FormatSlack, FormatDiscord})
}

// Severity is how grave a message is.
type Severity string

// The severities.
const (
	SeverityInfo    Severity = "info"
	SeverityWarning Severity = "warning"
	SeverityError   Severity = "error"
)

// Choices lists the valid values.
func (Severity) Choices() []string {
	return texts([]Severity{SeverityInfo, SeverityWarning, SeverityError})
}

// Monitored reports whether something acts on findings while nobody runs hkctl.
func (c *Cluster) Monitored() bool {
	return len(c.Notify) > 0 || c.Heartbeat != nil || c.Controller.Metrics.Enabled
}
