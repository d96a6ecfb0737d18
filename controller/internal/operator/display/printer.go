// Package display is what hkctl prints, as text and as JSON. Nothing that goes
// through it can drive the terminal, whoever wrote the text.
package display

import (
	"bytes"
	"cmp"
	"encoding/json"
	"fmt"
	"io"
	"strings"
	"sync"

	"charm.land/lipgloss/v2"
	"golang.org/x/term"
)

// Tone is how much a piece of text stands out.
type Tone int

// The tones. Without a terminal they all look the same.
const (
	Plain Tone = iota
	Strong
	Faint
	Good
	Busy
	Caution
	Bad
)

// Printer writes to one stream, and may be shared between goroutines.
type Printer struct {
	to     io.Writer
	colour bool

	mu  sync.Mutex
	err error
}

// NewPrinter returns a printer that uses colour if that is allowed and the stream is a terminal.
func NewPrinter(to io.Writer, allowColour bool) *Printer {
	return &Printer{to: to, colour: allowColour && IsTerminal(to)}
}

// Into returns a printer of the same looks that writes elsewhere.
func (p *Printer) Into(to io.Writer) *Printer { return &Printer{to: to, colour: p.colour} }

// Terminal returns a stream's file descriptor, if the stream is a terminal.
func Terminal[S any](stream S) (fd int, ok bool) {
	file, ok := any(stream).(interface{ Fd() uintptr })
	if !ok {
		return 0, false
	}
	return int(file.Fd()), term.IsTerminal(int(file.Fd()))
}

// IsTerminal reports whether a stream is a terminal.
func IsTerminal[S any](stream S) bool {
	_, ok := Terminal(stream)
	return ok
}

// IsTerminal reports whether the printer writes to a terminal.
func (p *Printer) IsTerminal() bool { return IsTerminal(p.to) }

// Err returns the first error in writing.
func (p *Printer) Err() error {
	p.mu.Lock()
	defer p.mu.Unlock()
	return p.err
}

func (p *Printer) write(text string) {
	p.mu.Lock()
	defer p.mu.Unlock()
	if _, err := io.WriteString(p.to, text); err != nil {
		p.err = cmp.Or(p.err, fmt.Errorf("write the output: %w", err))
	}
}

// paint makes text safe, and gives it a tone.
func (p *Printer) paint(tone Tone, text string) string {
	text = Safe(text)
	if !p.colour || tone == Plain || text == "" {
		return text
	}
	style := lipgloss.NewStyle()
	return [...]lipgloss.Style{
		Strong:  style.Bold(true),
		Faint:   style.Faint(true),
		Good:    style.Foreground(lipgloss.Green),
		Busy:    style.Foreground(lipgloss.Cyan),
		Caution: style.Foreground(lipgloss.Yellow),
		Bad:     style.Foreground(lipgloss.Red).Bold(true),
	}[tone].Render(text)
}

// Linef prints one line.
func (p *Printer) Linef(format string, args ...any) { p.Tonef(Plain, format, args...) }

// Tonef prints one line in a tone.
func (p *Printer) Tonef(tone Tone, format string, args ...any) {
	p.write(p.paint(tone, fmt.Sprintf(format, args...)) + "\n")
}

// Blank prints an empty line.
func (p *Printer) Blank() { p.write("\n") }

// Prompt prints a question and stays on its line.
func (p *Printer) Prompt(question string) { p.write(p.paint(Strong, question)) }

// Document prints a file's content: byte for byte, unless to a terminal.
func (p *Printer) Document(content []byte) {
	if p.IsTerminal() {
		p.write(SafeLines(string(content)))
	} else {
		p.write(string(content))
	}
}

// Stream is Document for content that arrives in pieces.
func (p *Printer) Stream() io.Writer {
	if p.IsTerminal() {
		return &safeWriter{to: p.to}
	}
	return p.to
}

// JSON prints one indented document.
func (p *Printer) JSON(document any) { p.encode(document, "  ") }

// JSONLine prints a document on one line.
func (p *Printer) JSONLine(document any) { p.encode(document, "") }

func (p *Printer) encode(document any, indent string) {
	var buffer bytes.Buffer
	encoder := json.NewEncoder(&buffer)
	encoder.SetEscapeHTML(false)
	encoder.SetIndent("", indent)
	if err := encoder.Encode(document); err != nil {
		p.mu.Lock()
		defer p.mu.Unlock()
		p.err = cmp.Or(p.err, fmt.Errorf("encode the output: %w", err))
		return
	}
	// encoding/json leaves DEL and the C1 controls as they are, and terminals obey those too.
	var out strings.Builder
	for _, r := range buffer.String() {
		if r >= 0x7f && dangerous(r) {
			fmt.Fprintf(&out, `\u%04x`, r)
		} else {
			out.WriteRune(r)
		}
	}
	p.write(out.String())
}
