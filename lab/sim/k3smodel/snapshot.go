package k3smodel

import (
	"bytes"
	"cmp"
	"crypto/sha256"
	"encoding/json"
	"errors"
	"fmt"
	"path"
	"slices"
	"time"

	"github.com/hkctl/hkctl/lab/k3s/signature"
	"github.com/hkctl/hkctl/lab/k3s/token"
	"github.com/hkctl/hkctl/lab/sim/kubemodel"
	"github.com/hkctl/hkctl/proto/layout"
)

// snapshot is the content of a snapshot file. It lasts no longer than its lab.
type snapshot struct {
	// Password is the server token that the real file would be encrypted with.
	Password    string
	Credentials credentials
	Kubernetes  json.RawMessage
}

func (w *World) snapshotOf(c *cluster) (s snapshot, err error) {
	w.locked(func() { s.Password, s.Credentials = c.password, c.credentials })
	s.Kubernetes, err = c.kube.Snapshot()
	return s, err
}

// withChecksum gives a file the shape of etcd's: whole blocks of 512 bytes, and then their SHA-256.
func withChecksum(database []byte) []byte {
	blocks := slices.Concat(database, bytes.Repeat([]byte(" "), -len(database)&511))
	sum := sha256.Sum256(blocks)
	return append(blocks, sum[:]...)
}

// A compressed snapshot starts with zipMagic. k3s unpacks one only if its name ends in zipEnding.
const zipMagic, zipEnding = "PK", ".zip"

// saveSnapshot writes a snapshot, and returns the file's name.
func (s *server) saveSnapshot(name, dir string, compress bool) (string, error) {
	if s.member.cluster.origin == SQLite {
		return "", errors.New(signature.NoEtcd)
	}
	content, err := s.world.snapshotOf(s.member.cluster)
	if err != nil {
		return "", err
	}
	data, err := json.Marshal(content)
	if err != nil {
		return "", err
	}
	data = withChecksum(data)
	if s.pressure().Disk {
		return "", errors.New("could not write snapshot: no space left on device")
	}
	file := fmt.Sprintf("%s-%s-%d", cmp.Or(name, "on-demand"), s.name, time.Now().Unix())
	if compress {
		file, data = file+zipEnding, append([]byte(zipMagic), data...)
	}
	s.machine.Host.WriteFile(path.Join(cmp.Or(dir, layout.K3sSnapshotDir), file), data, 0o600)
	return file, nil
}

// reset is k3s server --cluster-reset. Its success is an error in the log.
func (r *run) reset() error {
	restore := r.config.String("cluster-reset-restore-path")
	switch {
	case r.config.String("server") != "":
		return errors.New(signature.ResetWithServer)
	case r.peering.Load():
		return errors.New("starting kubernetes: preparing server: listen tcp :6443: bind: address already in use")
	case restore == "" && r.machine.Host.Exists(resetFlag):
		return errors.New(signature.ResetTwice) //nolint:staticcheck // k3s's words.
	}
	content, err := r.resetSource(restore)
	if err != nil {
		return err
	}
	own, err := r.token()
	if own.Password == "" && err == nil {
		own, err = token.Parse(r.readText(layout.K3sServerToken))
	}
	if err != nil || own.Password != content.Password {
		return errors.New(signature.DifferentToken)
	}
	c := &cluster{origin: Reset, credentials: content.Credentials, password: content.Password}
	if c.kube, err = kubemodel.Restore(content.Kubernetes); err != nil {
		return err
	}
	r.machine.Host.RemoveAll(layout.K3sDatabaseDir + "/etcd")
	r.launch(c, r.name, r.address)
	r.writeText(resetFlag, "")
	return shutdown{errors.New(signature.ResetDone)} //nolint:staticcheck // k3s's words.
}

func (r *run) resetSource(restore string) (content snapshot, err error) {
	if restore == "" {
		m := r.resume(walFile)
		if m == nil {
			return content, errors.New("cannot reset the cluster: this server has no etcd data")
		}
		return r.world.snapshotOf(m.cluster)
	}
	data, err := r.machine.Host.ReadFile(restore)
	if err != nil {
		return content, fmt.Errorf("etcd: snapshot path does not exist: %s", restore)
	}
	if path.Ext(restore) == zipEnding {
		data = bytes.TrimPrefix(data, []byte(zipMagic))
	}
	database := data[:max(len(data)-sha256.Size, 0)]
	if !bytes.Equal(withChecksum(database), data) || json.Unmarshal(database, &content) != nil {
		return content, errors.New("snapshot file integrity check failed")
	}
	return content, nil
}
