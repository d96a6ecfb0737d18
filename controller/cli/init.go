package cli

import (
	"bytes"
	"regexp"
	"strconv"

	"github.com/spf13/cobra"

	"github.com/hkctl/hkctl/controller/internal/model/config"
	"github.com/hkctl/hkctl/controller/internal/operator/display"
)

func (a *app) initCommand() *cobra.Command {
	return &cobra.Command{
		Use:     "init",
		Short:   "Write a short cluster file to start from",
		Long:    "Write a short cluster file to start from. It works offline, and never overwrites a file.",
		Example: "  hkctl init\n  hkctl init --name staging -f staging.yaml",
		Args:    cobra.NoArgs,
		RunE: func(*cobra.Command, []string) error {
			content, err := a.template()
			if err != nil {
				return refuse(err)
			}
			if err := writeNew(a.path(a.file), content, 0o644); err != nil {
				return refuse(err)
			}
			return a.result(fileDocument{a.file}, func(out *display.Printer) {
				out.Linef("Wrote %s. Edit it, set HCLOUD_TOKEN, then run `hkctl plan` or `hkctl apply`.", a.file)
			})
		},
	}
}

func (a *app) template() ([]byte, error) {
	content := config.Template()
	if a.name == "" {
		return content, nil
	}
	line := regexp.MustCompile(`(?m)^name: \S+`).Find(content)
	content = bytes.Replace(content, line, []byte("name: "+strconv.Quote(a.name)), 1)
	_, findings := config.Parse("--name", content)
	for _, f := range findings {
		f.Line = 0
	}
	return content, findings.Err()
}
