package config

import (
	"errors"
	"fmt"
	"net/netip"
	"slices"
	"strconv"
	"strings"

	"github.com/hkctl/hkctl/lab/k3s/signature"
)

// Config is the flags of one start of k3s, looked up by their long names.
type Config struct {
	Role Role
	// Warnings are lines that k3s logs before it carries on.
	Warnings []string

	values map[string][]string
}

// IsSet reports whether the flag was given.
func (c *Config) IsSet(flag string) bool { return len(c.values[flag]) > 0 }

// String returns the flag's last value, or its default.
func (c *Config) String(flag string) string {
	if values := c.values[flag]; len(values) > 0 {
		return values[len(values)-1]
	}
	return defaults[flag]
}

// Bool returns the value of a switch.
func (c *Config) Bool(flag string) bool {
	on, _ := strconv.ParseBool(c.String(flag)) // Load checked it; unset is false.
	return on
}

// Int returns the value of a number.
func (c *Config) Int(flag string) int {
	n, _ := strconv.Atoi(c.String(flag)) // Load checked it; unset is 0.
	return n
}

// List returns every value of a repeatable flag, or its default.
func (c *Config) List(flag string) []string {
	if value, ok := defaults[flag]; ok && !c.IsSet(flag) {
		return []string{value}
	}
	return slices.Clone(c.values[flag])
}

// Split is List for the flags whose values k3s also splits at commas.
func (c *Config) Split(flag string) []string {
	return strings.FieldsFunc(strings.Join(c.List(flag), ","), func(r rune) bool { return r == ',' || r == ' ' })
}

// Disables reports whether a packaged component is listed under disable.
func (c *Config) Disables(component string) bool {
	return slices.Contains(c.Split("disable"), component)
}

// Check makes the refusals that need nothing but the flags.
func (c *Config) Check() error {
	for _, flag := range []string{"node-ip", "node-external-ip", "cluster-dns", "advertise-address"} {
		for _, value := range c.Split(flag) {
			if _, err := netip.ParseAddr(value); err != nil {
				return fmt.Errorf("invalid %s: invalid ip format '%s'", flag, value)
			}
		}
	}
	if url := c.String("server"); url != "" && !strings.HasPrefix(url, "https://") {
		return fmt.Errorf("only https:// URLs are supported, invalid scheme: %s", url)
	}
	if err := c.checkComponentArgs(); err != nil {
		return err
	}
	if c.Role == Agent {
		if c.String("server") == "" {
			return errors.New("--server is required")
		}
		return nil
	}
	for _, flag := range []string{"cluster-cidr", "service-cidr"} {
		if len(c.Split(flag)) == 0 {
			return fmt.Errorf("invalid %s: no address range given", flag)
		}
		for _, value := range c.Split(flag) {
			if _, err := netip.ParsePrefix(value); err != nil {
				return fmt.Errorf("invalid %s %s: invalid CIDR address: %s", flag, value, value)
			}
		}
	}
	switch backend := c.String("flannel-backend"); {
	case !slices.Contains([]string{"none", "vxlan", "host-gw", "wireguard-native"}, backend):
		return fmt.Errorf("cannot configure unknown flannel backend '%s'", backend)
	case c.IsSet("cluster-reset-restore-path") && !c.Bool("cluster-reset"):
		return errors.New("invalid flag use; --cluster-reset required with --cluster-reset-restore-path")
	case c.Bool("cluster-reset") && c.String("server") != "":
		return errors.New(signature.ResetWithServer)
	}
	return nil
}

// Critical holds, by flag, the values that must be equal on all servers.
type Critical map[string]string

// Critical returns the values that a server must share with those it joins.
// k3s's manual also lists agent-token, but its code does not compare that.
func (c *Config) Critical() Critical {
	out := Critical{
		"cluster-dns": c.ClusterDNS(),
		"disable":     "servicelb=" + strconv.FormatBool(c.Disables("servicelb")),
	}
	for _, flag := range []string{"cluster-cidr", "service-cidr"} {
		out[flag] = strings.Join(c.Split(flag), ",")
	}
	for _, flag := range []string{"cluster-domain", "egress-selector-mode", "flannel-backend", "secrets-encryption-provider"} {
		out[flag] = c.String(flag)
	}
	for _, flag := range []string{
		"disable-cloud-controller", "disable-helm-controller", "disable-network-policy", "embedded-registry",
		"flannel-external-ip", "flannel-ipv6-masq", "secrets-encryption",
	} {
		out[flag] = strconv.FormatBool(c.Bool(flag))
	}
	return out
}

// Mismatches returns the flags, sorted, whose values differ in the cluster.
func (c Critical) Mismatches(cluster Critical) []string {
	var flags []string
	for flag, value := range c {
		if cluster[flag] != value {
			flags = append(flags, flag)
		}
	}
	slices.Sort(flags)
	return flags
}

// ServiceAddress returns the nth address of the first Service range, or nothing if Check fails.
func (c *Config) ServiceAddress(n int) string {
	first, _, _ := strings.Cut(strings.Join(c.Split("service-cidr"), ","), ",")
	prefix, err := netip.ParsePrefix(first)
	if err != nil {
		return ""
	}
	addr := prefix.Masked().Addr()
	for range n {
		addr = addr.Next()
	}
	return addr.String()
}

// ClusterDNS returns the resolver of pods, which defaults to the tenth Service address.
func (c *Config) ClusterDNS() string {
	if given := c.Split("cluster-dns"); len(given) > 0 {
		return given[0]
	}
	return c.ServiceAddress(10)
}
