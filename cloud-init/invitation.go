package cloudinit

import (
	_ "embed"
	"encoding/base64"
	"encoding/pem"
	"errors"
	"fmt"
	"path"
	"regexp"
	"strings"

	"github.com/hkctl/hkctl/proto/identity"
	"github.com/hkctl/hkctl/proto/layout"
)

// Invitation is all that a machine which hkctl did not make needs in order to join.
type Invitation struct {
	// Controllers are IP addresses with ports, in the order to try them.
	Controllers []string
	// CA is the cluster's CA certificate in PEM.
	CA    string
	Token string
	// Agents has the agent's SHA-256 by architecture: amd64 or arm64.
	Agents map[string]string
}

// The script needs only curl, since Robot's images have neither cloud-init nor, for certain, Python.
//
//go:embed join.sh
var joinScript string

// A command is one line with nothing in it that a shell or YAML would read another way. echo is
// part of every shell, so the token is in no process's arguments.
const (
	commandStart = "echo "
	commandEnd   = " | base64 -d | sh"
	// maxCommand is the longest line that a terminal takes.
	maxCommand = 4095
)

var (
	commandPattern  = regexp.MustCompile(regexp.QuoteMeta(commandStart) + `([A-Za-z0-9+/=]+)` + regexp.QuoteMeta(commandEnd))
	variablePattern = regexp.MustCompile(`(?m)^(\w+)='([^']*)'$`)
	commentPattern  = regexp.MustCompile(`(?m)^\t*(#.*\n)?\t*`)
)

// Command returns the shell command that joins a machine. It names only as many controllers as fit in a terminal's line.
func (i Invitation) Command() (string, error) {
	if err := i.check(); err != nil {
		return "", fmt.Errorf("invitation: %w", err)
	}
	for ; len(i.Controllers) > 0; i.Controllers = i.Controllers[:len(i.Controllers)-1] {
		script := i.script(path.Dir(layout.AgentBinary))
		if command := commandStart + base64.StdEncoding.EncodeToString([]byte(script)) + commandEnd; len(command) <= maxCommand {
			return command, nil
		}
	}
	return "", fmt.Errorf("invitation: its command would be longer than %d characters", maxCommand)
}

func (i Invitation) check() error {
	errs := []error{UserData{Join: layout.Join{Controllers: i.Controllers, CA: i.CA, Token: i.Token}}.check()}
	if len(i.Agents) == 0 {
		errs = append(errs, errors.New("the cluster has no agent to hand out; run hkctl apply first"))
	}
	for arch, sum := range i.Agents {
		if !sha256Pattern.MatchString(sum) {
			errs = append(errs, fmt.Errorf("the agent for %s has no SHA-256", arch))
		}
	}
	return errors.Join(errs...)
}

// script downloads into a folder. No checked value holds a quote.
func (i Invitation) script(folder string) string {
	block, _ := pem.Decode([]byte(i.CA))
	var text strings.Builder
	for _, variable := range [][2]string{
		{"controllers", strings.Join(i.Controllers, " ")},
		{"ca", string(pem.EncodeToMemory(&pem.Block{Type: "CERTIFICATE", Bytes: block.Bytes}))},
		{"token", i.Token},
		{"amd64", i.Agents["amd64"]},
		{"arm64", i.Agents["arm64"]},
		{"url", "https://" + identity.ControllerName + ProgramsPath + layout.AgentProgram + "/"},
		{"folder", folder},
	} {
		fmt.Fprintf(&text, "%s='%s'\n", variable[0], variable[1])
	}
	// An IPv6 address in brackets is a pattern too.
	return text.String() + "set -f\n" + commentPattern.ReplaceAllString(joinScript, "")
}

// FindInvitation reads the first of Command's results in a text, and reports whether there is one.
func FindInvitation(text string) (Invitation, bool) {
	command := commandPattern.FindStringSubmatch(text)
	if command == nil {
		return Invitation{}, false
	}
	script, err := base64.StdEncoding.DecodeString(command[1])
	i := Invitation{Agents: map[string]string{}}
	for _, variable := range variablePattern.FindAllStringSubmatch(string(script), -1) {
		switch name, value := variable[1], variable[2]; {
		case name == "controllers":
			i.Controllers = strings.Fields(value)
		case name == "ca":
			i.CA = value
		case name == "token":
			i.Token = value
		case (name == "amd64" || name == "arm64") && value != "":
			i.Agents[name] = value
		}
	}
	return i, err == nil && i.check() == nil
}
