package importer

import (
	"fmt"
	"strings"
	"testing"
)

func TestKuredsWebhookIsCarriedOverAsAReference(t *testing.T) {
	const carried = "webhook: {env: ALERT_URL}"
	for option, want := range map[string]struct{ file, note string }{
		`"notify-url" = "slack://hook:T0000-B0000-s3cr3t@webhook"`:            {carried, "Set ALERT_URL"},
		`"notify-url" = "discord://s3cr3t@1234"`:                              {carried, "Set ALERT_URL"},
		`"notify-url" = "generic://example.test/s3cr3t?template=json"`:        {carried, "hkctl's own JSON"},
		`"slack-hook-url" = "https://hooks.slack.com/services/T0/B0/s3cr3t"`:  {carried, "Set ALERT_URL"},
		`"notify-url" = "slack://xoxb:1234-5678-s3cr3t@C001"`:                 {"", "a bot's token"},
		`"notify-url" = "smtp://user:s3cr3t@mail.example.test/?to=a@example"`: {"", "is left out"},
	} {
		file, found := Import(kubeHetznerWith(t, "", "kured_options = { "+option+" }"), Options{})
		text, notes := string(file), fmt.Sprint(found)
		if file == nil || !strings.Contains(text, want.file) || want.file == "" && strings.Contains(text, "notify") ||
			!strings.Contains(notes, want.note) || strings.Contains(text+notes, "s3cr3t") {
			t.Errorf("%s: want %q and the note %q, got\n%s\n%s", option, want.file, want.note, text, notes)
		}
	}
}
