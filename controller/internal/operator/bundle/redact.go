package bundle

import (
	"strings"

	"github.com/hkctl/hkctl/controller/internal/model/sensitive"
	"github.com/hkctl/hkctl/controller/internal/model/spec"
)

// shortestSecret keeps a secret such as "a" from blanking every log.
const shortestSecret = 4

// Redact hides the given secrets, longest first, and whatever else looks like one.
func Redact(text string, secrets []string) string {
	for _, secret := range secrets {
		if len(secret) >= shortestSecret {
			text = strings.ReplaceAll(text, secret, spec.Hidden)
		}
	}
	return sensitive.InLog(text)
}
