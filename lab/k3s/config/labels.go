package config

import (
	"errors"
	"regexp"
	"slices"
	"strings"

	"github.com/hkctl/hkctl/lab/k3s/signature"
)

var labelWord = regexp.MustCompile(`^([A-Za-z0-9][-A-Za-z0-9_.]{0,61})?[A-Za-z0-9]$`)

var kubeletLabels = []string{
	"kubernetes.io/hostname", "kubernetes.io/arch", "kubernetes.io/os",
	"topology.kubernetes.io/region", "topology.kubernetes.io/zone",
	"beta.kubernetes.io/arch", "beta.kubernetes.io/os", "beta.kubernetes.io/instance-type",
	"failure-domain.beta.kubernetes.io/region", "failure-domain.beta.kubernetes.io/zone",
}

// Labels returns the node-label entries by key.
func (c *Config) Labels() map[string]string {
	labels := map[string]string{}
	for _, entry := range c.Split("node-label") {
		key, value, _ := strings.Cut(entry, "=")
		labels[key] = value
	}
	return labels
}

// CheckLabels refuses the node-label entries that a kubelet refuses, in its
// words. It is for machines that run no real kubelet.
func (c *Config) CheckLabels() error {
	for _, entry := range c.Split("node-label") {
		key, value, _ := strings.Cut(entry, "=")
		domain, name, prefixed := strings.Cut(key, "/")
		if !prefixed {
			domain, name = "", key
		}
		under := func(parent string) bool { return domain == parent || strings.HasSuffix(domain, "."+parent) }
		allowed := under("node.kubernetes.io") || under("kubelet.kubernetes.io") || slices.Contains(kubeletLabels, key)
		switch {
		case (under("kubernetes.io") || under("k8s.io")) && !allowed:
			return errors.New(signature.ReservedLabel(key))
		case !labelWord.MatchString(name):
			return errors.New(signature.InvalidLabel(key))
		case value != "" && !labelWord.MatchString(value):
			return errors.New(signature.InvalidLabel(value))
		}
	}
	return nil
}
