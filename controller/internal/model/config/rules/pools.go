package rules

import (
	"cmp"
	"fmt"
	"net/netip"
	"regexp"
	"slices"
	"strings"

	"github.com/hkctl/hkctl/controller/internal/model/finding"
	"github.com/hkctl/hkctl/controller/internal/model/spec"
	"github.com/hkctl/hkctl/proto/layout"
)

// Limits of Hetzner, and of Kubernetes.
const (
	// MaxPrivateServers is the most servers that one Hetzner network holds.
	MaxPrivateServers = 100
	maxNodes          = 5000
	maxVolumes        = 16
	minVolume         = 10 * spec.GiB
	maxVolume         = 10 * spec.TiB
)

var (
	hetznerName = regexp.MustCompile(`^[a-z][a-z0-9-]{1,30}$`)
	imageName   = regexp.MustCompile(`^[A-Za-z0-9][A-Za-z0-9._-]*$`)
)

func plural(n int, noun string) string {
	if n == 1 {
		return "1 " + noun
	}
	return fmt.Sprintf("%d %ss", n, noun)
}

// hetzner checks only the form of a type or location. Which ones exist is for the API to say.
func (c *checker) hetzner(path, value, example string) {
	if !hetznerName.MatchString(value) {
		c.report(finding.FileValue, path, "%s: %s is not one of Hetzner's names", path, quote(value)).fix("Give one such as ", example, ".")
	}
}

func (c *checker) pools() {
	floatingIPs := map[netip.Addr]string{}
	for path, p := range c.PoolsByPath() {
		if p.External {
			c.externalPool(path, p)
			c.metadata(path, p)
			continue
		}
		c.placements(path, p)
		c.size(path, p)
		c.volumes(path, p)
		c.addresses(path, p)
		c.floatingIPs(path, p, floatingIPs)
		c.metadata(path, p)
		if p.Image != "" && !imageName.MatchString(p.Image) {
			c.report(finding.FileValue, path+".image", "%s is not an image's ID or name", quote(p.Image))
		}
	}
	switch n := c.ControlPlaneCount(); {
	case len(c.ControlPlanes) == 0:
		c.report(finding.FileCount, "control_planes", "the cluster has no control plane").fix("Add a pool with `count: 1` or `count: 3`.")
	case n == 0 && !slices.ContainsFunc(c.ControlPlanes, spec.Pool.Autoscaled):
		c.report(finding.FileCount, "control_planes[0].count", "the cluster has no control plane").fix("Give a control-plane pool `count: 1` or `count: 3`.")
	case n > 0 && n%2 == 0:
		c.report(finding.FileEvenControlPlanes, "control_planes[0].count", "an even number of control planes, %d, survives no more failures than %d", n, n-1)
	}
	c.autoscaledAddresses()
	c.networkCapacity()
}

func (c *checker) placements(path string, p *spec.Pool) {
	c.hetzner(path+".type", p.Type, "cx23")
	switch {
	case p.Location != "" && len(p.Locations) > 0:
		c.report(finding.FileConflict, path+".locations", "pool %s has both location and locations", quote(p.Name)).fix("Keep one of them.")
	case p.Location != "":
		c.hetzner(path+".location", p.Location, "fsn1")
	case len(p.Locations) == 0:
		c.report(finding.FileKeyMissing, path+".location", "pool %s has no location", quote(p.Name)).
			fix("Add `location: fsn1`, or `locations: [fsn1, nbg1, hel1]`.").uses(path + ".locations")
	}
	for i, location := range p.Locations {
		c.hetzner(index(path+".locations", i), location, "fsn1")
	}
	for i, f := range p.Fallback {
		at := index(path+".fallback", i)
		if f == (spec.Placement{}) {
			c.report(finding.FileValue, at, "%s names no type and no location", at).fix("Give it `type`, `location` or both.").uses(at+".type", at+".location")
		}
		if f.Type != "" {
			c.hetzner(at+".type", f.Type, "cx23")
		}
		if f.Location != "" {
			c.hetzner(at+".location", f.Location, "fsn1")
		}
	}
}

func (c *checker) size(path string, p *spec.Pool) {
	if p.Count < 0 || p.Count > maxNodes {
		c.report(finding.FileCount, path+".count", "count is %d, and must be from 0 to %d", p.Count, maxNodes)
	}
	if !p.Autoscaled() {
		return
	}
	at, bounds := path+".autoscale", p.Autoscale
	switch {
	case strings.HasPrefix(path, "control_planes"):
		c.report(finding.FileCount, at, "control planes cannot autoscale").fix("Use `count: 1` or `count: 3`.")
	case p.Count > 0:
		c.report(finding.FileConflict, path+".count", "pool %s has both count and autoscale", quote(p.Name)).fix("Remove `count`; `autoscale.min` keeps servers running.")
	}
	if bounds.Min < 0 || bounds.Min > bounds.Max || bounds.Max > maxNodes {
		c.report(finding.FileCount, at, "autoscale has min %d and max %d", bounds.Min, bounds.Max).
			fix(fmt.Sprintf("Keep min from 0 to max, and max at most %d.", maxNodes)).uses(at + ".max")
	}
	static := map[string]bool{"volumes": len(p.Volumes) > 0, "floating_ip": p.FloatingIP, "floating_ips": len(p.FloatingIPs) > 0, "backups": p.Backups, "delete_protection": p.DeleteProtection}
	for _, key := range sortedKeys(static) {
		if static[key] {
			c.report(finding.FileConflict, path+"."+key, "cluster-autoscaler cannot give its servers %s", key).fix("Remove `", key, "`, or use `count`.")
		}
	}
}

func (c *checker) volumes(path string, p *spec.Pool) {
	if len(p.Volumes) > maxVolumes {
		c.report(finding.FileLimit, path+".volumes", "%d volumes are over Hetzner's limit of %d for a server", len(p.Volumes), maxVolumes)
		return
	}
	for i, v := range p.Volumes {
		at := index(path+".volumes", i)
		if v.Size < minVolume || v.Size > maxVolume || v.Size%spec.GiB != 0 {
			c.report(finding.FileLimit, at+".size", "Hetzner has no volume of %s", v.Size).fix("Give whole gigabytes, from 10G to 10240G.")
		}
		if c.nodePath(at+".mount", v.Mount) && slices.Contains(strings.Fields("/ /bin /boot /dev /etc /lib /proc /run /sys /usr /usr/local /var /var/lib"), v.Mount) {
			c.report(finding.FileValue, at+".mount", "a volume at %s would hide the system's own files", v.Mount).fix("Use a folder of its own, such as /var/data.")
		} else if used := filledBeforeMounts(v.Mount); used != "" {
			c.report(finding.FileConflict, at+".mount", "a volume at %s would hide %s, which is in use before volumes are mounted", quote(v.Mount), used).
				fix("Use a folder of its own, such as /var/data.")
		} else if !c.OSOf(*p).Stock() && onReadOnlyRoot(v.Mount) && v.Mount != "/mnt" { // That one exists already.
			c.report(finding.FileConflict, at+".mount", "%s cannot be made on the read-only root of MicroOS and Leap Micro", quote(v.Mount)).
				fix("Use a folder in /var, such as /var/data.").uses("os")
		}
		if slices.ContainsFunc(p.Volumes[:i], func(o spec.Volume) bool { return o.Name == v.Name || o.Mount == v.Mount }) {
			c.report(finding.FileConflict, at, "volume %s shares its name or mount with an earlier one", quote(v.Name)).fix("Give each its own.")
		}
	}
}

// filledBeforeMounts returns a folder that a mount would hide, and that holds files even on a new server.
func filledBeforeMounts(mount string) string {
	for _, dir := range []string{
		"/var/lib/hkctl", "/etc/hkctl", "/etc/rancher", layout.UnitDir, "/usr/local/bin", "/var/lib/cloud", "/var/lib/systemd", "/var/log/journal",
	} {
		if strings.HasPrefix(mount, "/") && layout.Overlap(mount, dir) {
			return dir
		}
	}
	return ""
}

func (c *checker) addresses(path string, p *spec.Pool) {
	at := path + ".public_ipv4"
	switch {
	case p.PublicIPv4.On():
	case !c.Network.Private.On():
		c.report(finding.FileConflict, at, "pool %s has no public IPv4 address, and the cluster has no private network", quote(p.Name)).fix("Remove `public_ipv4` or `network.private`.")
	case p.HasFloatingIP():
		c.report(finding.FileConflict, at, "a floating IP needs a server with a public IPv4 address").fix("Remove `public_ipv4` or `floating_ip`.")
	case c.Network.NAT == nil && c.Network.Existing == "":
		c.report(finding.FileConflict, at, "pool %s has no public IPv4 address, so it could not download k3s or images", quote(p.Name)).
			fix("Add `nat: {type: cx23}` under `network`.").uses("network.nat")
	}
}

// autoscaledAddresses holds all autoscaled pools to the autoscaler's one switch for each address family.
func (c *checker) autoscaledAddresses() {
	var first *spec.Pool
	for path, p := range c.PoolsByPath() {
		if !p.Autoscaled() {
			continue
		}
		if first = cmp.Or(first, p); first.PublicIPv4 != p.PublicIPv4 || first.PublicIPv6 != p.PublicIPv6 {
			c.report(finding.FileConflict, path+".public_ipv4", "autoscaled pools %s and %s differ in their public addresses", quote(first.Name), quote(p.Name)).
				fix("Give all autoscaled pools the same `public_ipv4` and `public_ipv6`.")
		}
	}
}
