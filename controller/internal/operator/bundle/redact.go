package bundle

import (
	"regexp"
	"strings"

	"github.com/hkctl/hkctl/controller/internal/model/spec"
)

// shortestSecret keeps a secret such as "a" from blanking every log.
const shortestSecret = 4

// patterns match what looks like a secret. Each keeps its first group.
var patterns = []*regexp.Regexp{
	regexp.MustCompile(`(?s)()-----BEGIN [A-Z ]*PRIVATE KEY-----.*?(?:-----END [A-Z ]*PRIVATE KEY-----|$)`),
	regexp.MustCompile(`()K10[0-9a-f]{64}::[^\s"\\]+`),
	regexp.MustCompile(`()AGE-SECRET-KEY-1[0-9A-Z]+`),
	regexp.MustCompile(`()\beyJ[\w-]{8,}\.[\w-]{8,}\.[\w-]+`),
	regexp.MustCompile(`(?i)(\b(?:bearer|basic) )[\w.~+/=-]{12,}`),
	regexp.MustCompile(`(://[^\s/:@"]+:)[^\s/@"]+(@)`),
	regexp.MustCompile(`(?i)((?:password|passwd|token|secret|(?:api|access|secret|private)[_-]?key|key-data)(?:\\?["']?(?:=|: ?)\\?["']?))[^\s"'\\,]{8,}`),
	regexp.MustCompile(`(?i)(--[\w-]*(?:password|token|secret) )[^\s"'\\-][^\s"'\\]*`),
}

// Redact hides the given secrets, longest first, and whatever else looks like one.
func Redact(text string, secrets []string) string {
	for _, secret := range secrets {
		if len(secret) >= shortestSecret {
			text = strings.ReplaceAll(text, secret, spec.Hidden)
		}
	}
	for _, pattern := range patterns {
		text = pattern.ReplaceAllString(text, "${1}"+spec.Hidden+"${2}")
	}
	return text
}
