package lab

import (
	"context"
	"fmt"
	"net"
	"net/http"
	"os"
	"os/exec"
	"path/filepath"
	"slices"
	"strings"

	"github.com/hkctl/hkctl/lab/releases"
	"github.com/hkctl/hkctl/lab/robot"
)

// Variables that a lab sets beyond hkctl's own.
const (
	// ControlVariable names the socket that hk-lab's other commands talk to.
	ControlVariable = "HKLAB_CONTROL"
	// MachinesVariable is sim or systemd.
	MachinesVariable = "HKLAB_MACHINES"
)

// Endpoint is the address of the Hetzner API.
func (l *Lab) Endpoint() string { return l.address + "/v1" }

// Variables returns, as KEY=value, what points hkctl and hk-lab at the lab.
func (l *Lab) Variables() []string {
	return append([]string{
		"HCLOUD_TOKEN=" + l.API.Token(),
		"HCLOUD_ENDPOINT=" + l.Endpoint(),
		"HKCTL_HOME=" + l.Home(),
		"HKCTL_K3S_RELEASES=" + l.address + releases.DownloadsPath,
		"HKCTL_K3S_CHANNELS=" + l.address + releases.ChannelsPath,
		"HKCTL_CHART_MIRROR=" + l.address + chartsPath,
		"HKCTL_ROBOT_ENDPOINT=" + l.address + robot.Path,
		"ROBOT_USER=" + l.Robot.User,
		"ROBOT_PASSWORD=" + l.Robot.Password,
		MachinesVariable + "=" + string(l.options.Machines),
		ControlVariable + "=" + l.controlSocket(),
	}, l.backend.Environment().Variables...)
}

// Getenv looks a key up in Variables.
func (l *Lab) Getenv(key string) string {
	for _, variable := range l.Variables() {
		if value, ok := strings.CutPrefix(variable, key+"="); ok {
			return value
		}
	}
	return ""
}

func (l *Lab) path() []string {
	return slices.Concat(l.options.Path, l.backend.Environment().Path, filepath.SplitList(os.Getenv("PATH")))
}

// Environment returns this process's environment with Variables added, and
// without what could lead a command to a real project or cluster.
func (l *Lab) Environment() []string {
	inherited := slices.DeleteFunc(os.Environ(), func(variable string) bool {
		return strings.HasPrefix(variable, "HCLOUD_") || strings.HasPrefix(variable, "KUBECONFIG=") || strings.HasPrefix(variable, "HKCTL_CREDENTIAL")
	})
	direct := l.backend.PublicRange().String()
	if others := os.Getenv("NO_PROXY") + "," + os.Getenv("no_proxy"); others != "," {
		direct += "," + strings.Trim(others, ",")
	}
	return slices.Concat(inherited, l.Variables(), []string{
		"PATH=" + strings.Join(l.path(), string(filepath.ListSeparator)),
		"HCLOUD_CONFIG=" + filepath.Join(l.dir, "hcloud.toml"),
		"NO_PROXY=" + direct, "no_proxy=" + direct,
	})
}

// Command prepares a program, found on the lab's PATH, with the lab's
// environment. Start it with Lab.StartCommand or Lab.Run.
func (l *Lab) Command(ctx context.Context, name string, args ...string) *exec.Cmd {
	program := name
	if !strings.ContainsRune(name, filepath.Separator) {
		for _, dir := range l.path() {
			if found, err := exec.LookPath(filepath.Join(dir, name)); err == nil && filepath.IsAbs(found) {
				program = found
				break
			}
		}
	}
	cmd := exec.CommandContext(ctx, program, args...)
	cmd.Args[0], cmd.Env = name, l.Environment()
	return cmd
}

// StartCommand starts a command where it can reach the lab.
func (l *Lab) StartCommand(cmd *exec.Cmd) error { return l.backend.Start(cmd) }

// Run is StartCommand followed by a wait.
func (l *Lab) Run(cmd *exec.Cmd) error {
	if err := l.StartCommand(cmd); err != nil {
		return err
	}
	return cmd.Wait()
}

// Dial connects from where commands run.
func (l *Lab) Dial(ctx context.Context, network, address string) (net.Conn, error) {
	return l.backend.Dial(ctx, network, address)
}

// Transport makes HTTP requests through Dial.
func (l *Lab) Transport() http.RoundTripper {
	return &http.Transport{DialContext: l.Dial, DisableKeepAlives: true}
}

// Installation returns the folders of the running program's build or install:
// the one that holds it and hkctl, and libexec/hkctl, which HKCTL_LIBEXEC overrides.
func Installation() (bin, libexec string, err error) {
	self, err := os.Executable()
	if err == nil {
		self, err = filepath.EvalSymlinks(self)
	}
	if err != nil {
		return "", "", fmt.Errorf("find this program's folder: %w", err)
	}
	bin = filepath.Dir(self)
	if libexec = os.Getenv("HKCTL_LIBEXEC"); libexec == "" {
		libexec = filepath.Join(bin, "..", "libexec", "hkctl")
	}
	return bin, libexec, nil
}
