package plan

import (
	"slices"
	"strings"

	"github.com/hkctl/hkctl/controller/internal/model/finding"
	"github.com/hkctl/hkctl/controller/internal/model/spec"
	hkctlv1 "github.com/hkctl/hkctl/proto/hkctl/v1"
)

// SecretNote ends the detail of a change that only an admin's plan can see all of.
const SecretNote = "a secret changes"

func withSecretNote(detail string, secretChanged bool) string {
	if !secretChanged {
		return detail
	}
	return strings.TrimPrefix(detail+"; "+SecretNote, "; ")
}

// ForViewer returns a spec in which all secrets are the same, resolved or not, so that no plan
// made from it can confirm a guess. Manifests stay: they are compared with their secrets masked.
func ForViewer(c *spec.Cluster) *spec.Cluster {
	blind := c.Redacted()
	blind.MapSecrets(func(string, spec.Secret) spec.Secret { return spec.Literal(spec.Hidden) })
	blind.Manifests = slices.Clone(c.Manifests)
	return blind
}

// hideFromViewer takes the secrets out of all that the plan is made from. For an admin, it notes them.
func (p *planner) hideFromViewer() {
	if !p.Viewer {
		p.shownOld = p.old
		if p.secrets = p.wanted.SecretValues(); p.old != nil {
			p.secrets = append(p.secrets, p.old.SecretValues()...)
		}
		return
	}
	if p.wanted = ForViewer(p.wanted); p.old != nil {
		p.old = ForViewer(p.old)
		p.wanted.KeepPlainValues(p.old) // Now that the secrets are all the same.
		p.old.KeepPlainValues(p.wanted)
		p.shownOld = p.old.WithheldUnlessIn(p.wanted)
	}
	if restarts := p.Restarts; restarts != nil {
		p.Restarts = func(from, to *hkctlv1.Revision, fromSpec, toSpec *spec.Cluster, node *hkctlv1.NodeRecord) bool {
			return restarts(from, to, ForViewer(fromSpec), toSpec, node)
		}
	}
	hasSecrets := strings.Contains(yamlOf(p.mask(side{}, settingsOf(p.wanted)).after), spec.Hidden) ||
		slices.ContainsFunc(p.wanted.Manifests, func(m spec.Manifest) bool {
			objects := objectsIn(m.Content)
			return strings.Contains(yamlOf(p.mask(side{}, side{objects, objects}).after), spec.Hidden)
		})
	if hasSecrets {
		p.found = append(p.found, finding.SecretsNotCompared.Newf("a viewer's plan does not show whether secrets, node files or hooks have changed"))
	}
}
