package sim

import (
	"context"
	"io"
	"io/fs"
	"path"
	"slices"
	"strings"
	"sync"

	"github.com/hkctl/hkctl/agent/host"
	"github.com/hkctl/hkctl/agent/host/memhost"
	"github.com/hkctl/hkctl/lab/watch"
)

// watchedDisk is the agent's way to its files and its commands. It tells the watch what they remove or hide.
type watchedDisk struct {
	host.Files
	machine *memhost.Machine
	watch   *watch.Watch
	on      watch.Machine
	// made has the paths at which there was nothing until the agent wrote.
	made sync.Map
	used sync.Once
}

func (d *watchedDisk) use() { d.used.Do(func() { d.watch.Blank(d.on, false) }) }

// Host returns the machine as its agent gets it.
func (d *watchedDisk) Host() host.Host {
	h := d.machine.Host()
	h.Files, h.Commands = d, d
	return h
}

// filesIn lists the regular files at and below a path.
func (d *watchedDisk) filesIn(name string) (files []string) {
	info, err := d.Stat(name)
	if err != nil || !info.Mode.IsDir() && !info.Mode.IsRegular() {
		return nil
	} else if info.Mode.IsRegular() {
		return []string{name}
	}
	children, _ := d.List(name) // It may just have gone.
	for _, child := range children {
		files = append(files, d.filesIn(path.Join(name, child))...)
	}
	return files
}

func (d *watchedDisk) othersIn(name string) []string {
	return slices.DeleteFunc(d.filesIn(name), func(file string) bool { _, made := d.made.Load(file); return made })
}

func (d *watchedDisk) claim(name string) {
	d.use()
	if !d.machine.Exists(name) {
		d.made.Store(name, true)
	}
}

func (d *watchedDisk) Create(name string, mode fs.FileMode) (io.WriteCloser, error) {
	d.claim(name)
	return d.Files.Create(name, mode)
}

func (d *watchedDisk) Link(existing, name string) error {
	d.claim(name)
	return d.Files.Link(existing, name)
}

// Rename keeps whose a file is. One that takes the place of someone else's is theirs.
func (d *watchedDisk) Rename(from, to string) error {
	files, replaces := d.filesIn(from), d.machine.Exists(to)
	if err := d.Files.Rename(from, to); err != nil {
		return err
	}
	for _, file := range files {
		if _, made := d.made.LoadAndDelete(file); !replaces && (made || watch.IsHkctls(file)) {
			d.made.Store(to+strings.TrimPrefix(file, from), true)
		}
	}
	return nil
}

func (d *watchedDisk) Remove(name string) error    { return d.remove(name, d.Files.Remove) }
func (d *watchedDisk) RemoveAll(name string) error { return d.remove(name, d.Files.RemoveAll) }

func (d *watchedDisk) remove(name string, do func(string) error) error {
	files := d.filesIn(name)
	if err := do(name); err != nil {
		return err
	}
	for _, file := range files {
		if _, made := d.made.LoadAndDelete(file); !made {
			d.watch.Removed(d.on, file)
		}
	}
	return nil
}

// Run implements host.Commands.
func (d *watchedDisk) Run(ctx context.Context, c host.Command) (int, error) {
	d.use()
	succeeded := func() {}
	switch dir := c.Argv[len(c.Argv)-1]; c.Argv[0] {
	case "mount":
		before := d.filesIn(dir)
		succeeded = func() { d.watch.Mounted(d.on, dir, before, d.filesIn(dir)) }
	case "umount":
		device, files := d.deviceAt(dir), d.othersIn(dir)
		succeeded = func() { d.watch.Unmounted(d.on, device, files) }
	}
	status, err := d.machine.Host().Commands.Run(ctx, c)
	if status == 0 && err == nil {
		succeeded()
	}
	return status, err
}

func (d *watchedDisk) deviceAt(dir string) (device string) {
	mounts, _ := d.machine.ReadFile("/proc/self/mounts") // A machine that runs has it.
	for line := range strings.Lines(string(mounts)) {
		if fields := strings.Fields(line); len(fields) > 1 && fields[1] == strings.ReplaceAll(dir, " ", `\040`) {
			device = fields[0]
		}
	}
	return device
}

// AgentHost returns a server's machine as its agent gets it, so that a test can stand in for an agent gone wrong.
func (b *Backend) AgentHost(id int64) (host.Host, error) {
	g, err := b.guest(id)
	if err != nil {
		return host.Host{}, err
	}
	return g.disk.Host(), nil
}
