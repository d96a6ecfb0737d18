// Package disk reads a host's files, and replaces them atomically and with the
// label that the SELinux policy asks for.
package disk

import (
	"bytes"
	"context"
	"crypto/sha256"
	"encoding/hex"
	"errors"
	"fmt"
	"io"
	"io/fs"
	"path"
	"strings"

	"github.com/hkctl/hkctl/agent/host"
	"github.com/hkctl/hkctl/agent/internal/fault"
	pb "github.com/hkctl/hkctl/proto/hkctl/v1"
)

// Disk is a host's files and their labels.
type Disk struct {
	host.Files
	selinux host.SELinux
}

// Of returns a host's disk.
func Of(h host.Host) Disk { return Disk{h.Files, h.SELinux} }

// Source writes a file's content.
type Source func(w io.Writer) error

const readLimit = 32 << 20

// Read returns a small file's content.
func (d Disk) Read(name string) ([]byte, error) {
	file, err := d.Open(name)
	if err != nil {
		return nil, err
	}
	defer file.Close()
	return io.ReadAll(io.LimitReader(file, readLimit))
}

// Holds reports whether a file has exactly this content. It reads through a buffer of
// the caller's, since every pass asks it of every file.
func (d Disk) Holds(name string, content, buffer []byte) bool {
	file, err := d.Open(name)
	if err != nil {
		return false
	}
	defer file.Close()
	for {
		n, err := file.Read(buffer)
		var same bool
		if content, same = bytes.CutPrefix(content, buffer[:n]); !same || err != nil {
			return same && errors.Is(err, io.EOF) && len(content) == 0
		}
	}
}

// Exists reports whether anything is at a path.
func (d Disk) Exists(name string) bool {
	_, err := d.Stat(name)
	return err == nil
}

// Delete removes a file, if it is there.
func (d Disk) Delete(name string) error {
	if err := d.Remove(name); !errors.Is(err, fs.ErrNotExist) {
		return err
	}
	return nil
}

// Copy is the source that reads another file.
func (d Disk) Copy(name string) Source {
	return func(w io.Writer) error {
		file, err := d.Open(name)
		if err != nil {
			return err
		}
		defer file.Close()
		_, err = io.Copy(w, file)
		return err
	}
}

// Hash returns a file's SHA-256 in hex.
func (d Disk) Hash(name string) (string, error) {
	hash := sha256.New()
	err := d.Copy(name)(hash)
	return hex.EncodeToString(hash.Sum(nil)), err
}

// Checked is a source that fails unless its content has this SHA-256. The
// subject names where it came from.
func Checked(source Source, want, subject string) Source {
	return func(w io.Writer) error {
		hash := sha256.New()
		if err := source(io.MultiWriter(w, hash)); err != nil {
			return err
		}
		if got := hex.EncodeToString(hash.Sum(nil)); !strings.EqualFold(got, want) {
			return &fault.Error{Cause: pb.Cause_CAUSE_CHECKSUM, Subject: subject, Err: fmt.Errorf("%s has SHA-256 %s, not %s", subject, got, want)}
		}
		return nil
	}
}

// Write replaces a file.
func (d Disk) Write(ctx context.Context, name string, content []byte, mode fs.FileMode) error {
	return d.Install(ctx, name, mode, func(w io.Writer) error {
		_, err := bytes.NewReader(content).WriteTo(w)
		return err
	})
}

// Install replaces a file, or leaves it as it was.
func (d Disk) Install(ctx context.Context, name string, mode fs.FileMode, source Source) error {
	if err := d.Stage(ctx, name, mode, source); err != nil {
		return err
	}
	return d.Commit(name)
}

// InstallFor is Install for a file that may be another user's.
func (d Disk) InstallFor(ctx context.Context, name string, owner host.Owner, mode fs.FileMode, source Source) error {
	if err := d.Stage(ctx, name, 0o600, source); err != nil {
		return err
	}
	if err := d.SetAccess(staged(name), owner, mode); err != nil {
		return err
	}
	return d.Commit(name)
}

// SetAccess sets the mode last, since a change of owner clears the setuid bit.
func (d Disk) SetAccess(name string, owner host.Owner, mode fs.FileMode) error {
	if err := d.Chown(name, owner); err != nil {
		return err
	}
	return d.Chmod(name, mode&^fs.ModeType)
}

// staged is beside the file, since a rename keeps the label of the folder that
// a file was made in. Its ending keeps k3s from reading it as a drop-in.
func staged(name string) string {
	return path.Join(path.Dir(name), "."+path.Base(name)+".hkctl-staged")
}

// Stage prepares a file's replacement, label included, for Commit.
func (d Disk) Stage(ctx context.Context, name string, mode fs.FileMode, source Source) (err error) {
	if err := d.MkdirAll(path.Dir(name), 0o755); err != nil {
		return err
	}
	file, err := d.Create(staged(name), mode)
	if err != nil {
		return err
	}
	err = source(file)
	if closeErr := file.Close(); err == nil {
		err = closeErr
	}
	if err == nil {
		err = d.labelAs(ctx, staged(name), name, false)
	}
	if err != nil {
		_ = d.Remove(staged(name))
	}
	return err
}

// Commit puts a staged file in place.
func (d Disk) Commit(name string) error {
	if info, err := d.Stat(name); err == nil && info.Mode.IsDir() {
		// Only an empty folder gives way: a full one may be somebody's data.
		if err := d.Remove(name); err != nil {
			_ = d.Remove(staged(name))
			return fmt.Errorf("%s is a folder, and should be a file; move it away: %w", name, err)
		}
	}
	return d.Rename(staged(name), name)
}

// SetLink replaces whatever is at a path with a symbolic link.
func (d Disk) SetLink(name, target string) error {
	if err := errors.Join(d.MkdirAll(path.Dir(name), 0o755), d.Delete(staged(name))); err != nil {
		return err
	}
	if err := d.Symlink(target, staged(name)); err != nil {
		return err
	}
	return d.Commit(name)
}
