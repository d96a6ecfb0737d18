package rules

import (
	"regexp"
	"strings"

	"golang.org/x/text/unicode/norm"
	"k8s.io/apimachinery/pkg/util/validation"

	"github.com/hkctl/hkctl/controller/internal/model/finding"
	"github.com/hkctl/hkctl/controller/internal/model/spec"
)

// highestNumber stands for the longest number in a server's name. Replacements use numbers up, so it is not the count.
const highestNumber = 9999

var (
	notInName = regexp.MustCompile(`[^a-z0-9]+`)
	accent    = regexp.MustCompile(`\p{Mn}`)
)

// MendName makes the nearest valid name: lower-case letters and digits, joined by dashes.
func MendName(name string) string {
	bare := accent.ReplaceAllString(norm.NFKD.String(name), "")
	return strings.Trim(notInName.ReplaceAllString(strings.ToLower(bare), "-"), "-")
}

// name checks one part of a host name.
func (c *checker) name(path, what, name string) bool {
	if len(validation.IsDNS1123Label(name)) == 0 {
		return true
	}
	if mended := MendName(name); len(name) > validation.DNS1123LabelMaxLength {
		c.report(finding.FileName, path, "%s %s is too long: %d characters", what, quote(name), len(name)).fix("Shorten it.")
	} else {
		p := c.report(finding.FileName, path, "%s %s must be lower-case letters, digits and dashes, with no dash at either end", what, quote(name))
		if mended != "" {
			p.fix("Use ", quote(mended), ".")
		}
	}
	return false
}

func (c *checker) names() {
	clusterOK := c.name("name", "the cluster name", c.Name)
	seen := map[string]string{}
	for path, p := range c.PoolsByPath() {
		at := path + ".name"
		if !c.name(at, "the pool name", p.Name) {
			continue
		}
		if first, twice := seen[p.Name]; twice {
			c.report(finding.FileName, at, "duplicate pool name %s; %s has it too", quote(p.Name), first).fix("Give each pool a name of its own.")
		}
		seen[p.Name] = path
		if (p.Name == spec.NATPool || p.Name == spec.TemporaryNATPool) && c.Network.NAT != nil {
			c.report(finding.FileName, at, "the pool name %q is taken by the NAT server", p.Name).fix("Rename the pool.")
		}
		if clusterOK {
			c.generatedNames(path, p)
		}
	}
}

func (c *checker) generatedNames(path string, p *spec.Pool) {
	longest, limit, what := spec.ServerName(c.Name, p.Name, highestNumber), spec.MaxServerName, "server names"
	if p.Autoscaled() {
		longest = spec.NodeGroupName(c.Name, p.Name, strings.Repeat("0", spec.ShortIDLength), len(p.Placements())-1)
		limit, what = spec.MaxNodeGroupName, "autoscaler group names"
	}
	if over := len(longest) - limit; over > 0 {
		c.report(finding.FileName, path+".name", "pool %s gives %s such as %s, which are too long: %d characters, over the limit of %d", quote(p.Name), what, longest, len(longest), limit).
			fix("Shorten the cluster's or the pool's name by ", plural(over, "character"), ".")
		return
	}
	for i, v := range p.Volumes {
		at := index(path+".volumes", i) + ".name"
		if over := len(longest+"-"+v.Name) - spec.MaxServerName; c.name(at, "the volume name", v.Name) && over > 0 {
			c.report(finding.FileName, at, "volume names such as %s-%s are too long", longest, v.Name).fix("Shorten the name by ", plural(over, "character"), ".")
		}
	}
}

// hostname checks a DNS name, if one is given.
func (c *checker) hostname(path, name string) {
	if name != "" && len(validation.IsDNS1123Subdomain(strings.ToLower(name))) > 0 {
		c.report(finding.FileValue, path, "%s: %s is not a DNS name", path, quote(name)).fix("Give a name such as k8s.example.com, with no scheme, port or path.")
	}
}
