// Package config reads and writes the cluster file. It reports every mistake at
// once, each with its file, line, path and fix.
package config

import (
	"cmp"
	"fmt"
	"regexp"
	"slices"
	"strings"

	"github.com/hkctl/hkctl/controller/internal/base/plaintext"
	"github.com/hkctl/hkctl/controller/internal/model/config/rules"
	"github.com/hkctl/hkctl/controller/internal/model/config/yamldoc"
	"github.com/hkctl/hkctl/controller/internal/model/finding"
	"github.com/hkctl/hkctl/controller/internal/model/spec"
	hkctlv1 "github.com/hkctl/hkctl/proto/hkctl/v1"
)

// maxFindings keeps the report on a file of junk short enough to read.
const maxFindings = 200

// Load reads and checks a cluster file and the local files that it names, but no secret.
// The cluster has its defaults applied. It is nil if any finding is an error.
func Load(path string) (*spec.Cluster, finding.List) {
	data, err := readClusterFile(path)
	if err != nil {
		return nil, (&document{name: path}).report(finding.In(err))
	}
	doc := parse(path, data)
	if doc.cluster != nil && !doc.found.Has(finding.FileTooLarge) {
		doc.add(readLocalFiles(doc.cluster, path))
		doc.checkBalancers()
		forgetLocalFiles(doc.cluster)
	}
	return doc.result()
}

// Parse is Load for a file in memory. It reads nothing from disk.
func Parse(name string, data []byte) (*spec.Cluster, finding.List) {
	doc := parse(name, data)
	if doc.cluster != nil {
		doc.checkBalancers()
	}
	return doc.result()
}

func (d *document) checkBalancers() {
	if !d.found.Has(finding.FileTooLarge) {
		d.add(rules.CheckBalancers(d.cluster, !d.found.HasError()))
	}
}

// Name reads the cluster's name even from a file with other mistakes, so that
// a half-edited file does not stand between an operator and a running cluster.
func Name(path string) (string, error) {
	c, err := Lenient(path)
	if err != nil {
		return "", err
	}
	return c.Name, nil
}

var nameLine = regexp.MustCompile(`(?m)^name:.*$`)

// Lenient reads as much of a cluster file as it can. It fails only if that does not include a valid name.
func Lenient(path string) (*spec.Cluster, error) {
	data, err := readClusterFile(path)
	if err != nil {
		return nil, (&document{name: path}).report(finding.In(err)).Err()
	}
	doc := parse(path, data)
	// Broken YAML gives nothing at all, but its one line with the name may be sound.
	if lines := nameLine.FindAllString(plaintext.Decode(data), 2); doc.cluster == nil && len(lines) == 1 {
		if alone := parse(path, []byte(lines[0])); alone.cluster != nil {
			doc = alone
		}
	}
	aboutName := func(f *hkctlv1.Finding) bool { return f.GetPath() == "name" }
	if doc.cluster == nil || doc.cluster.Name == "" || slices.ContainsFunc(doc.found, aboutName) {
		return nil, doc.report(doc.found).Err()
	}
	return doc.cluster, nil
}

// Locate gives findings that have only a path, such as those of a plan, their file and line.
func Locate(path string, found finding.List) {
	data, err := readClusterFile(path)
	if err != nil {
		return
	}
	doc := parse(path, data)
	for _, f := range found {
		if f.GetPath() != "" && f.GetFile() == "" {
			f.File, f.Line = path, doc.lineOf(f.GetPath())
		}
	}
}

// document is a cluster file, and what is known to be wrong with it so far.
type document struct {
	name    string
	cluster *spec.Cluster
	lines   map[string]int
	// unread holds the paths whose values could not be read. What rules say of them would mislead.
	unread map[string]bool
	found  finding.List
}

func parse(name string, data []byte) *document {
	doc := &document{name: name, lines: map[string]int{}, unread: map[string]bool{}}
	var root *yamldoc.Node
	read := yamldoc.Parse
	if sizeWithoutContent(data) <= yamldoc.MaxSize {
		read = yamldoc.ParseAnySize
	}
	if root, doc.found = read(data); root == nil {
		return doc
	}
	if f := notAClusterFile(root); f != nil {
		doc.found = append(doc.found, f)
		return doc
	}
	doc.cluster = decode(doc, root)
	doc.cluster.Defaults()
	doc.add(rules.Check(doc.cluster))
	return doc
}

// notAClusterFile spares the reader one finding for each key of a file that was never meant for this hkctl.
func notAClusterFile(root *yamldoc.Node) *hkctlv1.Finding {
	var f *hkctlv1.Finding
	line, version := root.Line, root.Get("version")
	switch {
	case root.Kind == yamldoc.Null:
		f = finding.FileUnreadable.Newf("the file is empty")
	case root.Kind != yamldoc.Mapping:
		f = finding.FileUnreadable.Newf("the file holds %s, not the keys of a cluster file (version, name, control_planes)", root.Kind)
		f.Fix = "Write one with `hkctl init`, or convert another tool's file with `hkctl import`."
	case !version.Given() && (root.Get("masters_pool") != nil || root.Get("masters") != nil || root.Get("cloudProvider") != nil):
		f = finding.FileUnreadable.Newf("this is a file for hetzner-k3s or KubeOne")
		f.Fix = "Convert it with `hkctl import`."
	case version.Given():
		if n, ok := version.Int(); ok && (n > spec.Version || n < 1) {
			f = finding.FileVersion.Newf("the file has version %d, and this hkctl reads version %d", n, spec.Version)
			f.Path, line = "version", version.Line
		}
	}
	if f != nil {
		f.Line = uint32(line)
	}
	return f
}

func (d *document) add(problems []rules.Problem) {
	for _, p := range problems {
		if !d.touchesUnread(p) {
			p.Finding.Line = d.lineOf(p.At)
			d.found = append(d.found, p.Finding)
		}
	}
}

func (d *document) touchesUnread(p rules.Problem) bool {
	for path := p.At; path != ""; path = parent(path) {
		if d.unread[path] {
			return true
		}
	}
	return slices.ContainsFunc(p.Uses, func(path string) bool { return d.unread[path] })
}

// lineOf is the line of a path or, for a setting that was left out, of the nearest thing that would hold it.
func (d *document) lineOf(path string) uint32 {
	for ; path != ""; path = parent(path) {
		if line, ok := d.lines[path]; ok {
			return uint32(line)
		}
	}
	return uint32(max(d.lines[""], 1))
}

func parent(path string) string { return path[:max(strings.LastIndexAny(path, ".["), 0)] }

func (d *document) result() (*spec.Cluster, finding.List) {
	if d.found.HasError() {
		return nil, d.report(d.found)
	}
	return d.cluster, d.report(d.found)
}

func (d *document) report(found finding.List) finding.List {
	if len(found) > maxFindings {
		// Errors go first, so that no number of warnings can hide one.
		slices.SortStableFunc(found, func(a, b *hkctlv1.Finding) int { return cmp.Compare(rank(a), rank(b)) })
		last := found[maxFindings-1]
		last.Evidence = append(last.Evidence, fmt.Sprintf("%d more findings are not shown", len(found)-maxFindings))
		found = found[:maxFindings]
	}
	slices.SortStableFunc(found, func(a, b *hkctlv1.Finding) int { return cmp.Compare(a.GetLine(), b.GetLine()) })
	for _, f := range found {
		f.File = strings.ToValidUTF8(d.name, "?")
	}
	return found
}

func rank(f *hkctlv1.Finding) int {
	if f.GetSeverity() == hkctlv1.Severity_SEVERITY_ERROR {
		return 0
	}
	return 1
}
