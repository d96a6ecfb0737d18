package disk

import (
	"errors"
	"io/fs"
	"path"
)

// FilesIn returns the first few files at or below a path, and passes over what skip names.
// A link counts as a file, and an empty folder does not.
func (d Disk) FilesIn(name string, skip func(string) bool) ([]string, error) {
	const enough = 3
	var files []string
	for pending := []string{name}; len(pending) > 0 && len(files) < enough; pending = pending[1:] {
		next := pending[0]
		if skip(next) {
			continue
		}
		info, err := d.Stat(next)
		if err == nil && !info.Mode.IsDir() {
			files = append(files, next)
			continue
		}
		var children []string
		if err == nil {
			children, err = d.List(next)
		}
		if err != nil && !errors.Is(err, fs.ErrNotExist) {
			return nil, err
		}
		for _, child := range children {
			pending = append(pending, path.Join(next, child))
		}
	}
	return files, nil
}
