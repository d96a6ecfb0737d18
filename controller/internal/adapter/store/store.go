// Package store keeps the cluster record in bbolt, and hands out views of it.
package store

import (
	"context"
	"sync"
	"sync/atomic"
	"time"

	bolt "go.etcd.io/bbolt"
	"google.golang.org/protobuf/proto"

	"github.com/hkctl/hkctl/controller/internal/base/notify"
	"github.com/hkctl/hkctl/controller/internal/model/finding"
	"github.com/hkctl/hkctl/controller/internal/model/record"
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

	// Damage is why Open set the database aside, if it did.
	Damage error

	db      *bolt.DB
	spare   spare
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
	// Kubernetes has a shared record, so a follower with a full disk can still keep up, and take over.
	if err := s.save(next); err != nil && (previous == nil || next.GetWriter() != "") {
		return err
	}
	s.publish(view)
	return nil
}

func (s *Store) save(next *hkctlv1.Record) error {
	var err error
	if s.AroundSave != nil {
		err = s.AroundSave(next, func() error { return s.put(next) })
	} else {
		err = s.put(next)
	}
	if err != nil {
		return finding.RecordUnsaved.Errorf("the controller cannot save the cluster record: %v", err)
	}
	return nil
}

func (s *Store) put(next *hkctlv1.Record) error {
	data, err := proto.Marshal(next)
	if err != nil {
		return err
	}
	s.spare.write(data)
	return s.db.Update(func(tx *bolt.Tx) error {
		b, err := tx.CreateBucketIfNotExists(bucket)
		if err != nil {
			return err
		}
		return b.Put(key, data)
	})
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
