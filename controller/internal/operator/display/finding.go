package display

import (
	"fmt"
	"strings"

	hkctlv1 "github.com/hkctl/hkctl/proto/hkctl/v1"
)

// Finding is the JSON form of a mistake or a fault.
type Finding struct {
	Severity string   `json:"severity"`
	Code     string   `json:"code"`
	Message  string   `json:"message"`
	Fix      string   `json:"fix,omitempty"`
	File     string   `json:"file,omitempty"`
	Line     uint32   `json:"line,omitempty"`
	Path     string   `json:"path,omitempty"`
	Node     string   `json:"node,omitempty"`
	Addon    string   `json:"addon,omitempty"`
	Evidence []string `json:"evidence,omitempty"`
}

// FindingsOf returns the JSON form of findings, which is never null.
func FindingsOf(findings []*hkctlv1.Finding) []Finding {
	return each(findings, func(f *hkctlv1.Finding) Finding {
		return Finding{
			Severity: Word(f.GetSeverity()), Code: f.GetCode(), Message: f.GetMessage(), Fix: f.GetFix(),
			File: f.GetFile(), Line: f.GetLine(), Path: f.GetPath(),
			Node: f.GetNode(), Addon: f.GetAddon(), Evidence: f.GetEvidence(),
		}
	})
}

func each[From, To any](items []From, convert func(From) To) []To {
	converted := make([]To, len(items))
	for i, item := range items {
		converted[i] = convert(item)
	}
	return converted
}

func toneOf(severity hkctlv1.Severity) Tone {
	switch severity {
	case hkctlv1.Severity_SEVERITY_ERROR:
		return Bad
	case hkctlv1.Severity_SEVERITY_WARNING:
		return Caution
	default:
		return Plain
	}
}

// Findings prints each finding with its place, its evidence and its fix.
func (p *Printer) Findings(findings []*hkctlv1.Finding) {
	var out strings.Builder
	for _, f := range findings {
		out.WriteString(p.paint(toneOf(f.GetSeverity()), Word(f.GetSeverity())+":") + " ")
		if place := placeOf(f); place != "" {
			out.WriteString(p.paint(Strong, place+":") + " ")
		}
		out.WriteString(Safe(f.GetMessage()) + " " + p.paint(Faint, "["+f.GetCode()+"]") + "\n")
		for _, evidence := range f.GetEvidence() {
			for line := range strings.Lines(evidence) {
				out.WriteString("  " + p.paint(Faint, "|") + " " + Safe(strings.TrimRight(line, "\r\n")) + "\n")
			}
		}
		if f.GetFix() != "" {
			out.WriteString("  " + p.paint(Good, "fix:") + " " + Safe(f.GetFix()) + "\n")
		}
	}
	p.write(out.String())
}

// placeOf says where a finding is, leaving out what its message says already.
func placeOf(f *hkctlv1.Finding) string {
	var parts []string
	if f.GetLine() > 0 {
		parts = append(parts, fmt.Sprintf("%s:%d", f.GetFile(), f.GetLine()))
	} else if !strings.Contains(f.GetMessage(), f.GetFile()) {
		parts = append(parts, f.GetFile())
	}
	for _, part := range []string{f.GetPath(), f.GetNode(), f.GetAddon()} {
		if !strings.Contains(f.GetMessage(), part) {
			parts = append(parts, part)
		}
	}
	return strings.Join(parts, ": ")
}
