package catalogue

import (
	"encoding/json"
	"fmt"

	"github.com/hkctl/hkctl/controller/internal/model/spec"
)

// Rendered is a release as `hkctl render` shows it.
type Rendered struct {
	Name       string `json:"name" yaml:"name"`
	Namespace  string `json:"namespace" yaml:"namespace"`
	Repository string `json:"repository,omitempty" yaml:"repository,omitempty"`
	// Chart and Version are empty for an add-on that ships with k3s.
	Chart   string      `json:"chart,omitempty" yaml:"chart,omitempty"`
	Version string      `json:"version,omitempty" yaml:"version,omitempty"`
	Managed bool        `json:"managed" yaml:"managed"`
	Values  spec.Values `json:"values,omitempty" yaml:"values,omitempty"`
}

// Render returns each add-on and each of the user's charts with its final values, and no secret.
func Render(c *spec.Cluster, facts Facts) ([]Rendered, error) {
	hidden := c.Redacted()
	// Offline, a reference has no value, and would show as an empty one.
	hidden.MapSecrets(func(string, spec.Secret) spec.Secret { return spec.Literal(spec.Hidden) })
	var all []Rendered
	for _, r := range Releases(hidden, facts) {
		shown := Rendered{
			Name: r.Name, Namespace: r.Namespace, Managed: r.Managed,
			Repository: r.Chart.Repository, Chart: r.Chart.Name, Version: r.Chart.Version,
		}
		if err := convert(r.Values, &shown.Values); err != nil {
			return nil, fmt.Errorf("render the values of %s: %w", r.Name, err)
		}
		all = append(all, shown)
	}
	return all, nil
}

// convert goes through JSON, as values do on their way to Helm.
func convert[T any](from any, to *T) error {
	data, err := json.Marshal(from)
	if err != nil {
		return err
	}
	return json.Unmarshal(data, to)
}
