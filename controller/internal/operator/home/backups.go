package home

import (
	"errors"
	"fmt"
	"io"
	"io/fs"
	"os"
	"path/filepath"
	"strings"

	"github.com/google/renameio/v2"

	"github.com/hkctl/hkctl/controller/internal/base/plaintext"
)

// Shelf is the folder of a cluster's backup key and of copies of its backups.
// It is apart from the credentials, since backups outlive the cluster.
type Shelf string

// Shelf returns a cluster's.
func (h Home) Shelf(c *Cluster) Shelf { return Shelf(filepath.Join(h.Dir, "backups", c.Name+"."+c.ID)) }

// Path returns the path of a file on the shelf.
func (s Shelf) Path(file string) string { return filepath.Join(string(s), file) }

// KeyPath is that of the key, in the form that age reads.
func (s Shelf) KeyPath() string { return s.Path("key.txt") }

// SaveKey adds a key, and keeps any other that is there.
func (s Shelf) SaveKey(key string) error {
	data, err := os.ReadFile(s.KeyPath())
	if err != nil && !errors.Is(err, fs.ErrNotExist) {
		return unusable("read the backup key", err)
	}
	known := plaintext.Decode(data)
	if strings.Contains(known, key) {
		return nil
	}
	return unusable("save the backup key", s.Save(s.KeyPath(), strings.NewReader(strings.TrimSpace(known+"\n"+key)+"\n")))
}

// Save makes the shelf if need be, and writes a file on it.
func (s Shelf) Save(path string, content io.Reader) error {
	if err := os.MkdirAll(string(s), 0o700); err != nil {
		return err
	}
	return WriteWhole(path, content)
}

// WriteWhole writes a file whole or not at all, readable by its owner alone.
func WriteWhole(path string, content io.Reader) error {
	file, err := renameio.NewPendingFile(path, renameio.WithStaticPermissions(0o600), renameio.WithTempDir(filepath.Dir(path)))
	if err != nil {
		return fmt.Errorf("write %s: %w", path, err)
	}
	if _, err := io.Copy(file, content); err != nil {
		_ = file.Cleanup() // The first error says more.
		return err
	}
	return file.CloseAtomicallyReplace()
}
