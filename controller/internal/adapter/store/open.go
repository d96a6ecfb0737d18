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

	bolt "go.etcd.io/bbolt"
	bolterrors "go.etcd.io/bbolt/errors"
	"google.golang.org/protobuf/proto"

	"github.com/hkctl/hkctl/controller/internal/model/record"
	hkctlv1 "github.com/hkctl/hkctl/proto/hkctl/v1"
)

// spareName carries the format's version: the record's SHA-256, then the record.
const spareName = "record-v1.spare"

var errDamaged = errors.New("it is damaged")

// Open opens or creates the store in a folder. A damaged database is set aside,
// and the record comes from its spare copy or, failing that, from Adopt.
func Open(dir string, noSync bool) (*Store, error) {
	if err := os.MkdirAll(dir, 0o700); err != nil {
		return nil, err
	}
	path := filepath.Join(dir, fileName)
	s := &Store{spare: spare{filepath.Join(dir, spareName), noSync}, writing: make(chan struct{}, 1)}
	stored, err := s.open(path, noSync)
	if errors.Is(err, errDamaged) {
		s.Damage = fmt.Errorf("%s: %w", path, err)
		if err = os.Rename(path, path+".damaged"); err == nil {
			stored, err = s.open(path, noSync)
		}
	}
	if err != nil {
		return nil, fmt.Errorf("open %s: %w", path, err)
	}
	if stored == nil {
		stored = s.spare.read()
	}
	if stored != nil {
		view, err := record.NewView(stored, nil)
		if err != nil {
			return nil, errors.Join(fmt.Errorf("read %s: %w", path, err), s.db.Close())
		}
		s.current.Store(view)
	}
	return s, nil
}

// open returns the database's record, or nil if it has none.
func (s *Store) open(path string, noSync bool) (stored *hkctlv1.Record, err error) {
	var file *os.File
	// bbolt meets a damaged page with a panic or a fault.
	defer debug.SetPanicOnFault(debug.SetPanicOnFault(true))
	defer func() {
		if reason := recover(); reason != nil {
			_ = file.Close()
			err = fmt.Errorf("%w: %v", errDamaged, reason)
		}
	}()
	s.db, err = bolt.Open(path, 0o600, &bolt.Options{
		Timeout: lockTimeout, NoSync: noSync, NoGrowSync: noSync,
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
	err = s.db.View(func(tx *bolt.Tx) error {
		b := tx.Bucket(bucket)
		if b == nil {
			return nil
		}
		stored = new(hkctlv1.Record)
		return proto.Unmarshal(b.Get(key), stored)
	})
	if err != nil {
		return nil, errors.Join(fmt.Errorf("%w: %w", errDamaged, err), s.db.Close())
	}
	return stored, nil
}

// spare is a second copy of the record. A sole writer has nowhere else to take it from.
type spare struct {
	path   string
	noSync bool
}

// write comes before the database's, so the spare is never the older. One that cannot be kept up is removed.
func (s spare) write(data []byte) {
	sum := sha256.Sum256(data)
	flags := os.O_WRONLY | os.O_CREATE | os.O_TRUNC
	if !s.noSync {
		flags |= os.O_SYNC
	}
	file, err := os.OpenFile(s.path, flags, 0o600)
	if err == nil {
		_, err = file.Write(append(sum[:], data...))
		err = errors.Join(err, file.Close())
	}
	if err != nil {
		_ = os.Remove(s.path)
	}
}

// read returns nil unless the copy is whole.
func (s spare) read() *hkctlv1.Record {
	data, err := os.ReadFile(s.path)
	if err != nil || len(data) < sha256.Size {
		return nil
	}
	stored := new(hkctlv1.Record)
	if sum := sha256.Sum256(data[sha256.Size:]); !bytes.Equal(sum[:], data[:sha256.Size]) || proto.Unmarshal(data[sha256.Size:], stored) != nil {
		return nil
	}
	return stored
}
