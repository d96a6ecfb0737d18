// Package store keeps the cluster record in bbolt, and hands out views of it.
package store

import (
	"context"
	"errors"
	"fmt"
	"os"
	"path/filepath"
	"sync"
	"sync/atomic"
	"time"

	bolt "go.etcd.io/bbolt"
	"google.golang.org/protobuf/proto"

	"github.com/hkctl/hkctl/controller/internal/notify"
	"github.com/hkctl/hkctl/controller/internal/record"
	hkctlv1 "github.com/hkctl/hkctl/proto/hkctl/v1"
)

const (
	fileName = "record.db"
	// lockTimeout outlasts the exit of the previous controller.
	lockTimeout = 10 * time.Second
)

var bucket, key = []byte("cluster"), []byte("record")

// Store holds the record. It refuses changes until it is given a Commit.
type Store struct {
	// AroundSave, if set before the first change, wraps each write to disk.
	AroundSave func(record *hkctlv1.Record, save func() error) error

	db      *bolt.DB
	current atomic.Pointer[record.View]
	changed notify.Signal
	// writing is held, as a semaphore, from reading the record to replacing it.
	writing chan struct{}
	// restUntil is when the next write may begin. It is guarded by writing.
	restUntil time.Time

	mu     sync.Mutex
	commit Commit
	queue  []*update
}

// Open opens or creates the store in a folder.
func Open(dir string, noSync bool) (*Store, error) {
	if err := os.MkdirAll(dir, 0o700); err != nil {
		return nil, err
	}
	path := filepath.Join(dir, fileName)
	db, err := bolt.Open(path, 0o600, &bolt.Options{Timeout: lockTimeout, NoSync: noSync, NoGrowSync: noSync})
	if err != nil {
		return nil, fmt.Errorf("open %s: %w", path, err)
	}
	s := &Store{db: db, writing: make(chan struct{}, 1)}
	if err := db.View(s.load); err != nil {
		return nil, errors.Join(fmt.Errorf("read %s: %w", path, err), db.Close())
	}
	return s, nil
}

func (s *Store) load(tx *bolt.Tx) error {
	b := tx.Bucket(bucket)
	if b == nil {
		return nil
	}
	stored := new(hkctlv1.Record)
	if err := proto.Unmarshal(b.Get(key), stored); err != nil {
		return err
	}
	view, err := record.NewView(stored, nil)
	s.current.Store(view)
	return err
}

// Close closes the database.
func (s *Store) Close() error { return s.db.Close() }

// View returns the current record, or nil before there is one.
func (s *Store) View() *record.View { return s.current.Load() }

// Changed returns a channel that the next change closes.
func (s *Store) Changed() <-chan struct{} { return s.changed.Next() }

// Adopt takes a whole record that was made elsewhere: by a claim, the active
// controller or a backup. One that is no newer than ours is ignored.
func (s *Store) Adopt(ctx context.Context, next *hkctlv1.Record) error {
	if err := s.lock(ctx); err != nil {
		return err
	}
	defer s.unlock()
	previous := s.View()
	if previous != nil && next.GetSequence() <= previous.GetSequence() {
		return nil
	}
	view, err := record.NewView(next, previous)
	if err != nil {
		return err
	}
	if err := s.save(next); err != nil {
		return err
	}
	s.publish(view)
	return nil
}

func (s *Store) save(next *hkctlv1.Record) error {
	if s.AroundSave != nil {
		return s.AroundSave(next, func() error { return s.put(next) })
	}
	return s.put(next)
}

func (s *Store) put(next *hkctlv1.Record) error {
	data, err := proto.Marshal(next)
	if err != nil {
		return err
	}
	err = s.db.Update(func(tx *bolt.Tx) error {
		b, err := tx.CreateBucketIfNotExists(bucket)
		if err != nil {
			return err
		}
		return b.Put(key, data)
	})
	if err != nil {
		return fmt.Errorf("save the cluster record: %w", err)
	}
	return nil
}

func (s *Store) publish(view *record.View) {
	s.current.Store(view)
	s.changed.Notify()
}

func (s *Store) lock(ctx context.Context) error {
	select {
	case s.writing <- struct{}{}:
		return nil
	case <-ctx.Done():
		return ctx.Err()
	}
}

func (s *Store) unlock() { <-s.writing }
