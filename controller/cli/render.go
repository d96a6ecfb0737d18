package cli

import (
	"github.com/spf13/cobra"
	"go.yaml.in/yaml/v4"

	"github.com/hkctl/hkctl/controller/internal/model/catalogue"
	"github.com/hkctl/hkctl/controller/internal/model/nodespec"
	"github.com/hkctl/hkctl/controller/internal/model/spec"
	"github.com/hkctl/hkctl/controller/internal/operator/display"
)

// rendered is the result of render.
type rendered struct {
	Pools  []renderedPool       `json:"pools" yaml:"pools"`
	Addons []catalogue.Rendered `json:"addons" yaml:"addons"`
}

type renderedPool struct {
	Name string    `json:"name" yaml:"name"`
	Role spec.Role `json:"role" yaml:"role"`
	// K3sConfig has each value in the type that k3s's config file gives it.
	K3sConfig spec.Values `json:"k3s_config" yaml:"k3s_config"`
}

func (a *app) renderCommand() *cobra.Command {
	return &cobra.Command{
		Use:   "render",
		Short: "Show each pool's k3s config and each add-on's final values, offline",
		Long: `Show each pool's k3s config, and each add-on's chart, version and final values. It works offline.
It prints your own file's values back to you. It hides what you gave as a secret, but a secret among plain values may show.
Each node adds its own name, addresses and token to its pool's config.`,
		Example: "  hkctl render\n  hkctl render -o json | jq '.addons[] | select(.name == \"traefik\").values'",
		Args:    cobra.NoArgs,
		RunE: func(*cobra.Command, []string) error {
			cluster, warnings, err := a.load()
			if err != nil {
				return err
			}
			a.log.Findings(warnings)
			document, err := a.render(cluster)
			if err != nil {
				return err
			}
			text, err := yaml.Dump(document, yaml.WithV2Defaults(), yaml.WithLineWidth(-1))
			if err != nil {
				return err
			}
			return a.result(document, func(out *display.Printer) { out.Document(text) })
		},
	}
}

func (a *app) render(cluster *spec.Cluster) (document rendered, err error) {
	safe := cluster.Redacted()
	for _, pool := range safe.Pools() {
		values := spec.Values{}
		for key, value := range nodespec.PoolConfig(safe, pool) {
			values[key] = value.Native()
		}
		document.Pools = append(document.Pools, renderedPool{Name: pool.Name, Role: pool.Role, K3sConfig: values})
	}
	endpoints := a.endpoints()
	document.Addons, err = catalogue.Render(cluster, catalogue.Facts{HetznerEndpoint: endpoints.GetHetzner(), ChartMirror: endpoints.GetChartMirror()})
	return document, err
}
