package lab

import (
	"bytes"
	"context"
	"encoding/json"
	"errors"
	"fmt"
	"io"
	"slices"
	"strings"

	"github.com/hkctl/hkctl/lab/autoscaler"
	"github.com/hkctl/hkctl/lab/k3s/release"
	"github.com/hkctl/hkctl/lab/machine"
	"github.com/hkctl/hkctl/proto/layout"
)

// ErrNoServer says that the project has no server of a name.
var ErrNoServer = errors.New("no such server")

// namesShown bounds the servers that an error offers instead.
const namesShown = 20

// Server finds a server by name or ID.
func (l *Lab) Server(name string) (machine.Server, error) {
	if s, ok := l.API.Server(name); ok {
		return s, nil
	}
	var names []string
	for _, s := range l.API.Servers() {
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

// NodeGroup is an autoscaler's node group, with the environment that defines it.
type NodeGroup struct {
	autoscaler.Group
	environment autoscaler.Environment
}

// NodeGroups reads the autoscaler's Secret of every cluster in the lab.
func (l *Lab) NodeGroups(ctx context.Context) ([]NodeGroup, error) {
	var all []NodeGroup
	for _, s := range l.API.Servers() {
		if !l.backend.Running(s.ID) {
			continue
		}
		text, err := l.Kubectl(ctx, s.Name, "get", "secret", autoscaler.SecretName, "-n", autoscaler.SecretNamespace, "-o", "json")
		if err != nil {
			continue // A worker, or a cluster with no autoscaler.
		}
		var secret struct {
			Data autoscaler.Environment `json:"data"`
		}
		if err := json.Unmarshal([]byte(text), &secret); err != nil {
			return nil, fmt.Errorf("read the autoscaler's Secret on %s: %w", s.Name, err)
		}
		groups, err := secret.Data.Groups()
		if err != nil {
			return nil, err
		}
		for _, g := range groups {
			if !slices.ContainsFunc(all, func(seen NodeGroup) bool { return seen.Name == g.Name }) {
				all = append(all, NodeGroup{g, secret.Data})
			}
		}
	}
	if len(all) == 0 {
		return nil, fmt.Errorf("no running cluster has the Secret %s/%s; apply one with an autoscaled pool", autoscaler.SecretNamespace, autoscaler.SecretName)
	}
	return all, nil
}

// Autoscale brings a node group to a size as cluster-autoscaler would, and
// returns the servers that it created or deleted. A pool's name, or any other
// dash-separated part of a group's, stands for the first group that has it.
func (l *Lab) Autoscale(ctx context.Context, name string, size int) ([]string, error) {
	groups, err := l.NodeGroups(ctx)
	if err != nil {
		return nil, err
	}
	i := slices.IndexFunc(groups, func(g NodeGroup) bool { return g.Name == name })
	if i < 0 {
		i = slices.IndexFunc(groups, func(g NodeGroup) bool { return strings.Contains("-"+g.Name+"-", "-"+name+"-") })
	}
	if i < 0 {
		return nil, fmt.Errorf("no node group is named %q; see hk-lab autoscale --list", name)
	}
	provider, err := autoscaler.Start(ctx, groups[i].environment, l.API.Transport())
	if err != nil {
		return nil, fmt.Errorf("start the autoscaler: %w", err)
	}
	return provider.Resize(ctx, groups[i].Group, size)
}

func printLines(w io.Writer, lines ...string) {
	for _, line := range lines {
		if line != "" {
			fmt.Fprintln(w, line)
		}
	}
}
