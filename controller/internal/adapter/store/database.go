package store

import (
	"bytes"
	"crypto/sha256"
	"errors"
	"fmt"
	"os"
	"path/filepath"
	"runtime/debug"
	"syscall"
	"time"

	bolt "go.etcd.io/bbolt"
	bolterrors "go.etcd.io/bbolt/errors"
	"google.golang.org/protobuf/proto"

	"github.com/hkctl/hkctl/controller/internal/adapter/blobs"
	"github.com/hkctl/hkctl/controller/internal/model/content"
	"github.com/hkctl/hkctl/controller/internal/model/record"
	hkctlv1 "github.com/hkctl/hkctl/proto/hkctl/v1"
)

const (
	fileName = "record.db"
	// spareName carries the format's version: the record's SHA-256, then the record.
	spareName    = "record-v1.spare"
	contentsName = "contents-v1"
	// lockTimeout outlasts the exit of the previous controller.
	lockTimeout = 10 * time.Second
)

var (
	bucket, key = []byte("cluster"), []byte("record")
	// partsBucket holds the specs of the record's own revisions, so that the database opens alone.
	partsBucket = []byte("parts")
	errDamaged  = errors.New("it is damaged")
)

// database is a Storage in a folder: bbolt, and a spare copy beside it.
type database struct {
	dir   string
	db    *bolt.DB
	spare spare
	// saved has the revisions whose specs the database is known to hold.
	saved *hkctlv1.Record
}

// InFolder returns the storage in a folder, which is made if it is missing.
func InFolder(dir string) Storage {
	return &database{dir: dir, spare: spare{filepath.Join(dir, spareName)}}
}

// Open sets a damaged database aside, and then takes the record from its spare copy.
func (d *database) Open() (Stored, error) {
	if err := os.MkdirAll(d.dir, 0o700); err != nil {
		return Stored{}, err
	}
	path := filepath.Join(d.dir, fileName)
	var damage error
	stored, err := d.open(path)
	if errors.Is(err, errDamaged) {
		damage = fmt.Errorf("%s: %w", path, err)
		if err = os.Rename(path, path+".damaged"); err == nil {
			stored, err = d.open(path)
		}
	}
	if err != nil {
		return Stored{}, fmt.Errorf("open %s: %w", path, err)
	}
	if stored == nil {
		stored = d.spare.read(d.Contents().Source())
	}
	return Stored{Record: stored, Source: path, Damage: damage}, nil
}

func (d *database) Save(next *hkctlv1.Record) error {
	data, err := proto.Marshal(record.Packed(next))
	if err != nil {
		return err
	}
	d.spare.write(data)
	own := &hkctlv1.Record{Revisions: next.GetRevisions()}
	err = d.db.Update(func(tx *bolt.Tx) error {
		b, err := tx.CreateBucketIfNotExists(bucket)
		if err == nil && !record.SameContents(d.saved, own) {
			err = replaceParts(tx, record.Bundle(own, content.Parts{}.Source()).GetContents())
		}
		if err != nil {
			return err
		}
		return b.Put(key, data)
	})
	if err == nil {
		d.saved = own
	}
	return err
}

func replaceParts(tx *bolt.Tx, parts content.Parts) error {
	b, err := tx.CreateBucketIfNotExists(partsBucket)
	if err != nil {
		return err
	}
	var unused [][]byte
	err = b.ForEach(func(sum, _ []byte) error {
		if parts[string(sum)] == nil {
			unused = append(unused, bytes.Clone(sum))
		}
		return nil
	})
	for _, sum := range unused {
		err = errors.Join(err, b.Delete(sum))
	}
	for sum, part := range parts {
		if !bytes.Equal(b.Get([]byte(sum)), part) {
			err = errors.Join(err, b.Put([]byte(sum), part))
		}
	}
	return err
}

func partsIn(tx *bolt.Tx) content.Source {
	return func(sum string) ([]byte, error) {
		if b := tx.Bucket(partsBucket); b != nil {
			return b.Get([]byte(sum)), nil
		}
		return nil, content.ErrMissing
	}
}

func (d *database) Contents() Contents {
	return Contents{blobs.Store(filepath.Join(d.dir, contentsName))}
}

func (d *database) Close() error { return d.db.Close() }

// open returns the database's record, or nil if it has none.
func (d *database) open(path string) (stored *hkctlv1.Record, err error) {
	var file *os.File
	// bbolt meets a damaged page with a panic or a fault.
	defer debug.SetPanicOnFault(debug.SetPanicOnFault(true))
	defer func() {
		if reason := recover(); reason != nil {
			_ = file.Close()
			err = fmt.Errorf("%w: %v", errDamaged, reason)
		}
	}()
	d.db, err = bolt.Open(path, 0o600, &bolt.Options{
		Timeout: lockTimeout,
		OpenFile: func(name string, flag int, mode os.FileMode) (_ *os.File, err error) {
			file, err = os.OpenFile(name, flag, mode)
			return file, err
		},
	})
	if _, ofTheSystem := errors.AsType[syscall.Errno](err); ofTheSystem || errors.Is(err, bolterrors.ErrTimeout) {
		return nil, err
	} else if err != nil {
		return nil, fmt.Errorf("%w: %w", errDamaged, err)
	}
	err = d.db.View(func(tx *bolt.Tx) error {
		b := tx.Bucket(bucket)
		if b == nil {
			return nil
		}
		stored = new(hkctlv1.Record)
		if err := proto.Unmarshal(b.Get(key), stored); err != nil {
			return err
		}
		return record.Unpack(stored, nil, partsIn(tx).Or(d.Contents().Source()))
	})
	if err != nil {
		return nil, errors.Join(fmt.Errorf("%w: %w", errDamaged, err), d.db.Close())
	}
	return stored, nil
}

// spare is a second copy of the record. A sole writer has nowhere else to take it from.
type spare struct{ path string }

// write comes before the database's, so the spare is never the older. One that cannot be kept up is removed.
func (s spare) write(data []byte) {
	sum := sha256.Sum256(data)
	file, err := os.OpenFile(s.path, os.O_WRONLY|os.O_CREATE|os.O_TRUNC|os.O_SYNC, 0o600)
	if err == nil {
		_, err = file.Write(append(sum[:], data...))
		err = errors.Join(err, file.Close())
	}
	if err != nil {
		_ = os.Remove(s.path)
	}
}

// read returns nil unless the copy is whole.
func (s spare) read(specs content.Source) *hkctlv1.Record {
	data, err := os.ReadFile(s.path)
	if err != nil || len(data) < sha256.Size {
		return nil
	}
	stored := new(hkctlv1.Record)
	if sum := sha256.Sum256(data[sha256.Size:]); !bytes.Equal(sum[:], data[:sha256.Size]) || proto.Unmarshal(data[sha256.Size:], stored) != nil {
		return nil
	}
	if record.Unpack(stored, nil, specs) != nil {
		return nil
	}
	return stored
}
