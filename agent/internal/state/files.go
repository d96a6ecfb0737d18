package state

import (
	"errors"
	"os"
	"path/filepath"
)

// writeFile replaces a file by write, sync and rename.
func (s *Store) writeFile(name string, data []byte) error {
	if err := os.MkdirAll(s.dir, 0o700); err != nil {
		return err
	}
	name = filepath.Join(s.dir, name)
	file, err := os.OpenFile(name+".new", os.O_WRONLY|os.O_CREATE|os.O_TRUNC, 0o600)
	if err != nil {
		return err
	}
	_, err = file.Write(data)
	if err = errors.Join(err, syncAndClose(file)); err != nil {
		_ = os.Remove(file.Name())
		return err
	}
	if err := os.Rename(file.Name(), name); err != nil {
		return err
	}
	dir, err := os.Open(s.dir)
	if err != nil {
		return err
	}
	return syncAndClose(dir)
}

func syncAndClose(file *os.File) error {
	return errors.Join(file.Sync(), file.Close())
}
