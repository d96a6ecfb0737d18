package sim

import (
	"io/fs"
	"path"
	"testing/fstest"

	"github.com/hkctl/hkctl/agent/host/memhost"
)

// rootFS is a machine's files as os.DirFS("/") would give them.
type rootFS struct{ machine *memhost.Machine }

// Open serves a view of one file, or of one folder and its entries.
func (r rootFS) Open(name string) (fs.File, error) {
	view := fstest.MapFS{}
	if file := r.file(name); file != nil && fs.ValidPath(name) {
		view[name] = file
		if file.Mode.IsDir() {
			children, _ := r.machine.Host().Files.List(path.Join("/", name)) // It may just have gone.
			for _, child := range children {
				if entry := r.file(path.Join(name, child)); entry != nil {
					view[path.Join(name, child)] = entry
				}
			}
		}
	}
	return view.Open(name)
}

func (r rootFS) file(name string) *fstest.MapFile {
	name = path.Join("/", name)
	info, statErr := r.machine.Host().Files.Stat(name)
	data, readErr := r.machine.ReadFile(name)
	if statErr != nil || readErr != nil {
		return nil
	}
	return &fstest.MapFile{Data: data, Mode: info.Mode &^ fs.ModeSymlink}
}
