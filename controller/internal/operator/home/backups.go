package home

import (
	"errors"
	"fmt"
	"io"
	"io/fs"
	"os"
	"path/filepath"
	"slices"
	"strings"

	"github.com/google/renameio/v2"

	"github.com/hkctl/hkctl/controller/internal/adapter/pki"
	"github.com/hkctl/hkctl/controller/internal/base/plaintext"
)

// BackupFolder is the folder of a cluster's backup key and of copies of its backups.
// It is apart from the credentials, since backups outlive the cluster.
type BackupFolder string

// Backups returns a cluster's folder.
func (h Home) Backups(c *Cluster) BackupFolder {
	return BackupFolder(filepath.Join(h.Dir, "backups", c.Name+"."+c.ID))
}

// BackupFolders returns those of the clusters of a name, or for "" of all, whether or not they still exist.
func (h Home) BackupFolders(name string) (folders []BackupFolder) {
	entries, _ := os.ReadDir(filepath.Join(h.Dir, "backups")) // There is none before the first apply.
	for _, entry := range entries {
		if own, _, named := strings.Cut(entry.Name(), "."); named && (name == "" || own == name) {
			folders = append(folders, BackupFolder(filepath.Join(h.Dir, "backups", entry.Name())))
		}
	}
	return folders
}

// ClusterID is that of the folder's cluster.
func (f BackupFolder) ClusterID() string { return strings.TrimPrefix(filepath.Ext(string(f)), ".") }

// Path returns the path of a file in the folder.
func (f BackupFolder) Path(file string) string { return filepath.Join(string(f), file) }

// KeyPath is that of the key, in the form that age reads.
func (f BackupFolder) KeyPath() string { return f.Path("key.txt") }

// HasKeys reports whether any key has been saved.
func (f BackupFolder) HasKeys() bool {
	_, err := os.Stat(f.KeyPath())
	return err == nil
}

// HasKeyOf reports whether the private key of an age recipient has been saved.
func (f BackupFolder) HasKeyOf(recipient string) bool {
	data, _ := os.ReadFile(f.KeyPath()) // SaveKey reports a file that cannot be read.
	return slices.ContainsFunc(strings.Fields(plaintext.Decode(data)), func(key string) bool { return pki.BackupRecipient(key) == recipient })
}

// SaveKey adds a key, and keeps any other that is there.
func (f BackupFolder) SaveKey(key string) error {
	data, err := os.ReadFile(f.KeyPath())
	if err != nil && !errors.Is(err, fs.ErrNotExist) {
		return unusable("read the backup key", err)
	}
	known := plaintext.Decode(data)
	if strings.Contains(known, key) {
		return nil
	}
	return unusable("save the backup key", f.Save(f.KeyPath(), strings.NewReader(strings.TrimSpace(known+"\n"+key)+"\n")))
}

// Save makes the folder if need be, and writes a file in it.
func (f BackupFolder) Save(path string, content io.Reader) error {
	if err := os.MkdirAll(string(f), 0o700); err != nil {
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
