package cli

import (
	"runtime"

	"github.com/spf13/cobra"

	"github.com/hkctl/hkctl/controller/internal/operator/display"
	"github.com/hkctl/hkctl/proto/version"
)

func (a *app) versionCommand() *cobra.Command {
	return &cobra.Command{
		Use:     "version",
		Short:   "Print hkctl's version",
		Example: "  hkctl version -o json",
		Args:    cobra.NoArgs,
		RunE: func(*cobra.Command, []string) error {
			document := struct {
				Version  string `json:"version"`
				Platform string `json:"platform"`
			}{version.Current(), runtime.GOOS + "/" + runtime.GOARCH}
			return a.result(document, func(out *display.Printer) { out.Linef("hkctl %s %s", document.Version, document.Platform) })
		},
	}
}
