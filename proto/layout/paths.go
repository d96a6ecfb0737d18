package layout

import "strings"

// Within reports whether a clean path is a folder, or lies below it.
func Within(name, dir string) bool { return name == dir || strings.HasPrefix(name, dir+"/") }

// Overlap reports whether either of two clean paths is within the other.
func Overlap(a, b string) bool { return Within(a, b) || Within(b, a) }
