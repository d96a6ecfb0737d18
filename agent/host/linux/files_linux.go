package linux

import (
	"errors"
	"io"
	"io/fs"
	"os"
	"path/filepath"
	"syscall"

	"github.com/hkctl/hkctl/agent/host"
)

type files struct{}

func (files) Stat(path string) (host.FileInfo, error) {
	info, err := os.Lstat(path)
	if err != nil {
		return host.FileInfo{}, err
	}
	stat := info.Sys().(*syscall.Stat_t)
	found := host.FileInfo{Mode: info.Mode(), Size: info.Size(), Inode: stat.Ino, Changed: stat.Ctim.Nano()}
	found.Owner = host.Owner{UID: int(stat.Uid), GID: int(stat.Gid)}
	if info.Mode()&fs.ModeSymlink != 0 {
		found.Target, err = os.Readlink(path)
	}
	return found, err
}

// Open does not wait for a writer, should the path be a named pipe.
func (files) Open(path string) (io.ReadSeekCloser, error) {
	file, err := os.OpenFile(path, os.O_RDONLY|syscall.O_NONBLOCK, 0)
	if err != nil {
		return nil, err
	}
	return file, nil
}

func (files) List(dir string) ([]string, error) {
	entries, err := os.ReadDir(dir)
	names := make([]string, len(entries))
	for i, entry := range entries {
		names[i] = entry.Name()
	}
	return names, err
}

type syncedFile struct{ *os.File }

func (f syncedFile) Close() error { return errors.Join(f.Sync(), f.File.Close()) }

// Create never writes through an existing name, which may be a link to something else.
func (files) Create(path string, mode fs.FileMode) (io.WriteCloser, error) {
	if err := os.Remove(path); err != nil && !errors.Is(err, fs.ErrNotExist) {
		return nil, err
	}
	file, err := os.OpenFile(path, os.O_WRONLY|os.O_CREATE|os.O_EXCL, mode)
	if err != nil {
		return nil, err
	}
	if err := file.Chmod(mode); err != nil { // The umask may have taken bits away.
		_ = file.Close()
		return nil, err
	}
	return syncedFile{file}, nil
}

func (files) Set(path, value string) error {
	file, err := os.OpenFile(path, os.O_WRONLY|os.O_TRUNC, 0)
	if err != nil {
		return err
	}
	_, err = file.WriteString(value + "\n")
	return errors.Join(err, file.Close())
}

func (files) Rename(from, to string) error {
	if err := os.Rename(from, to); err != nil {
		return err
	}
	dir, err := os.Open(filepath.Dir(to))
	if err != nil {
		return err
	}
	return syncedFile{dir}.Close()
}

func (files) Chown(path string, owner host.Owner) error {
	return os.Lchown(path, owner.UID, owner.GID)
}

func (files) MkdirAll(dir string, mode fs.FileMode) error { return os.MkdirAll(dir, mode) }
func (files) Chmod(path string, mode fs.FileMode) error   { return os.Chmod(path, mode) }
func (files) Link(existing, path string) error            { return os.Link(existing, path) }
func (files) Symlink(target, path string) error           { return os.Symlink(target, path) }
func (files) Remove(path string) error                    { return os.Remove(path) }
func (files) RemoveAll(path string) error                 { return os.RemoveAll(path) }
