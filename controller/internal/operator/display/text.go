package display

import (
	"fmt"
	"io"
	"strings"
	"time"
	"unicode"
	"unicode/utf8"
)

// Safe returns text as one line that cannot drive a terminal: control
// characters, marks that reorder text and invalid UTF-8 are spelled out.
func Safe(text string) string { return escape(text, "\t") }

// SafeLines is Safe for text whose line breaks are meant.
func SafeLines(text string) string { return escape(text, "\t\n") }

func dangerous(r rune) bool {
	return unicode.IsControl(r) || unicode.Is(unicode.Bidi_Control, r) || r == '\u2028' || r == '\u2029'
}

func escape(text, keep string) string {
	var out strings.Builder
	for len(text) > 0 {
		r, size := utf8.DecodeRuneInString(text)
		switch {
		case strings.ContainsRune(keep, r), !dangerous(r) && (r != utf8.RuneError || size > 1):
			out.WriteString(text[:size])
		case r == '\n':
			out.WriteString(`\n`)
		case size == 1:
			fmt.Fprintf(&out, `\x%02x`, text[0])
		default:
			fmt.Fprintf(&out, `\u%04x`, r)
		}
		text = text[size:]
	}
	return out.String()
}

// safeWriter is SafeLines for a stream, whose chunks may split a character.
type safeWriter struct {
	to      io.Writer
	pending []byte
}

func (w *safeWriter) Write(chunk []byte) (int, error) {
	data := append(w.pending, chunk...)
	end := len(data)
	for i := max(0, end-utf8.UTFMax+1); i < end; i++ {
		if !utf8.FullRune(data[i:]) {
			end = i
		}
	}
	text := SafeLines(string(data[:end]))
	w.pending = append([]byte(nil), data[end:]...)
	_, err := io.WriteString(w.to, text)
	return len(chunk), err
}

// Duration rounds a duration to what a person cares about.
func Duration(d time.Duration) string {
	if d < 10*time.Second {
		return fmt.Sprintf("%.1fs", max(d, 0).Seconds())
	}
	return d.Round(time.Second).String()
}

// Count returns "1 node" or "2 nodes".
func Count(n int, noun string) string {
	if n != 1 {
		noun += "s"
	}
	return fmt.Sprintf("%d %s", n, noun)
}

// Some joins the first few items, and counts the rest.
func Some(items []string, most int, separator string) string {
	if len(items) <= most {
		return strings.Join(items, separator)
	}
	return fmt.Sprintf("%s%sand %d more", strings.Join(items[:most], separator), separator, len(items)-most)
}

// Money writes cents as "12.34 EUR".
func Money(cents int64, currency string) string {
	return strings.TrimSpace(fmt.Sprintf("%.2f %s", float64(cents)/100, currency))
}

// Word turns a protocol constant, such as ROLE_CONTROL_PLANE, into "control-plane".
func Word(constant fmt.Stringer) string {
	_, name, _ := strings.Cut(constant.String(), "_")
	if name == "" || name == "UNSPECIFIED" {
		return "unknown"
	}
	return strings.ReplaceAll(strings.ToLower(name), "_", "-")
}
