package cli

import (
	"errors"

	"github.com/hkctl/hkctl/controller/internal/display"
	"github.com/hkctl/hkctl/controller/internal/finding"
)

// format is the value of --output.
type format string

const (
	formatText format = "text"
	formatJSON format = "json"
)

func (f *format) String() string { return string(*f) }
func (f *format) Type() string   { return "format" }

func (f *format) Set(value string) error {
	if format(value) != formatText && format(value) != formatJSON {
		return errors.New("use text or json")
	}
	*f = format(value)
	return nil
}

// findingsDocument is what -o json prints for an error, and for a command whose result is findings.
type findingsDocument struct {
	Findings []display.Finding `json:"findings"`
}

func documentOf(findings finding.List) findingsDocument {
	return findingsDocument{display.FindingsOf(findings)}
}

func (a *app) json() bool { return a.format == formatJSON }

// result prints a command's result: the document with -o json, and otherwise whatever text prints.
func (a *app) result(document any, text func(out *display.Printer)) error {
	if a.json() {
		a.out.JSON(document)
	} else {
		text(a.out)
	}
	return a.out.Err()
}
