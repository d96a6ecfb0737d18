// Package hostfs reads the files of the machine that a controller runs on, by absolute path.
package hostfs

import (
	"io/fs"
	"strings"
)

// Files is a machine's file system.
type Files struct{ Root fs.FS }

func relative(path string) string { return strings.TrimPrefix(path, "/") }

// Read returns a file's content.
func (f Files) Read(path string) ([]byte, error) { return fs.ReadFile(f.Root, relative(path)) }

// Open opens a file.
func (f Files) Open(path string) (fs.File, error) { return f.Root.Open(relative(path)) }

// Stat describes a file or folder.
func (f Files) Stat(path string) (fs.FileInfo, error) { return fs.Stat(f.Root, relative(path)) }
