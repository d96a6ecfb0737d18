package lab

import (
	"bytes"
	"context"
	"errors"
	"fmt"
	"strings"

	"github.com/hkctl/hkctl/lab/k3s/release"
	"github.com/hkctl/hkctl/lab/machine"
	"github.com/hkctl/hkctl/proto/layout"
)

// ErrNoServer says that the project has no server of a name.
var ErrNoServer = errors.New("no such server")

// namesShown bounds the servers that an error offers instead.
const namesShown = 20

// Server finds a server by name or ID, or one of CreateMachine's by name.
func (l *Lab) Server(name string) (machine.Server, error) {
	if s, ok := l.find(name); ok {
		return s, nil
	}
	var names []string
	for _, s := range append(l.Machines(), l.API.Servers()...) {
		if names = append(names, s.Name); len(names) == namesShown {
			break
		}
	}
	if len(names) == 0 {
		return machine.Server{}, fmt.Errorf("%w: %q; the project has none", ErrNoServer, name)
	}
	return machine.Server{}, fmt.Errorf("%w: %q; try %s", ErrNoServer, name, strings.Join(names, ", "))
}

// Exec runs a command on a server's machine, bypassing the agent, and returns its exit status.
func (l *Lab) Exec(ctx context.Context, server string, command machine.Command) (int, error) {
	s, err := l.Server(server)
	if err != nil {
		return 0, err
	}
	if len(command.Args) == 0 {
		return 0, errors.New("no command to run")
	}
	if command.Args[0] == "systemctl" {
		l.Watch.Harm(s.ID)
	}
	return l.backend.Exec(ctx, s.ID, command)
}

// Output is Exec for a command that must succeed. It returns the standard output.
func (l *Lab) Output(ctx context.Context, server string, args ...string) (string, error) {
	var stdout, stderr bytes.Buffer
	status, err := l.Exec(ctx, server, machine.Command{Args: args, Stdout: &stdout, Stderr: &stderr})
	if err == nil && status != 0 {
		err = fmt.Errorf("%s on %s exited with status %d: %s", args[0], server, status, bytes.TrimSpace(stderr.Bytes()))
	}
	return stdout.String(), err
}

// Kubectl runs kubectl as the administrator on a control plane.
func (l *Lab) Kubectl(ctx context.Context, server string, args ...string) (string, error) {
	version, err := release.Kubernetes(release.Latest)
	if err != nil {
		return "", err
	}
	kubectl := []string{"/opt/lab/kubernetes/" + version + "/kubectl", "--kubeconfig=" + layout.K3sKubeconfig, "--request-timeout=10s"}
	return l.Output(ctx, server, append(kubectl, args...)...)
}
