// Package assets builds and caches the heavy things that the lab's machines are made of:
// a Debian root filesystem, Kubernetes' programs, etcd and container images.
package assets

import (
	"bytes"
	"context"
	"fmt"
	"io"
	"os"
	"os/exec"
	"path/filepath"
	"strings"
	"time"

	"github.com/gofrs/flock"
)

// Cache is a folder of assets that several processes may share.
type Cache struct {
	// Dir is the folder.
	Dir string
	// Progress is told of each build before it starts, since some take minutes.
	Progress io.Writer
}

// OpenCache returns the cache named by HKCTL_CACHE, or else the one in the user's cache folder.
func OpenCache(progress io.Writer) (Cache, error) {
	dir := os.Getenv("HKCTL_CACHE")
	if dir == "" {
		user, err := os.UserCacheDir()
		if err != nil {
			return Cache{}, fmt.Errorf("find the cache folder: %w; set HKCTL_CACHE", err)
		}
		dir = filepath.Join(user, "hkctl")
	}
	dir, err := filepath.Abs(dir)
	if err != nil {
		return Cache{}, err
	}
	if err := os.MkdirAll(dir, 0o755); err != nil {
		return Cache{}, fmt.Errorf("make the cache folder: %w; set HKCTL_CACHE", err)
	}
	if progress == nil {
		progress = io.Discard
	}
	return Cache{Dir: dir, Progress: progress}, nil
}

// Ensure returns the folder called name, and first has build fill it if it is missing.
// The folder appears whole or not at all, and only one process builds it.
func (c Cache) Ensure(ctx context.Context, name, what string, build func(dir string) error) (string, error) {
	dir := filepath.Join(c.Dir, name)
	if exists(dir) {
		return dir, nil
	}
	unlock, err := c.lock(ctx, name)
	if err != nil {
		return "", fmt.Errorf("wait for another process to set up %s: %w", what, err)
	}
	defer unlock()
	if exists(dir) {
		return dir, nil
	}
	fmt.Fprintf(c.Progress, "lab: setting up %s (once; kept in %s)\n", what, c.Dir)
	partial := dir + ".partial"
	if err := os.RemoveAll(partial); err != nil {
		return "", err
	}
	if err := os.Mkdir(partial, 0o755); err != nil {
		return "", err
	}
	defer os.RemoveAll(partial)
	if err := build(partial); err != nil {
		return "", fmt.Errorf("set up %s: %w", what, err)
	}
	return dir, os.Rename(partial, dir)
}

func (c Cache) lock(ctx context.Context, name string) (unlock func(), err error) {
	lock := flock.New(filepath.Join(c.Dir, name+".lock"))
	if _, err := lock.TryLockContext(ctx, 100*time.Millisecond); err != nil {
		return nil, err
	}
	return func() { _ = lock.Unlock() }, nil
}

func exists(path string) bool {
	_, err := os.Stat(path)
	return err == nil
}

// Run runs a command to its end. Its error carries the last lines of the command's output.
func Run(cmd *exec.Cmd) error {
	var out bytes.Buffer
	cmd.Stdout, cmd.Stderr = &out, &out
	if err := cmd.Run(); err != nil {
		const keep = 15
		lines := strings.Split(strings.TrimSpace(out.String()), "\n")
		return fmt.Errorf("%s: %w\n%s", filepath.Base(cmd.Path), err, strings.Join(lines[max(0, len(lines)-keep):], "\n"))
	}
	return nil
}
