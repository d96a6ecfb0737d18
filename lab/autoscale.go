package lab

import (
	"context"
	"encoding/json"
	"fmt"
	"slices"
	"strings"

	"github.com/hkctl/hkctl/lab/autoscaler"
)

// NodeGroup is an autoscaler's node group, with the environment that defines it.
type NodeGroup struct {
	autoscaler.Group
	environment autoscaler.Environment
	quotas      []autoscaler.Quota
	nodes       []string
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
		nodes, err := l.Kubectl(ctx, s.Name, "get", "nodes")
		if err != nil {
			return nil, fmt.Errorf("list the nodes on %s: %w", s.Name, err)
		}
		var quotas autoscaler.QuotaList
		// A cluster that needs none does not know the kind.
		if text, err := l.Kubectl(ctx, s.Name, "get", "capacityquotas", "-o", "json"); err == nil {
			if err := json.Unmarshal([]byte(text), &quotas); err != nil {
				return nil, fmt.Errorf("read the autoscaler's quotas on %s: %w", s.Name, err)
			}
		}
		for _, g := range groups {
			if !slices.ContainsFunc(all, func(seen NodeGroup) bool { return seen.Name == g.Name }) {
				all = append(all, NodeGroup{g, secret.Data, quotas.Items, firstColumn(nodes)})
			}
		}
	}
	if len(all) == 0 {
		return nil, fmt.Errorf("no running cluster has the Secret %s/%s; apply one with an autoscaled pool", autoscaler.SecretNamespace, autoscaler.SecretName)
	}
	return all, nil
}

func firstColumn(table string) (cells []string) {
	for line := range strings.Lines(table) {
		cell, _, _ := strings.Cut(line, " ")
		cells = append(cells, cell)
	}
	return cells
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
	provider.Quotas, provider.Nodes = groups[i].quotas, groups[i].nodes
	return provider.Resize(ctx, groups[i].Group, size)
}
