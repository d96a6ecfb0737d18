// Package originals keeps what was at a path before the agent first wrote there.
//
// The notes are files of their own, and not part of the agent's database, which may be set aside.
// Each step can be cut short and done again.
package originals

import (
	"context"
	"crypto/sha256"
	"encoding/json"
	"errors"
	"fmt"
	"io/fs"
	"path"

	"github.com/hkctl/hkctl/agent/host"
	"github.com/hkctl/hkctl/agent/internal/disk"
	"github.com/hkctl/hkctl/agent/internal/state"
)

// Dir is under /var, which an OS rollback leaves alone.
const Dir = "/var/lib/hkctl/originals-v1"

const noteEnding, contentEnding = ".json", ".content"

// Note says what was at a path.
type Note struct {
	Path string `json:"path"`
	// Key is the item that took the path over.
	Key state.Key `json:"key"`
	// Existed is false for a file that the agent made.
	Existed bool        `json:"existed"`
	Mode    fs.FileMode `json:"mode,omitempty"`
	Owner   host.Owner  `json:"owner,omitzero"`
	Target  string      `json:"target,omitempty"`
}

// Store is a machine's originals.
type Store struct{ Disk disk.Disk }

func fileOf(name, ending string) string {
	return fmt.Sprintf("%s/%x%s", Dir, sha256.Sum256([]byte(name)), ending)
}

// Has reports whether there is a note about a path.
func (s Store) Has(name string) bool { return s.Disk.Exists(fileOf(name, noteEnding)) }

// Note returns the note about a path, or fs.ErrNotExist.
func (s Store) Note(name string) (Note, error) { return s.read(fileOf(name, noteEnding)) }

func (s Store) read(file string) (note Note, err error) {
	data, err := s.Disk.Read(file)
	if err != nil {
		return note, err
	}
	if err := json.Unmarshal(data, &note); err != nil {
		return note, fmt.Errorf("read %s: %w; delete it, and the file that it describes stays as it is", file, err)
	}
	return note, nil
}

// Notes returns all that can be read.
func (s Store) Notes() []Note {
	names, _ := s.Disk.List(Dir) // The first note makes the folder.
	var notes []Note
	for _, name := range names {
		if path.Ext(name) != noteEnding {
			continue
		}
		if note, err := s.read(path.Join(Dir, name)); err == nil {
			notes = append(notes, note)
		}
	}
	return notes
}

// Keep notes what is at a path now. The note comes last, so that none is without its content.
func (s Store) Keep(ctx context.Context, key state.Key, name string) error {
	if err := errors.Join(s.Disk.MkdirAll(path.Dir(Dir), 0o755), s.Disk.MkdirAll(Dir, 0o700)); err != nil {
		return err
	}
	info, err := s.Disk.Stat(name)
	note := Note{Path: name, Key: key, Existed: err == nil, Mode: info.Mode, Owner: info.Owner, Target: info.Target}
	switch {
	case errors.Is(err, fs.ErrNotExist):
		err = nil
	case err != nil, info.Target != "":
	case info.Mode.IsRegular():
		err = s.Disk.Install(ctx, fileOf(name, contentEnding), 0o600, s.Disk.Copy(name))
	case info.Mode.IsDir():
		var names []string
		if names, err = s.Disk.List(name); len(names) > 0 {
			return fmt.Errorf("%s is a folder, and should be a file; move it away", name)
		}
	default:
		return fmt.Errorf("%s is a device, a pipe or a socket, which could not be put back; use another path", name)
	}
	if err != nil {
		return fmt.Errorf("keep the original of %s: %w", name, err)
	}
	data, err := json.Marshal(note)
	if err != nil {
		return err
	}
	return s.Disk.Write(ctx, fileOf(name, noteEnding), data, 0o600)
}

// PutBack makes a path as its note describes it.
func (s Store) PutBack(ctx context.Context, note Note) error {
	name := note.Path
	switch {
	case !note.Existed:
		return s.Disk.Delete(name)
	case note.Target != "":
		if err := s.Disk.SetLink(name, note.Target); err != nil {
			return err
		}
		return s.Disk.Chown(name, note.Owner)
	case note.Mode.IsDir():
		if info, err := s.Disk.Stat(name); err == nil && !info.Mode.IsDir() {
			if err := s.Disk.Delete(name); err != nil {
				return err
			}
		}
		if err := s.Disk.MkdirAll(name, note.Mode.Perm()); err != nil {
			return err
		}
		return s.Disk.SetAccess(name, note.Owner, note.Mode)
	default:
		return s.Disk.InstallFor(ctx, name, note.Owner, note.Mode, s.Disk.Copy(fileOf(name, contentEnding)))
	}
}

// Forget drops a path's note, and then its content.
func (s Store) Forget(name string) error {
	if err := s.Disk.Delete(fileOf(name, noteEnding)); err != nil {
		return err
	}
	return s.Disk.Delete(fileOf(name, contentEnding))
}
