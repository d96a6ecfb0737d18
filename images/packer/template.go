package packer

import (
	"embed"
	"os"
)

//go:embed snapshot.pkr.hcl download.sh hold-updates.sh packages.sh transaction.sh configure.sh seal.sh
var template embed.FS

// WriteTemplate fills the empty folder dir with the Packer template and its scripts.
func WriteTemplate(dir string) error { return os.CopyFS(dir, template) }
