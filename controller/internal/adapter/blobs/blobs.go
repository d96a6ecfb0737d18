// Package blobs keeps the large files that nodes download from a controller,
// by SHA-256: hkctl's own programs, and a snapshot being restored.
package blobs

import (
	"crypto/sha256"
	"encoding/hex"
	"errors"
	"fmt"
	"io"
	"io/fs"
	"os"
	"path/filepath"
	"time"
)

// keepUnused gives an upload time to be named by the record.
const keepUnused = time.Hour

// ErrChecksum is returned for content that is not what it was said to be.
var ErrChecksum = errors.New("the content does not match its SHA-256")

// Store is a folder of blobs.
type Store string

// In returns the store in a controller's state folder.
func In(stateDir string) Store { return Store(filepath.Join(stateDir, "blobs")) }

func (s Store) path(sum string) (string, error) {
	if raw, err := hex.DecodeString(sum); err != nil || len(raw) != sha256.Size {
		return "", fmt.Errorf("%q is not a SHA-256: %w", sum, fs.ErrNotExist)
	}
	return filepath.Join(string(s), sum), nil
}

// Has reports whether the store holds a blob.
func (s Store) Has(sum string) bool {
	path, err := s.path(sum)
	if err == nil {
		_, err = os.Stat(path)
	}
	return err == nil
}

// Open returns a blob, or fs.ErrNotExist.
func (s Store) Open(sum string) (*os.File, error) {
	path, err := s.path(sum)
	if err != nil {
		return nil, err
	}
	return os.Open(path)
}

// Put stores content that must have the given SHA-256, whole or not at all.
func (s Store) Put(sum string, content io.Reader) error {
	_, err := s.write(content, func(got string) bool { return got == sum })
	return err
}

// Add stores content, and returns its SHA-256.
func (s Store) Add(content io.Reader) (string, error) {
	return s.write(content, func(string) bool { return true })
}

func (s Store) write(content io.Reader, accept func(sum string) bool) (string, error) {
	if err := os.MkdirAll(string(s), 0o700); err != nil {
		return "", err
	}
	file, err := os.CreateTemp(string(s), "partial-")
	if err != nil {
		return "", err
	}
	defer os.Remove(file.Name())
	defer file.Close()
	hash := sha256.New()
	if _, err := io.Copy(io.MultiWriter(file, hash), content); err != nil {
		return "", err
	}
	sum := hex.EncodeToString(hash.Sum(nil))
	if !accept(sum) {
		return "", ErrChecksum
	}
	if err := file.Sync(); err != nil {
		return "", err
	}
	return sum, os.Rename(file.Name(), filepath.Join(string(s), sum))
}

// Prune removes the blobs that have not been needed for a while.
func (s Store) Prune(needed func(sum string) bool, now time.Time) error {
	entries, err := os.ReadDir(string(s))
	if err != nil && !errors.Is(err, fs.ErrNotExist) {
		return err
	}
	for _, entry := range entries {
		if info, err := entry.Info(); err == nil && !needed(entry.Name()) && now.Sub(info.ModTime()) > keepUnused {
			if err := os.Remove(filepath.Join(string(s), entry.Name())); err != nil {
				return err
			}
		}
	}
	return nil
}

// Chunks reads first, and then whatever next returns until it fails.
func Chunks(first []byte, next func() ([]byte, error)) io.Reader { return &chunks{first, next} }

type chunks struct {
	rest []byte
	next func() ([]byte, error)
}

func (c *chunks) Read(p []byte) (n int, err error) {
	for len(c.rest) == 0 {
		if c.rest, err = c.next(); err != nil {
			return 0, err
		}
	}
	n = copy(p, c.rest)
	c.rest = c.rest[n:]
	return n, nil
}
