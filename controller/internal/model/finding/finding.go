// Package finding is the catalogue of every mistake and fault that hkctl can
// name. Each area declares its kinds in a file of its own, and
// docs/troubleshooting.md is generated from them.
package finding

import (
	"cmp"
	"fmt"
	"slices"
	"strings"

	hkctlv1 "github.com/hkctl/hkctl/proto/hkctl/v1"
)

// Area groups kinds in the manual.
type Area string

// The areas, from the file up to the running cluster.
const (
	AreaFile       Area = "The cluster file"
	AreaImport     Area = "Import"
	AreaHetzner    Area = "Hetzner"
	AreaNode       Area = "The node"
	AreaK3s        Area = "k3s"
	AreaKubernetes Area = "Kubernetes and add-ons"
	AreaController Area = "The controller and its operations"
)

// Kind is one thing that can be wrong. Scripts rely on its code.
type Kind struct {
	Code string
	Area Area
	// Warning marks what does not make a command fail; all else is an error.
	Warning bool
	// Blocking marks what waiting cannot cure.
	Blocking bool
	// Cause explains it in the manual.
	Cause string
	// Fix is the usual remedy. A finding may replace it with a more exact one.
	Fix string
}

var kinds []Kind

func define(kind Kind) Kind {
	kinds = append(kinds, kind)
	return kind
}

// Kinds returns every kind, ordered by code.
func Kinds() []Kind {
	return slices.SortedFunc(slices.Values(kinds), func(a, b Kind) int { return cmp.Compare(a.Code, b.Code) })
}

// Newf returns a finding of this kind.
func (k Kind) Newf(format string, args ...any) *hkctlv1.Finding {
	severity := hkctlv1.Severity_SEVERITY_ERROR
	if k.Warning {
		severity = hkctlv1.Severity_SEVERITY_WARNING
	}
	return &hkctlv1.Finding{Severity: severity, Code: k.Code, Message: fmt.Sprintf(format, args...), Fix: k.Fix, Blocking: k.Blocking}
}

// Errorf returns a finding of this kind as an error.
func (k Kind) Errorf(format string, args ...any) error {
	return &Error{Findings: List{k.Newf(format, args...)}}
}

// Is reports whether the finding is of this kind.
func (k Kind) Is(f *hkctlv1.Finding) bool { return f.GetCode() == k.Code }

// List is a set of findings.
type List []*hkctlv1.Finding

// HasError reports whether any finding is an error.
func (l List) HasError() bool {
	return slices.ContainsFunc(l, func(f *hkctlv1.Finding) bool { return f.GetSeverity() == hkctlv1.Severity_SEVERITY_ERROR })
}

// Blocks reports whether any finding is one that waiting cannot cure.
func (l List) Blocks() bool { return slices.ContainsFunc(l, (*hkctlv1.Finding).GetBlocking) }

// Has reports whether any finding is of the kind.
func (l List) Has(kind Kind) bool { return slices.ContainsFunc(l, kind.Is) }

// Err returns the findings as an error, or nil if none of them is one.
func (l List) Err() error {
	if !l.HasError() {
		return nil
	}
	return &Error{Findings: l}
}

// Fill puts a node's name and its k3s unit in place of NODE and UNIT in a fix.
func Fill(fix, node, unit string) string {
	return strings.NewReplacer("NODE", node, "UNIT", strings.TrimSuffix(unit, ".service")).Replace(fix)
}
