package systemd

import (
	"errors"
	"fmt"
	"io/fs"
	"os"
	"path/filepath"
	"slices"
	"strconv"
	"strings"
	"time"
)

// hierarchy is one mounted cgroup tree: the only one under cgroup v2, one of several under v1.
type hierarchy struct {
	// Mount is where it is mounted, on the host and in a machine alike.
	Mount string
	// Controllers is the v1 list, such as "cpu,cpuacct" or "name=systemd"; empty for v2.
	Controllers string
	// Dir is the group in question.
	Dir string
}

// cgroup is one group in every hierarchy.
type cgroup []hierarchy

const cgroupRoot = "/sys/fs/cgroup"

// parentCgroup returns the group under which a lab may make its own.
func parentCgroup() (cgroup, error) {
	mounts, err := os.ReadFile("/proc/self/mounts")
	if err != nil {
		return nil, err
	}
	own, err := os.ReadFile("/proc/self/cgroup")
	if err != nil {
		return nil, err
	}
	group := parseCgroups(string(mounts), string(own))
	if len(group) == 0 {
		return nil, errors.New("no cgroups are mounted in " + cgroupRoot)
	}
	return group, nil
}

// parseCgroups picks the caller's own group under v1, so that its limits still apply. Under v2 a
// group that holds processes cannot hand controllers down, so it picks the root.
func parseCgroups(mounts, own string) cgroup {
	var group cgroup
	for member := range strings.Lines(own) {
		parts := strings.SplitN(strings.TrimSpace(member), ":", 3)
		if len(parts) != 3 {
			continue
		}
		controllers, path := parts[1], parts[2]
		first, _, _ := strings.Cut(controllers, ",")
		for line := range strings.Lines(mounts) {
			f := strings.Fields(line)
			if len(f) < 4 || (f[1] != cgroupRoot && filepath.Dir(f[1]) != cgroupRoot) {
				continue
			}
			if f[2] == "cgroup2" && controllers == "" || f[2] == "cgroup" && slices.Contains(strings.Split(f[3], ","), first) {
				if f[1] == cgroupRoot {
					path = "/"
				}
				group = append(group, hierarchy{Mount: f[1], Controllers: controllers, Dir: filepath.Join(f[1], path)})
				break
			}
		}
	}
	return group
}

// child names a group below this one.
func (c cgroup) child(name string) cgroup {
	child := slices.Clone(c)
	for i := range child {
		child[i].Dir = filepath.Join(child[i].Dir, name)
	}
	return child
}

// create makes the group, with every resource that its parent has.
func (c cgroup) create() error {
	for _, h := range c {
		parent := filepath.Dir(h.Dir)
		if h.Mount == cgroupRoot {
			available, _ := os.ReadFile(filepath.Join(parent, "cgroup.controllers"))
			for _, name := range strings.Fields(string(available)) {
				// Some cannot be handed down, and the kubelet names any that it misses.
				_ = writeControl(filepath.Join(parent, "cgroup.subtree_control"), "+"+name)
			}
		}
		if err := os.Mkdir(h.Dir, 0o755); err != nil && !os.IsExist(err) {
			return fmt.Errorf("make a cgroup: %w", err)
		}
		if !slices.Contains(strings.Split(h.Controllers, ","), "cpuset") {
			continue
		}
		for _, name := range []string{"cpuset.cpus", "cpuset.mems"} {
			value, err := os.ReadFile(filepath.Join(parent, name))
			if err != nil {
				return err
			}
			if err := writeControl(filepath.Join(h.Dir, name), string(value)); err != nil {
				return err
			}
		}
	}
	return nil
}

func (c cgroup) add(pid int) error {
	for _, h := range c {
		if err := writeControl(filepath.Join(h.Dir, "cgroup.procs"), strconv.Itoa(pid)); err != nil {
			return fmt.Errorf("join a cgroup: %w", err)
		}
	}
	return nil
}

// groups lists the group and all below it, parents first.
func (c cgroup) groups() []string {
	var dirs []string
	for _, h := range c {
		_ = filepath.WalkDir(h.Dir, func(path string, d fs.DirEntry, err error) error {
			if err == nil && d.IsDir() {
				dirs = append(dirs, path)
			}
			return nil
		})
	}
	return dirs
}

// thaw wakes processes that runc froze: under v1 they cannot even be killed.
func (c cgroup) thaw() {
	for _, h := range c {
		if h.Controllers == "freezer" {
			for _, dir := range (cgroup{h}).groups() {
				_ = writeControl(filepath.Join(dir, "freezer.state"), "THAWED")
			}
		}
	}
}

// remove deletes the group and all below it. It allows for processes that are still dying.
func (c cgroup) remove() error {
	deadline := time.Now().Add(30 * time.Second)
	for {
		var failed error
		for _, dir := range slices.Backward(c.groups()) {
			if err := os.Remove(dir); err != nil && !os.IsNotExist(err) {
				failed = err
			}
		}
		if failed == nil || time.Now().After(deadline) {
			return failed
		}
		c.thaw()
		time.Sleep(20 * time.Millisecond)
	}
}
