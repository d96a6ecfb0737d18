// Package setting reads another tool's settings and remembers which were used,
// so that every other one is reported and none is dropped silently.
package setting

import (
	"strings"

	"github.com/hkctl/hkctl/controller/internal/model/config/yamldoc"
	"github.com/hkctl/hkctl/controller/internal/model/finding"
	hkctlv1 "github.com/hkctl/hkctl/proto/hkctl/v1"
)

// Gap says why a value is not known, and how to supply it.
type Gap struct{ Cause, Fix string }

// Source is one file's settings.
type Source struct {
	File  string
	Tree  *yamldoc.Node
	Table Table
	// Gaps holds the values of the tree that could not be worked out.
	Gaps map[*yamldoc.Node]Gap
	// Vars fill in $NAME where a file was written for envsubst.
	Vars map[string]string
	// Found collects notes and errors.
	Found finding.List

	declared     []string
	used, opened map[*yamldoc.Node]bool
	renamed      map[*yamldoc.Node]string
	asked, said  map[string]bool
}

// Root is the value that holds all the others.
func (s *Source) Root() Value {
	if s.used == nil {
		s.used, s.opened, s.renamed = map[*yamldoc.Node]bool{}, map[*yamldoc.Node]bool{}, map[*yamldoc.Node]string{}
		s.asked, s.said = map[string]bool{}, map[string]bool{}
	}
	return Value{source: s, node: s.Tree, line: s.Tree.Line}
}

// Asked reports whether the conversion looked for a setting. It lets a test hold a table to its word.
func (s *Source) Asked(name string) bool { return s.asked[name] }

// ReportUnused reports every setting that was given and not used. Those with one reason share a note.
func (s *Source) ReportUnused() {
	type group struct {
		first Value
		paths []string
	}
	groups := map[Entry]*group{}
	var order []Entry
	s.Root().reportUnused(func(v Value, entry Entry) {
		entry.Names = ""
		if groups[entry] == nil {
			groups[entry], order = &group{first: v}, append(order, entry)
		}
		groups[entry].paths = append(groups[entry].paths, v.path)
	})
	for _, entry := range order {
		g := groups[entry]
		if entry.Outcome == NotNeeded {
			g.first.Note(finding.ImportNotNeeded, "not needed: %s (%s)", strings.Join(g.paths, ", "), entry.Why)
		} else {
			g.first.Note(finding.ImportUnsupported, "unsupported: %s (%s)", strings.Join(g.paths, ", "), entry.Why)
		}
	}
}

func (v Value) reportUnused(left func(Value, Entry)) {
	s := v.source
	if name, ok := s.renamed[v.node]; ok {
		v.name = name
	}
	entry, known := s.Table.Lookup(v.name)
	switch nested := v.node.Kind == yamldoc.List || v.node.Kind == yamldoc.Mapping; {
	case s.used[v.node], !v.Given():
	case nested && (v.path == "" || s.opened[v.node] || !known && s.Table.holdsUnder(v.name)):
		for _, child := range v.children() {
			child.reportUnused(left)
		}
	case known && entry.Outcome == NotNeeded:
		left(v, entry)
	case known && v.empty():
		left(v, Entry{Outcome: NotNeeded, Why: "empty"})
	case known && entry.Outcome == Carried:
		left(v, Entry{Outcome: NotNeeded, Why: "no effect beside the other settings"})
	case known:
		left(v, entry)
	default:
		left(v, Entry{Outcome: Unsupported, Why: "not a setting that hkctl knows"})
	}
}

// Note records a finding about a value, once, and returns it so that its fix can be made more exact.
func (v Value) Note(kind finding.Kind, format string, args ...any) *hkctlv1.Finding {
	f := kind.Newf(format, args...)
	f.File, f.Line, f.Path = v.source.File, uint32(v.line), v.path
	if !v.source.said[f.GetMessage()] {
		v.source.said[f.GetMessage()] = true
		v.source.Found = append(v.source.Found, f)
	}
	return f
}
