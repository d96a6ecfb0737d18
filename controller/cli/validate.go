package cli

import (
	"github.com/spf13/cobra"

	"github.com/hkctl/hkctl/controller/internal/config"
	"github.com/hkctl/hkctl/controller/internal/display"
	"github.com/hkctl/hkctl/controller/internal/finding"
	"github.com/hkctl/hkctl/controller/internal/spec"
)

func (a *app) validateCommand() *cobra.Command {
	return &cobra.Command{
		Use:     "validate",
		Short:   "Check the cluster file, offline",
		Long:    "Check the cluster file, and report every mistake at once. It needs no token, and reads no secret that the file refers to.",
		Example: "  hkctl validate\n  hkctl validate -f staging.yaml -o json",
		Args:    cobra.NoArgs,
		RunE: func(*cobra.Command, []string) error {
			cluster, warnings, err := a.load()
			if err != nil {
				return err
			}
			return a.result(documentOf(warnings), func(out *display.Printer) {
				a.log.Findings(warnings)
				out.Linef("%s is valid: cluster %s, %s, %s.", a.file, cluster.Name,
					display.Count(cluster.ControlPlaneCount(), "control plane"), display.Count(cluster.StaticWorkerCount(), "static worker"))
			})
		},
	}
}

// load reads and checks the cluster file. If it has a mistake, the error carries the warnings too.
func (a *app) load() (*spec.Cluster, finding.List, error) {
	cluster, findings := config.Load(a.path(a.file))
	if cluster == nil {
		return nil, nil, refuse(findings.Err())
	}
	if a.name != "" && a.name != cluster.Name {
		findings = append(findings, finding.Usage.Newf("--name says %q, but %s describes cluster %q", a.name, a.file, cluster.Name))
	}
	return cluster, findings, refuse(findings.Err())
}

// locate gives findings about a setting their line in the cluster file.
func (a *app) locate(findings finding.List) finding.List {
	if len(findings) > 0 {
		config.Locate(a.path(a.file), findings)
	}
	return findings
}
