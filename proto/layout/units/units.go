// Package units holds the systemd units of hkctl's own programs, which reach a
// server in its image or, on a stock image, in its user data.
package units

import "embed"

//go:embed *.service
var files embed.FS

// Unit is one unit file.
type Unit struct {
	Name    string
	Content string
}

// All returns every unit, ordered by name.
func All() []Unit {
	entries, _ := files.ReadDir(".") // Embedded files are always readable.
	units := make([]Unit, len(entries))
	for i, entry := range entries {
		content, _ := files.ReadFile(entry.Name())
		units[i] = Unit{Name: entry.Name(), Content: string(content)}
	}
	return units
}
