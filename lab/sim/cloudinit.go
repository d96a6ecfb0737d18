package sim

import (
	"context"
	"encoding/base64"
	"fmt"
	"io"
	"io/fs"
	"strconv"
	"strings"

	"go.yaml.in/yaml/v4"

	"github.com/hkctl/hkctl/agent/host"
)

const cloudInitUnit = "cloud-final.service"

// cloudConfig is the part of cloud-config that sim machines carry out.
type cloudConfig struct {
	Files []struct {
		Path        string `yaml:"path"`
		Permissions string `yaml:"permissions"`
		Encoding    string `yaml:"encoding"`
		Content     string `yaml:"content"`
	} `yaml:"write_files"`
	Commands []commandLine `yaml:"runcmd"`
}

// commandLine is a list of arguments, or a line of plain words.
type commandLine []string

// UnmarshalYAML implements yaml.Unmarshaler.
func (c *commandLine) UnmarshalYAML(node *yaml.Node) error {
	if node.Kind == yaml.ScalarNode {
		*c = strings.Fields(node.Value)
		return nil
	}
	return node.Decode((*[]string)(c))
}

// parseCloudConfig, like cloud-init, takes nothing from a document with one mistake.
func parseCloudConfig(userData string) (config cloudConfig, err error) {
	if !strings.HasPrefix(userData, "#cloud-config") {
		return config, nil
	}
	if err := yaml.Unmarshal([]byte(userData), &config); err != nil {
		return cloudConfig{}, err
	}
	return config, nil
}

func (g *guest) writeFiles(config cloudConfig) {
	for _, file := range config.Files {
		content := []byte(file.Content)
		if file.Encoding == "b64" || file.Encoding == "base64" {
			content, _ = base64.StdEncoding.DecodeString(file.Content) // Python's decoder is lenient too.
		}
		mode, err := strconv.ParseUint(file.Permissions, 8, 12)
		if err != nil {
			mode = 0o644
		}
		g.host.WriteFile(file.Path, content, fs.FileMode(mode))
	}
}

// runCommands carries on after a failure, as cloud-init's script does.
func (g *guest) runCommands(ctx context.Context, config cloudConfig) {
	for _, argv := range config.Commands {
		g.runLogged(ctx, cloudInitUnit, argv)
	}
}

func (g *guest) runLogged(ctx context.Context, unit string, argv []string) {
	if len(argv) == 0 {
		return
	}
	var output strings.Builder
	if _, err := g.host.Host().Commands.Run(ctx, host.Command{Argv: argv, Stdout: io.Discard, Stderr: &output}); err != nil {
		fmt.Fprintln(&output, argv[0]+": not found")
	}
	for line := range strings.Lines(output.String()) {
		g.host.Log(unit, "cloud-init", strings.TrimSpace(line))
	}
}
