// Package archive is the format of a backup: a gzipped tar file, encrypted with
// age, of a manifest, the cluster record, k3s's token and a snapshot of etcd.
package archive

import (
	"archive/tar"
	"bytes"
	"compress/gzip"
	"encoding/json"
	"errors"
	"fmt"
	"io"
	"time"

	"filippo.io/age"
	"google.golang.org/protobuf/proto"

	"github.com/hkctl/hkctl/controller/internal/model/finding"
	"github.com/hkctl/hkctl/controller/internal/model/record"
	hkctlv1 "github.com/hkctl/hkctl/proto/hkctl/v1"
	"github.com/hkctl/hkctl/proto/version"
)

// Format is the newest version that this build reads, and the one that it writes.
const Format = 1

// The members, in order. The snapshot is last, so that the rest can be read without it.
const (
	manifestFile = "manifest.json"
	recordFile   = "record.pb"
	tokenFile    = "token"
	snapshotFile = "snapshot.db"
)

// ErrWrongKey is returned for an archive that none of the given keys opens.
var ErrWrongKey = errors.New("it was encrypted for another key")

// Manifest describes an archive.
type Manifest struct {
	Format    int       `json:"format"`
	Name      string    `json:"name"`
	ClusterID string    `json:"cluster_id"`
	Time      time.Time `json:"time"`
	// K3sVersion is that of the server that took the snapshot.
	K3sVersion string `json:"k3s_version"`
}

// Head is all of an archive but its snapshot.
type Head struct {
	Manifest
	// Record is a bundle. Open gives its revisions their specs.
	Record *hkctlv1.Record
	// Token is k3s's full server token, without which the snapshot is useless.
	Token string
}

// Write writes an archive whose snapshot has the given size.
func Write(to io.Writer, recipients []age.Recipient, head Head, snapshot io.Reader, size int64) error {
	head.Format = Format
	manifest, manifestErr := json.MarshalIndent(head.Manifest, "", "  ")
	stored, recordErr := proto.Marshal(head.Record)
	encrypted, err := age.Encrypt(to, recipients...)
	if err := errors.Join(manifestErr, recordErr, err); err != nil {
		return err
	}
	packed := gzip.NewWriter(encrypted)
	files := tar.NewWriter(packed)
	for _, member := range []struct {
		name    string
		size    int
		content io.Reader
	}{
		{manifestFile, len(manifest), bytes.NewReader(manifest)},
		{recordFile, len(stored), bytes.NewReader(stored)},
		{tokenFile, len(head.Token), bytes.NewBufferString(head.Token)},
		{snapshotFile, int(size), snapshot},
	} {
		if err := files.WriteHeader(&tar.Header{Name: member.name, Size: int64(member.size), Mode: 0o600, ModTime: head.Time}); err != nil {
			return err
		}
		if _, err := io.Copy(files, member.content); err != nil {
			return err
		}
	}
	return errors.Join(files.Close(), packed.Close(), encrypted.Close())
}

// Reader is an open archive. Reading it gives the snapshot, and ends in io.EOF only if the whole archive is sound.
type Reader struct {
	Head
	// Size is the snapshot's.
	Size  int64
	files *tar.Reader
	rest  io.Reader
}

// Open reads an archive up to its snapshot.
func Open(from io.Reader, keys ...age.Identity) (*Reader, error) {
	plain, err := age.Decrypt(from, keys...)
	if _, wrong := errors.AsType[*age.NoIdentityMatchError](err); wrong {
		return nil, &finding.Error{Cause: ErrWrongKey, Findings: finding.List{finding.BackupUnusable.Newf("the backup is not this cluster's: %v", ErrWrongKey)}}
	} else if err != nil {
		// The library's message quotes the file, which may be anything.
		return nil, finding.BackupUnusable.Errorf("that is not a backup of hkctl's, or its beginning is damaged")
	}
	unpacked, err := gzip.NewReader(plain)
	if err != nil {
		return nil, damaged(err)
	}
	r := &Reader{files: tar.NewReader(unpacked), rest: unpacked}
	return r, damaged(r.readHead())
}

func (r *Reader) readHead() error {
	manifest, err := r.member(manifestFile)
	if err != nil {
		return err
	}
	var head struct{ Format int }
	if err := json.Unmarshal(manifest, &head); err != nil {
		return err
	}
	format := version.Format{Of: "the backup", Newest: Format, IfNewer: "use a newer hkctl", IfNone: "choose another"}
	if err := format.Check(head.Format); err != nil {
		return finding.BackupUnusable.Errorf("%v", err)
	}
	stored, recordErr := r.member(recordFile)
	token, tokenErr := r.member(tokenFile)
	r.Record, r.Token = new(hkctlv1.Record), string(token)
	if err := errors.Join(recordErr, tokenErr); err != nil {
		return err
	}
	if err := errors.Join(json.Unmarshal(manifest, &r.Manifest), proto.Unmarshal(stored, r.Record)); err != nil {
		return err
	}
	if _, _, ok := ParseName(r.Name); !ok {
		return errors.New("its manifest has no valid name")
	}
	if err := record.Unbundle(r.Record); err != nil {
		return err
	}
	if _, err := record.NewView(r.Record, nil); err != nil {
		return finding.BackupUnusable.Errorf("the backup cannot be used: %v", err)
	}
	return r.next(snapshotFile)
}

func (r *Reader) next(name string) error {
	header, err := r.files.Next()
	if errors.Is(err, io.EOF) || err == nil && header.Name != name {
		return fmt.Errorf("it lacks %s", name)
	} else if err == nil {
		r.Size = header.Size
	}
	return err
}

func (r *Reader) member(name string) ([]byte, error) {
	if err := r.next(name); err != nil {
		return nil, err
	}
	return io.ReadAll(io.LimitReader(r.files, record.MaxBundleBytes))
}

// Read implements io.Reader.
func (r *Reader) Read(p []byte) (int, error) {
	n, err := r.files.Read(p)
	if errors.Is(err, io.EOF) {
		// gzip's checksum and age's last chunk come after the snapshot.
		if _, err = io.Copy(io.Discard, r.rest); err == nil {
			return n, io.EOF
		}
	}
	return n, damaged(err)
}

// Of returns an error unless the archive is that cluster's.
func (m Manifest) Of(clusterID string) error {
	if m.ClusterID != clusterID {
		return finding.BackupUnusable.Errorf("the backup %s is of the cluster with the ID %q, not of %s", m.Name, m.ClusterID, clusterID)
	}
	return nil
}

func damaged(err error) error {
	if err == nil || len(finding.In(err)) > 0 {
		return err
	}
	return finding.BackupUnusable.Errorf("the backup is damaged or incomplete: %v", err)
}
