//go:build linux

package server

import (
	"bytes"
	"context"
	"maps"
	"os"
	"time"

	bolt "go.etcd.io/bbolt"
	"google.golang.org/protobuf/encoding/protowire"

	"github.com/hkctl/hkctl/lab/k3s/pki"
	"github.com/hkctl/hkctl/lab/k3s/proc"
	"github.com/hkctl/hkctl/lab/k3s/signature"
	"github.com/hkctl/hkctl/lab/k3s/supervisor"
	"github.com/hkctl/hkctl/lab/k3s/token"
)

// rotatedAtFile stands for the times that k3s keeps with each shared file. It is empty before the first rotation.
const rotatedAtFile = "tls/rotated-at"

// askLimit keeps a server that is away, or has no quorum, from delaying a start for long.
const askLimit = 3 * time.Second

// Rotatable lists the files that `k3s certificate rotate-ca` replaces.
var Rotatable = []string{
	serverCA.cert(), serverCA.key(), clientCA.cert(), clientCA.key(), headerCA.cert(), headerCA.key(),
	etcdServerCA.cert(), etcdServerCA.key(), etcdPeerCA.cert(), etcdPeerCA.key(), serviceKey,
}

func (s *server) rotatedAt() string {
	text, _ := os.ReadFile(s.path(rotatedAtFile)) // Absent on a first start.
	return string(text)
}

// rotateCAs changes only the datastore. As in k3s, what is not given comes from this server's own files.
func (s *server) rotateCAs(ctx context.Context, given supervisor.Files) (supervisor.None, error) {
	files := maps.Clone(s.files)
	for _, name := range Rotatable {
		if len(given[name]) > 0 {
			files[name] = given[name]
		}
	}
	files[rotatedAtFile] = []byte(time.Now().UTC().Format("20060102150405.000"))
	if _, err := s.loadBootstrap(ctx); err != nil {
		return supervisor.None{}, err
	}
	return supervisor.None{}, s.saveBootstrap(ctx, s.password, files)
}

// storedFiles returns the datastore's copy, or as k3s does this server's own if that cannot be read.
func (s *server) storedFiles(ctx context.Context) supervisor.Files {
	ctx, cancel := context.WithTimeout(ctx, askLimit/2)
	defer cancel()
	if stored, _ := s.loadBootstrap(ctx); stored != nil {
		return stored
	}
	return s.files
}

// takeRotatedCAs brings the disk up to the datastore before anything starts. Like k3s, it asks the
// server that it joins through and its own copy of etcd. reconcileBootstrap reports what it leaves.
func (s *server) takeRotatedCAs(ctx context.Context, joinURL, joinToken string) {
	if !s.has(walDir) || s.config.Bool("cluster-reset") {
		return
	}
	copies := s.filesInOwnEtcd()
	if joinURL != "" {
		ctx, cancel := context.WithTimeout(ctx, askLimit)
		defer cancel()
		if peer, err := supervisor.Connect(ctx, joinURL, joinToken, token.ServerUser, pki.Pair{}); err == nil {
			cluster, _ := supervisor.Bootstrap.Call(ctx, peer, supervisor.None{}) // One that fails has no files.
			copies = append(copies, cluster.Files)
		}
	}
	for _, files := range copies {
		if string(files[rotatedAtFile]) > s.rotatedAt() {
			proc.Log(signature.Warning, "Updating bootstrap data on disk from datastore")
			proc.Warn("Failed to write bootstrap data", s.adopt(files))
		}
	}
}

// filesInOwnEtcd reads the database of an etcd that does not run, where k3s starts a temporary one. It returns each version that the token opens.
func (s *server) filesInOwnEtcd() (versions []supervisor.Files) {
	db, err := bolt.Open(s.path(etcdDir+"/member/snap/db"), 0o600, &bolt.Options{ReadOnly: true, Timeout: askLimit})
	if err != nil {
		return nil
	}
	defer db.Close()
	_ = db.View(func(tx *bolt.Tx) error { // Nothing in it fails.
		revisions := tx.Bucket([]byte("key"))
		if revisions == nil {
			return nil
		}
		return revisions.ForEach(func(_, entry []byte) error {
			if key, value := keyAndValue(entry); bytes.Equal(key, bootstrapKey(s.password)) {
				files, _ := unseal(s.password, value) // A deletion has no value.
				versions = append(versions, files)
			}
			return nil
		})
	})
	return versions
}

// keyAndValue reads fields 1 and 5 of etcd's KeyValue message.
func keyAndValue(entry []byte) (key, value []byte) {
	for len(entry) > 0 {
		number, _, size := protowire.ConsumeField(entry)
		if size < 0 {
			break
		}
		switch content, _ := protowire.ConsumeBytes(entry[protowire.SizeTag(number):size]); number {
		case 1:
			key = content
		case 5:
			value = content
		}
		entry = entry[size:]
	}
	return key, value
}
