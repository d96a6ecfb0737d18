package cli

import (
	"strings"

	"github.com/spf13/cobra"

	"github.com/hkctl/hkctl/controller/internal/model/finding"
	"github.com/hkctl/hkctl/controller/internal/operator/display"
	"github.com/hkctl/hkctl/controller/internal/operator/importer"
)

// importDocument is what `import -o json` prints.
type importDocument struct {
	ClusterFile string `json:"cluster_file"`
	findingsDocument
}

func (a *app) importCommand() *cobra.Command {
	var options importer.Options
	var vars []string
	command := &cobra.Command{
		Use:   "import PATH",
		Short: "Print a cluster file made from kube-hetzner's, hetzner-k3s's or KubeOne's",
		Long: `Print a cluster file made from another tool's file or folder. It works offline, and needs no Terraform.

The file describes a new cluster. Notes on standard error name every setting that was changed or left out.
Known secrets become references. Your Helm values, manifests and commands are printed as you wrote them, so read the file before you commit it.`,
		Example: `  hkctl import kube.tf > cluster.yaml
  hkctl import infra/ --var-file prod.tfvars --var workers=3 > cluster.yaml
  hkctl import kubeone.yaml --tfjson tf.json > cluster.yaml`,
		Args: namedArgs("the other tool's file or folder", 0),
		RunE: func(_ *cobra.Command, args []string) error {
			if err := a.completeImport(&options, vars); err != nil {
				return refuse(err)
			}
			file, notes := importer.Import(a.path(args[0]), options)
			if file == nil {
				return refuse(notes.Err())
			}
			return a.result(importDocument{string(file), documentOf(notes)}, func(out *display.Printer) {
				out.Document(file)
				a.log.Findings(notes)
			})
		},
	}
	flags := command.Flags()
	flags.StringArrayVar(&vars, "var", nil, "NAME=VALUE for a Terraform variable or other reference, or for $NAME in a YAML file")
	flags.StringArrayVar(&options.VarFiles, "var-file", nil, "a further .tfvars file")
	flags.StringVar(&options.Module, "module", "", "the label of the kube-hetzner module, if there are several")
	flags.StringVar(&options.TerraformOutput, "tfjson", "", "the JSON output of KubeOne's Terraform")
	return command
}

func (a *app) completeImport(options *importer.Options, vars []string) error {
	options.Vars, options.LookupEnv = map[string]string{}, a.env.LookupEnv
	for i, pair := range vars {
		name, value, ok := strings.Cut(pair, "=")
		if !ok || name == "" {
			return finding.Usage.Errorf("--var number %d is not of the form NAME=VALUE", i+1) // It may be a secret.
		}
		options.Vars[strings.TrimPrefix(name, "var.")] = value
	}
	for i, name := range options.VarFiles {
		options.VarFiles[i] = a.path(name)
	}
	if options.TerraformOutput != "" {
		options.TerraformOutput = a.path(options.TerraformOutput)
	}
	return nil
}
