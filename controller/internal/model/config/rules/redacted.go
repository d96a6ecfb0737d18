package rules

import (
	"strings"

	"github.com/hkctl/hkctl/controller/internal/model/finding"
	"github.com/hkctl/hkctl/controller/internal/model/spec"
)

// redacted refuses the stand-in that a support bundle or an older export has for a value, which would be installed as it is.
func (c *checker) redacted() {
	paths := c.HiddenPaths()
	c.MapSecrets(func(path string, s spec.Secret) spec.Secret {
		if strings.TrimSpace(s.Reveal()) == spec.Hidden {
			paths = append(paths, path)
		}
		return s
	})
	for _, path := range paths {
		c.report(finding.FileValue, path, "%s is %s, which only stands in for a value that was hidden", path, spec.Hidden).
			fix("Put the value back. For a secret, write {env: NAME}.")
	}
}
