package cli

import (
	"errors"
	"fmt"
	"io/fs"
	"os"

	"github.com/spf13/cobra"
	"go.yaml.in/yaml/v4"

	"github.com/hkctl/hkctl/controller/internal/model/finding"
	"github.com/hkctl/hkctl/controller/internal/operator/display"
)

// format is the value of --output.
type format string

const (
	formatText format = "text"
	formatJSON format = "json"
	// formatMarkdown is for a command with the annotation printsMarkdown.
	formatMarkdown format = "markdown"
)

const printsMarkdown = "markdown"

func (f *format) String() string { return string(*f) }
func (f *format) Type() string   { return "format" }

func (f *format) Set(value string) error {
	if format(value) != formatText && format(value) != formatJSON && format(value) != formatMarkdown {
		return errors.New("use text or json, or for a plan markdown")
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

// yamlResult prints a YAML document as it is, or as JSON.
func (a *app) yamlResult(content []byte) error {
	var document any
	if a.json() {
		if err := yaml.Unmarshal(content, &document); err != nil {
			return fmt.Errorf("convert the result to JSON: %w", err)
		}
	}
	return a.result(document, func(out *display.Printer) { out.Document(content) })
}

// keepOutputPrivate runs before a command that prints a secret. If standard output is a file, only its owner may then read it.
func (a *app) keepOutputPrivate(*cobra.Command, []string) error {
	file, isFile := a.env.Stdout.(*os.File)
	if !isFile {
		return nil
	}
	info, err := file.Stat()
	if err == nil && info.Mode().IsRegular() && info.Mode().Perm()&0o077 != 0 {
		err = file.Chmod(info.Mode().Perm() &^ 0o077)
	}
	if err != nil {
		return refuse(finding.Usage.Errorf("the output is a secret, and other users could read the file that it goes to (%v); write it to a file of your own", err))
	}
	return nil
}

// fileDocument is the result of a command that writes a file.
type fileDocument struct {
	File string `json:"file"`
}

// writeNew writes a file that must not exist yet.
func writeNew(path string, content []byte, mode fs.FileMode) error {
	file, err := os.OpenFile(path, os.O_WRONLY|os.O_CREATE|os.O_EXCL, mode)
	if errors.Is(err, fs.ErrExist) {
		return finding.FileExists.Errorf("%s exists already", path)
	} else if err != nil {
		return err
	}
	_, err = file.Write(content)
	if err = errors.Join(err, file.Close()); err != nil {
		return errors.Join(err, os.Remove(path))
	}
	return nil
}
