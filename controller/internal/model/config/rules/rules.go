// Package rules checks a cluster for everything that can be known offline:
// what Kubernetes, k3s and Hetzner would refuse, and settings that cannot hold together.
package rules

import (
	"maps"
	"slices"
	"strings"

	"github.com/agnivade/levenshtein"

	"github.com/hkctl/hkctl/controller/internal/model/catalogue"
	"github.com/hkctl/hkctl/controller/internal/model/config/yamldoc"
	"github.com/hkctl/hkctl/controller/internal/model/finding"
	"github.com/hkctl/hkctl/controller/internal/model/spec"
	hkctlv1 "github.com/hkctl/hkctl/proto/hkctl/v1"
)

// Problem is a finding, with what a reader of the file needs to place it.
type Problem struct {
	Finding *hkctlv1.Finding
	// At is the path whose line to show. It can be more exact than the finding's own.
	At string
	// Uses lists the other settings that the verdict rests on.
	Uses []string
}

// Check returns every problem of a cluster that has its defaults applied.
func Check(cluster *spec.Cluster) []Problem {
	c := &checker{Cluster: cluster}
	if c.limits(); len(c.problems) > 0 {
		return c.result()
	}
	c.names()
	c.pools()
	c.zones()
	c.k3s()
	c.ranges()
	c.networkFeatures()
	c.vSwitch()
	c.robot()
	c.externalNetwork()
	c.firewall()
	c.api()
	c.addons()
	c.charts()
	c.manifests()
	c.operations()
	c.notify()
	c.secrets()
	c.redacted()
	c.node("node", &c.Node, c.Pools())
	for path, p := range c.PoolsByPath() {
		c.node(path+".node", &p.Node, []spec.Pool{*p})
	}
	c.kubelets()
	c.k3sConflicts()
	if !slices.ContainsFunc(c.problems, blocksAddonChecks) {
		for _, f := range catalogue.Check(cluster) {
			c.problems = append(c.problems, &Problem{Finding: f, At: f.GetPath()})
		}
	}
	return c.result()
}

func (c *checker) result() []Problem {
	problems := make([]Problem, len(c.problems))
	for i, p := range c.problems {
		problems[i] = *p
	}
	return problems
}

// blocksAddonChecks reports whether a problem leaves the catalogue nothing to derive add-ons' values from.
func blocksAddonChecks(p *Problem) bool {
	harmless := []finding.Kind{finding.FileLabel, finding.FileAnnotation, finding.FileFirewall, finding.FileK3sKey}
	return finding.List{p.Finding}.HasError() && !slices.ContainsFunc(harmless, func(kind finding.Kind) bool { return kind.Is(p.Finding) })
}

type checker struct {
	*spec.Cluster
	problems []*Problem
}

func (c *checker) report(kind finding.Kind, path, format string, args ...any) *Problem {
	p := &Problem{Finding: kind.Newf(format, args...), At: path}
	p.Finding.Path = path
	c.problems = append(c.problems, p)
	return p
}

func (p *Problem) fix(parts ...string) *Problem {
	p.Finding.Fix = strings.Join(parts, "")
	return p
}

func (p *Problem) key(key string) *Problem {
	p.At = yamldoc.Join(p.At, key)
	return p
}

func (p *Problem) uses(paths ...string) *Problem {
	p.Uses = append(p.Uses, paths...)
	return p
}

func quote(text string) string { return yamldoc.Quote(text) }

func index(path string, i int) string { return yamldoc.Index(path, i) }

func sortedKeys[K ~string, V any, M ~map[K]V](m M) []K { return slices.Sorted(maps.Keys(m)) }

// Nearest returns the choice that a word is most likely a slip for, or nothing.
func Nearest(word string, choices []string) string {
	plain := strings.NewReplacer("-", "", "_", "", " ", "")
	if word = plain.Replace(strings.ToLower(word)); len(word) > 64 {
		return ""
	}
	best, least := "", min(len(word)/4+2, 4)
	if len(word) < 4 {
		least = 2
	}
	for _, choice := range choices {
		if distance := levenshtein.ComputeDistance(word, plain.Replace(strings.ToLower(choice))); distance < least {
			best, least = choice, distance
		}
	}
	if best != "" || len(word) < 3 {
		return best
	}
	for _, choice := range choices {
		if c := plain.Replace(strings.ToLower(choice)); strings.Contains(c, word) || len(c) > 3 && strings.Contains(word, c) {
			return choice
		}
	}
	return ""
}
