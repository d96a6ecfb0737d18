package cloudinit

import (
	"encoding/json"
	"fmt"

	"go.yaml.in/yaml/v4"

	"github.com/hkctl/hkctl/proto/layout"
)

const header = "#cloud-config\n"

// document is the part of cloud-config that hkctl uses.
type document struct {
	SSHPasswords bool       `yaml:"ssh_pwauth"`
	Growpart     *growpart  `yaml:"growpart,omitempty"`
	Files        []file     `yaml:"write_files"`
	Commands     [][]string `yaml:"runcmd"`
}

type growpart struct {
	Devices []string `yaml:"devices"`
}

type file struct {
	Path        string `yaml:"path"`
	Permissions string `yaml:"permissions"`
	Content     string `yaml:"content"`
}

// sshUnits are sshd's names on every supported system.
var sshUnits = []string{"sshd.service", "sshd.socket", "ssh.service", "ssh.socket"}

// Render returns the user data as cloud-config. It sets the boot files' format itself.
func (u UserData) Render() (string, error) {
	if err := u.check(); err != nil {
		return "", fmt.Errorf("user data: %w", err)
	}
	doc := document{Files: u.files(), Commands: u.commands()}
	if !u.Stock {
		// The last partition of MicroOS is /var, and cloud-init grows only / unless told.
		doc.Growpart = &growpart{Devices: []string{"/var"}}
	}
	body, err := yaml.Dump(doc, yaml.WithLineWidth(-1), yaml.WithQuotePreference(yaml.QuoteLegacy))
	if err != nil {
		return "", fmt.Errorf("user data: %w", err)
	}
	text := header + string(body)
	if len(text) > MaxSize {
		return "", fmt.Errorf("user data: it has %d bytes, and Hetzner accepts %d", len(text), MaxSize)
	}
	return text, nil
}

func (u UserData) files() []file {
	join := u.Join
	join.Version = layout.BootFormat
	files := []file{bootFile(layout.JoinPath, join)}
	if u.Claim != nil {
		claim := *u.Claim
		claim.Version = layout.BootFormat
		files = append(files, bootFile(layout.ClaimPath, claim))
	}
	if u.runsInstaller() {
		files = append(files, u.installerFiles()...)
	}
	return files
}

func bootFile[F layout.Join | layout.Claim | install](path string, content F) file {
	data, _ := json.MarshalIndent(content, "", "  ") // Strings and numbers always encode.
	return file{Path: path, Permissions: "0600", Content: string(data) + "\n"}
}

// commands run once, in order. One that fails does not stop the rest.
func (u UserData) commands() [][]string {
	// Ubuntu has an alias where the mask of sshd.service goes, hence --force.
	commands := [][]string{append([]string{"systemctl", "mask", "--force", "--no-reload"}, sshUnits...)}
	if u.Join.Gateway != "" {
		// Private DHCP gives no default route. The agent adds this one at later boots.
		commands = append(commands, []string{"ip", "route", "replace", "default", "via", u.Join.Gateway})
	}
	start := u.Units()
	if u.runsInstaller() {
		start = []string{installUnit}
	}
	if !u.Stock {
		commands = append(commands, []string{"btrfs", "filesystem", "resize", "max", "/var"})
	}
	return append(commands,
		append([]string{"systemctl", "enable", "--now", "--no-block"}, start...),
		append([]string{"systemctl", "stop", "--no-block"}, sshUnits...))
}
