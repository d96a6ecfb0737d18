package finding

// Why alerts do not arrive. They are warnings, so that they stop no command.
var (
	WebhookFailing = define(Kind{Code: "webhook-failing", Area: AreaController, Warning: true,
		Cause: "A webhook under `notify` refuses its messages, or has not taken them for 30 seconds. They are kept, and tried again.",
		Fix:   "Check the URL and its `format`, and that the control planes can reach it. `hkctl apply` tries at once."})
	HeartbeatFailing = define(Kind{Code: "heartbeat-failing", Area: AreaController, Warning: true,
		Cause: "The heartbeat's URL refuses its requests, or has not answered for 30 seconds.",
		Fix:   "Check `heartbeat.url`, and that the control planes can reach it. `hkctl apply` tries at once."})
)
