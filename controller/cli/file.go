package cli

import (
	"github.com/hkctl/hkctl/controller/internal/model/config"
	"github.com/hkctl/hkctl/controller/internal/model/finding"
	"github.com/hkctl/hkctl/controller/internal/model/spec"
)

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

const defaultFile = "cluster.yaml"
