package webhook

import (
	"encoding/json"
	"strings"
	"testing"
	"unicode/utf8"

	"github.com/hkctl/hkctl/controller/internal/model/spec"
	hkctlv1 "github.com/hkctl/hkctl/proto/hkctl/v1"
)

func TestURLsLeadWhereShoutrrrWouldPost(t *testing.T) {
	const slack, discord = "slack https://hooks.slack.com/services/T0/B0/key", "discord https://discord.com/api/webhooks/12/key?wait=true"
	for text, want := range map[string]string{
		"https://hooks.slack.com/services/T0/B0/key":    slack,
		"slack://hook:T0-B0-key@webhook?color=good":     slack,
		"slack://kured@T0/B0/key":                       slack,
		"https://discord.com/api/webhooks/12/key":       discord,
		"discord://key@12":                              discord,
		"https://discord.com/api/webhooks/12/key/slack": "slack https://discord.com/api/webhooks/12/key/slack?wait=true",
		"https://notdiscord.com/key":                    "json https://notdiscord.com/key",
		"mattermost://bot@chat.test:8443/key/ops":       "slack https://chat.test:8443/hooks/key",
		"rocketchat://chat.test/a/key/ops":              "slack https://chat.test/hooks/a/key",
		"generic+http://host.test/key?a=1":              "json http://host.test/key?a=1",

		"generic://host.test/key?disabletls=yes&template=json&a=1": "json http://host.test/key?a=1",
	} {
		if target, err := Parse(text, ""); err != nil || string(target.Format)+" "+target.URL.String() != want {
			t.Errorf("%s: got %v, %v; want %s", text, target, err, want)
		}
	}
}

func TestABadURLIsRefusedAndNotRepeated(t *testing.T) {
	for _, text := range []string{
		"s3cr3t", "s3cr3t://host", "https:///s3cr3t", "https://host:s3cr3t/", "https://host:99999/s3cr3t", "https://host/%s3cr3t", "https://host/s3cr3t\nb",
		"slack://xoxb:1-2-s3cr3t@C1", "slack://s3cr3t", "discord://s3cr3t", "generic://host?@Authorization=s3cr3t", "https://host/" + strings.Repeat("s3cr3t", 1000),
	} {
		if _, err := Parse(text, ""); err == nil || strings.Contains(err.Error(), "s3cr3t") {
			t.Errorf("%.40q: %v", text, err)
		}
	}
}

func TestChatMessagesFitAndANodesTextStaysText(t *testing.T) {
	for format, limit := range map[spec.WebhookFormat]int{spec.FormatSlack: 4000, spec.FormatDiscord: 2000} {
		for _, text := range []string{"<!channel> <@U1> @everyone ````` [a](http://b)", strings.Repeat("&", 600), strings.Repeat("@é", 200), strings.Repeat("`", 601)} {
			message := Message{Cluster: "prod", Missed: 3}
			for range 40 {
				message.Notices = append(message.Notices, &hkctlv1.Notice{
					Kind: hkctlv1.NoticeKind_NOTICE_KIND_RAISED, Finding: &hkctlv1.Finding{Code: "k3s-failing", Message: text, Fix: "Mend it.", Evidence: []string{text, text, text}},
				})
			}
			for len(message.Notices) > 0 {
				data, taken := message.Encode(format)
				var body struct{ Text, Content string }
				if err := json.Unmarshal(data, &body); err != nil || taken < 1 {
					t.Fatalf("%s took %d: %v", format, taken, err)
				}
				got := body.Text + body.Content
				switch {
				case utf8.RuneCountInString(got) > limit, strings.ContainsRune(got, utf8.RuneError):
					t.Fatalf("%s: %d characters, or a broken one", format, utf8.RuneCountInString(got))
				case strings.Count(got, "```") != 2, !strings.HasSuffix(got, "\n```"), strings.Contains(got, "@e"), strings.Count(got, "k3s-failing at") != taken,
					format == spec.FormatSlack && (strings.ContainsAny(got, "<>") || strings.Count(got, "&") != strings.Count(got, ";")),
					format == spec.FormatDiscord && !strings.Contains(string(data), `"allowed_mentions":{"parse":[]}`):
					t.Fatalf("%s: %s", format, data)
				}
				message.Notices = message.Notices[taken:]
			}
		}
	}
}
