// Package home keeps an operator's credentials on their own machine, one file a cluster.
package home

import (
	"errors"
	"io/fs"
	"os"
	"path/filepath"
	"runtime"
	"strings"
	"syscall"

	"github.com/google/renameio/v2"

	"github.com/hkctl/hkctl/controller/internal/model/finding"
)

// Home is the folder that HKCTL_HOME names. It is made at the first write.
type Home struct{ Dir string }

// Locate returns HKCTL_HOME or, if that is not set, hkctl's place in the user's config folder.
func Locate(getenv func(string) string) (Home, error) {
	switch user := getenv("HOME"); {
	case getenv("HKCTL_HOME") != "":
		return Home{getenv("HKCTL_HOME")}, nil
	case runtime.GOOS != "darwin" && filepath.IsAbs(getenv("XDG_CONFIG_HOME")):
		return Home{filepath.Join(getenv("XDG_CONFIG_HOME"), "hkctl")}, nil
	case user == "":
		return Home{}, finding.CredentialsUnusable.Errorf("neither HKCTL_HOME nor HOME is set, so there is no place for credentials")
	case runtime.GOOS == "darwin":
		return Home{filepath.Join(user, "Library", "Application Support", "hkctl")}, nil
	default:
		return Home{filepath.Join(user, ".config", "hkctl")}, nil
	}
}

func (h Home) folder() string { return filepath.Join(h.Dir, "clusters") }

// Path returns a cluster's file. The ID in it keeps clusters of one name apart.
func (h Home) Path(c *Cluster) string { return filepath.Join(h.folder(), c.Name+"."+c.ID+".json") }

func unusable(doing string, err error) error {
	if err == nil {
		return nil
	}
	return finding.CredentialsUnusable.Errorf("%s: %v", doing, err)
}

// Clusters returns the saved clusters of this name, or all of them for "".
func (h Home) Clusters(name string) ([]*Cluster, error) {
	entries, err := os.ReadDir(h.folder())
	if err != nil && !errors.Is(err, fs.ErrNotExist) {
		return nil, unusable("list the saved clusters", err)
	}
	var clusters []*Cluster
	for _, entry := range entries {
		prefix, _, _ := strings.Cut(entry.Name(), ".")
		if prefix == "" || filepath.Ext(entry.Name()) != ".json" || name != "" && prefix != name {
			continue
		}
		path := filepath.Join(h.folder(), entry.Name())
		data, err := os.ReadFile(path)
		if err != nil {
			return nil, unusable("read credentials", err)
		}
		cluster, err := Decode(data)
		if err != nil {
			return nil, unusable("read "+path, err)
		}
		clusters = append(clusters, cluster)
	}
	return clusters, nil
}

// Save writes a cluster's file whole or not at all, readable by its owner alone.
func (h Home) Save(c *Cluster) error {
	if c.Transient {
		return nil
	}
	if err := os.MkdirAll(h.folder(), 0o700); err != nil {
		return unusable("save credentials", err)
	}
	err := renameio.WriteFile(h.Path(c), c.Encode(), 0o600, renameio.WithStaticPermissions(0o600), renameio.IgnoreUmask(), renameio.WithTempDir(h.folder()))
	if err != nil {
		return unusable("save credentials", err)
	}
	// Servers are made on the strength of this file, so its name must survive a power cut too.
	folder, err := os.Open(h.folder())
	if err != nil {
		return unusable("save credentials", err)
	}
	return unusable("save credentials", errors.Join(folder.Sync(), folder.Close()))
}

// Remove forgets a cluster.
func (h Home) Remove(c *Cluster) error {
	if c.Transient {
		return nil
	}
	if err := os.Remove(h.Path(c)); !errors.Is(err, fs.ErrNotExist) {
		return unusable("remove credentials", err)
	}
	return nil
}

// Lock keeps every other hkctl on this machine from starting the cluster of
// this name in this project, until unlock is called or the process ends.
func (h Home) Lock(name, project string) (unlock func(), err error) {
	folder := filepath.Join(h.Dir, "locks")
	if err := os.MkdirAll(folder, 0o700); err != nil {
		return nil, unusable("lock the cluster", err)
	}
	file, err := os.OpenFile(filepath.Join(folder, name+"."+project), os.O_CREATE|os.O_RDWR, 0o600)
	if err != nil {
		return nil, unusable("lock the cluster", err)
	}
	if err := syscall.Flock(int(file.Fd()), syscall.LOCK_EX|syscall.LOCK_NB); err != nil {
		file.Close()
		if errors.Is(err, syscall.EWOULDBLOCK) {
			return nil, finding.ApplyUnderWay.Errorf("another hkctl on this machine is starting cluster %q", name)
		}
		return nil, unusable("lock the cluster", err)
	}
	return func() { file.Close() }, nil
}
