// Package plaintext turns the bytes of a file that a person saved into text.
package plaintext

import (
	"golang.org/x/text/encoding/unicode"
	"golang.org/x/text/transform"
)

// Decode drops a byte order mark, and converts to UTF-8 if the mark says UTF-16.
// Bytes with no mark pass unchanged, so a caller can still refuse invalid ones.
func Decode(data []byte) string {
	text, _, _ := transform.Bytes(unicode.BOMOverride(transform.Nop), data) // It replaces what it cannot convert.
	return string(text)
}
