package systemd

import (
	"encoding/json"
	"errors"
	"os"
	"path/filepath"

	"github.com/gofrs/flock"
)

// workdir is one lab's scratch folder and cgroup. Namespaces, machines and disks die with the
// process; these two do not, so the next lab sweeps those whose lock nobody holds.
type workdir struct {
	path   string
	cgroup cgroup
	lock   *flock.Flock
}

const (
	workdirLock    = "lock"
	workdirCgroups = "cgroups.json"
)

// newWorkdir sweeps what dead labs left in parent, then makes a folder there for this one.
func newWorkdir(parent string, under cgroup) (*workdir, error) {
	if err := os.MkdirAll(parent, 0o700); err != nil {
		return nil, err
	}
	// Without this lock, a folder that is not yet locked would look dead to another lab.
	sweeping := flock.New(parent + ".lock")
	if err := sweeping.Lock(); err != nil {
		return nil, err
	}
	defer sweeping.Close()
	sweep(parent)

	path, err := os.MkdirTemp(parent, "hk-lab-")
	if err != nil {
		return nil, err
	}
	w := &workdir{path: path, cgroup: under.child(filepath.Base(path)), lock: flock.New(filepath.Join(path, workdirLock))}
	record, err := json.Marshal(w.cgroup)
	if err == nil {
		err = errors.Join(w.lock.Lock(), os.WriteFile(filepath.Join(path, workdirCgroups), record, 0o600))
	}
	if err == nil {
		err = w.cgroup.create()
	}
	if err != nil {
		return nil, errors.Join(err, w.remove())
	}
	return w, nil
}

// sweep does what it can. What resists is tried again by the next lab.
func sweep(parent string) {
	entries, _ := os.ReadDir(parent)
	for _, entry := range entries {
		path := filepath.Join(parent, entry.Name())
		dead := &workdir{path: path, lock: flock.New(filepath.Join(path, workdirLock))}
		if free, _ := dead.lock.TryLock(); !free {
			continue
		}
		record, _ := os.ReadFile(filepath.Join(path, workdirCgroups))
		_ = json.Unmarshal(record, &dead.cgroup) // With no record, no cgroup was made.
		_ = dead.remove()
	}
}

func (w *workdir) remove() error {
	defer w.lock.Close()
	if err := w.cgroup.remove(); err != nil {
		return err
	}
	return os.RemoveAll(w.path)
}
