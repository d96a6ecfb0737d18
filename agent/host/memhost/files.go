package memhost

import (
	"bytes"
	"io"
	"io/fs"
	"path"
	"slices"
	"strings"
	"syscall"

	"github.com/hkctl/hkctl/agent/host"
)

type inode struct {
	number  uint64
	changed int64
	mode    fs.FileMode
	data    []byte
	target  string
	label   string
	owner   host.Owner
}

// WriteFile makes or replaces a file and its folders, even on a full disk. It
// keeps data, which the caller must not change.
func (m *Machine) WriteFile(name string, data []byte, mode fs.FileMode) {
	m.locked(func() { m.put(name, data, mode) })
}

// ReadFile returns a file's content, which the caller must not change.
func (m *Machine) ReadFile(name string) ([]byte, error) {
	m.mu.Lock()
	defer m.mu.Unlock()
	node, err := m.follow(name)
	if err != nil {
		return nil, err
	}
	return node.data, nil
}

// Exists reports whether there is a file, folder or link at a path.
func (m *Machine) Exists(name string) bool {
	m.mu.Lock()
	defer m.mu.Unlock()
	return m.files[name] != nil
}

// RemoveAll deletes a file or a whole tree.
func (m *Machine) RemoveAll(name string) { m.locked(func() { m.removeTree(name) }) }

func (m *Machine) touch(node *inode) {
	m.lastTick++
	node.changed = m.lastTick
}

func (m *Machine) add(name string, node *inode) *inode {
	m.touch(node)
	node.number, node.label = uint64(m.lastTick), defaultLabel
	if parent := m.files[path.Dir(name)]; parent != nil && m.onVolume(name) {
		node.label = parent.label
	}
	m.files[name] = node
	return node
}

func (m *Machine) put(name string, data []byte, mode fs.FileMode) {
	m.makeFolders(path.Dir(name), 0o755)
	m.add(name, &inode{mode: mode, data: data})
}

func (m *Machine) makeFolders(dir string, mode fs.FileMode) {
	if m.files[dir] != nil {
		return
	}
	if parent := path.Dir(dir); parent != dir {
		m.makeFolders(parent, mode)
	}
	m.add(dir, &inode{mode: mode | fs.ModeDir})
}

func (m *Machine) removeTree(root string) {
	for name := range m.files {
		if within(name, root) {
			delete(m.files, name)
		}
	}
}

func within(name, root string) bool {
	rest, ok := strings.CutPrefix(name, root)
	return ok && (rest == "" || rest[0] == '/')
}

func (m *Machine) find(name string) (*inode, error) {
	if node := m.files[name]; node != nil {
		return node, nil
	}
	return nil, &fs.PathError{Op: "open", Path: name, Err: syscall.ENOENT}
}

func (m *Machine) follow(name string) (*inode, error) {
	for range 8 {
		node, err := m.find(name)
		if err != nil || node.target == "" {
			return node, err
		}
		if path.IsAbs(node.target) {
			name = node.target
		} else {
			name = path.Join(path.Dir(name), node.target)
		}
	}
	return nil, &fs.PathError{Op: "open", Path: name, Err: syscall.ELOOP}
}

// vacant checks that a new entry could be made at a path.
func (m *Machine) vacant(name string) error {
	if m.files[name] != nil {
		return &fs.PathError{Op: "create", Path: name, Err: syscall.EEXIST}
	}
	_, err := m.find(path.Dir(name))
	return err
}

func (m *Machine) children(dir string) []string {
	var names []string
	for name := range m.files {
		if name != dir && path.Dir(name) == dir {
			names = append(names, path.Base(name))
		}
	}
	slices.Sort(names)
	return names
}

type files struct{ *Machine }

func (m files) Stat(name string) (host.FileInfo, error) {
	m.mu.Lock()
	defer m.mu.Unlock()
	node, err := m.find(name)
	if err != nil {
		return host.FileInfo{}, err
	}
	return host.FileInfo{Mode: node.mode, Size: int64(len(node.data)), Inode: node.number, Changed: node.changed, Target: node.target, Owner: node.owner}, nil
}

type reader struct{ *bytes.Reader }

func (reader) Close() error { return nil }

func (m files) Open(name string) (io.ReadSeekCloser, error) {
	data, err := m.ReadFile(name)
	if err != nil {
		return nil, err
	}
	return reader{bytes.NewReader(data)}, nil
}

func (m files) List(dir string) ([]string, error) {
	m.mu.Lock()
	defer m.mu.Unlock()
	if _, err := m.find(dir); err != nil {
		return nil, err
	}
	return m.children(dir), nil
}

type writer struct {
	machine *Machine
	name    string
	node    *inode
}

func (w writer) Write(data []byte) (int, error) {
	w.machine.mu.Lock()
	defer w.machine.mu.Unlock()
	if w.machine.diskFull {
		return 0, &fs.PathError{Op: "write", Path: w.name, Err: syscall.ENOSPC}
	}
	w.node.data = append(w.node.data, data...)
	w.machine.touch(w.node)
	return len(data), nil
}

func (writer) Close() error { return nil }

func (m files) Create(name string, mode fs.FileMode) (io.WriteCloser, error) {
	m.mu.Lock()
	defer m.mu.Unlock()
	if _, err := m.find(path.Dir(name)); err != nil {
		return nil, err
	}
	return writer{m.Machine, name, m.add(name, &inode{mode: mode})}, nil
}

func (m files) Set(name, value string) error {
	m.mu.Lock()
	defer m.mu.Unlock()
	if !isKernelPath(name) {
		return &fs.PathError{Op: "write", Path: name, Err: syscall.EINVAL}
	}
	m.put(name, []byte(value+"\n"), 0o644)
	return nil
}

func (m files) MkdirAll(dir string, mode fs.FileMode) error {
	m.locked(func() { m.makeFolders(dir, mode) })
	return nil
}

func (m files) Chmod(name string, mode fs.FileMode) error {
	m.mu.Lock()
	defer m.mu.Unlock()
	node, err := m.follow(name)
	if err != nil {
		return err
	}
	node.mode = node.mode.Type() | mode
	m.touch(node)
	return nil
}

func (m files) Chown(name string, owner host.Owner) error {
	m.mu.Lock()
	defer m.mu.Unlock()
	node, err := m.find(name)
	if err != nil {
		return err
	}
	node.owner = owner
	if node.mode.IsRegular() {
		node.mode &^= fs.ModeSetuid | fs.ModeSetgid
	}
	m.touch(node)
	return nil
}

func (m files) Rename(from, to string) error {
	m.mu.Lock()
	defer m.mu.Unlock()
	return m.rename(from, to)
}

func (m *Machine) rename(from, to string) error {
	node, err := m.find(from)
	if err != nil {
		return err
	}
	if _, err := m.find(path.Dir(to)); err != nil {
		return err
	}
	if old := m.files[to]; old != nil && old.mode.IsDir() {
		return &fs.PathError{Op: "rename", Path: to, Err: syscall.EEXIST}
	}
	if m.mountOf(from) != m.mountOf(to) {
		return &fs.PathError{Op: "rename", Path: from, Err: syscall.EXDEV}
	}
	m.touch(node)
	moved := map[string]*inode{}
	for name, node := range m.files {
		if within(name, from) {
			moved[to+name[len(from):]] = node
			delete(m.files, name)
		}
	}
	for name, node := range moved {
		m.files[name] = node
	}
	return nil
}

func (m files) Link(existing, name string) error {
	m.mu.Lock()
	defer m.mu.Unlock()
	node, err := m.find(existing)
	if err != nil {
		return err
	}
	if err := m.vacant(name); err != nil {
		return err
	}
	m.touch(node)
	m.files[name] = node
	return nil
}

func (m files) Symlink(target, name string) error {
	m.mu.Lock()
	defer m.mu.Unlock()
	if err := m.vacant(name); err != nil {
		return err
	}
	m.add(name, &inode{mode: fs.ModeSymlink | 0o777, target: target})
	return nil
}

func (m files) RemoveAll(name string) error {
	m.Machine.RemoveAll(name)
	return nil
}

func (m files) Remove(name string) error {
	m.mu.Lock()
	defer m.mu.Unlock()
	node, err := m.find(name)
	if err != nil {
		return err
	}
	if node.mode.IsDir() && len(m.children(name)) > 0 {
		return &fs.PathError{Op: "remove", Path: name, Err: syscall.ENOTEMPTY}
	}
	delete(m.files, name)
	return nil
}

func isKernelPath(path string) bool {
	return strings.HasPrefix(path, "/proc/") || strings.HasPrefix(path, "/sys/")
}
