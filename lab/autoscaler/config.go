// Package autoscaler creates and deletes servers as cluster-autoscaler's
// Hetzner provider does, from nothing but that provider's environment.
package autoscaler

import (
	"cmp"
	"encoding/base64"
	"encoding/json"
	"errors"
	"fmt"
	"strconv"
	"strings"
)

// Where hkctl keeps the provider's environment.
const (
	SecretNamespace = "kube-system"
	SecretName      = "hkctl-autoscaler"
)

// groupsKey holds the provider's --nodes flags, one a line.
const groupsKey = "HKCTL_NODE_GROUPS"

// Environment is the Secret's data: one key a variable.
type Environment map[string][]byte

func (e Environment) get(key string) string { return string(e[key]) }

func (e Environment) toggle(key string) (bool, error) {
	on, err := strconv.ParseBool(cmp.Or(e.get(key), "true"))
	if err != nil {
		return false, fmt.Errorf("read %s: %w", key, err)
	}
	return on, nil
}

// Group is a node group.
type Group struct {
	Name, Type, Location string
	Min, Max             int
}

// clusterConfig has the keys that the provider's 1.35 releases read, but for a
// group's own subnet. As there, any other key is ignored.
type clusterConfig struct {
	Images images                `json:"imagesForArch"`
	Subnet string                `json:"defaultSubnetIPRange"`
	Nodes  map[string]nodeConfig `json:"nodeConfigs"`
}

type images struct {
	AMD64 string `json:"amd64"`
	ARM64 string `json:"arm64"`
}

// Template is what the autoscaler expects of a group's new node. It only feeds the simulation of scheduling.
type Template struct {
	Labels map[string]string `json:"labels"`
	Taints []struct {
		Key    string `json:"key"`
		Value  string `json:"value"`
		Effect string `json:"effect"`
	} `json:"taints"`
}

// Template returns a group's.
func (p *Provider) Template(g Group) Template { return p.config.Nodes[g.Name].Template }

type nodeConfig struct {
	Template
	CloudInit      string  `json:"cloudInit"`
	PlacementGroup string  `json:"placementGroup"`
	Images         *images `json:"imagesForArch"`
}

func (e Environment) config() (config clusterConfig, err error) {
	data, err := base64.StdEncoding.DecodeString(e.get("HCLOUD_CLUSTER_CONFIG"))
	if err == nil {
		err = json.Unmarshal(data, &config)
	}
	if err == nil && len(config.Nodes) == 0 {
		err = errors.New("it has no nodeConfigs")
	}
	if err != nil {
		return config, fmt.Errorf("read HCLOUD_CLUSTER_CONFIG: %w", err)
	}
	return config, nil
}

// Groups returns the node groups.
func (e Environment) Groups() ([]Group, error) {
	var groups []Group
	for _, flag := range strings.Fields(e.get(groupsKey)) {
		parts := strings.SplitN(flag, ":", 5)
		if len(parts) != 5 {
			return nil, fmt.Errorf("node group %q is not min:max:type:location:name", flag)
		}
		least, minErr := strconv.Atoi(parts[0])
		most, maxErr := strconv.Atoi(parts[1])
		if err := errors.Join(minErr, maxErr); err != nil {
			return nil, fmt.Errorf("read the size of node group %q: %w", flag, err)
		}
		groups = append(groups, Group{parts[4], strings.ToLower(parts[2]), strings.ToLower(parts[3]), least, most})
	}
	return groups, nil
}
