package spec

import (
	"strconv"
	"strings"
)

// NodeMaskBits is the size of each node's share of the pod range.
func (c *Cluster) NodeMaskBits() int {
	for _, arg := range c.K3s.ServerConfig["kube-controller-manager-arg"].Items {
		name, value, _ := strings.Cut(strings.TrimLeft(arg, "-"), "=")
		if n, err := strconv.Atoi(value); err == nil && n >= 16 && n <= 30 && strings.TrimSuffix(name, "-ipv4") == "node-cidr-mask-size" {
			return n
		}
	}
	return 24
}
