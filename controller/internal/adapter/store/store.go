// Package store keeps the cluster record in bbolt, and hands out views of it.
package store

import (
	"context"
	"errors"
	"fmt"
	"sync"
	"sync/atomic"
	"time"

	"github.com/hkctl/hkctl/controller/internal/base/notify"
	"github.com/hkctl/hkctl/controller/internal/model/content"
	"github.com/hkctl/hkctl/controller/internal/model/finding"
	"github.com/hkctl/hkctl/controller/internal/model/record"
	hkctlv1 "github.com/hkctl/hkctl/proto/hkctl/v1"
)

// Storage keeps the record from one start of a controller to the next.
type Storage interface {
	// Open comes before any other call.
	Open() (Stored, error)
	// Save returns once the record would survive a power cut. It does not change the record.
	Save(*hkctlv1.Record) error
	// Contents holds the specs of the record's revisions and history.
	Contents() Contents
	Close() error
}

// Stored is what a Storage held when it was opened.
type Stored struct {
	// Record is nil if there was none.
	Record *hkctlv1.Record
	// Source names the storage in messages.
	Source string
	// Damage is why a database was set aside, if one was.
	Damage error
}

// Store holds the record. It refuses changes until it is given a Commit.
type Store struct {
	// Damage is why Open set the database aside, if it did.
	Damage error

	storage Storage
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

// Open reads the record from storage. If there is none, it has to come from Adopt.
func Open(storage Storage) (*Store, error) {
	stored, err := storage.Open()
	if err != nil {
		return nil, err
	}
	s := &Store{Damage: stored.Damage, storage: storage, writing: make(chan struct{}, 1)}
	if stored.Record != nil {
		view, err := record.NewView(stored.Record, nil)
		if err != nil {
			return nil, errors.Join(fmt.Errorf("read %s: %w", stored.Source, err), storage.Close())
		}
		s.current.Store(view)
		_ = storage.Contents().keep(stored.Record) // Mends a second copy. The database has the first.
	}
	return s, nil
}

// Close closes the storage.
func (s *Store) Close() error { return s.storage.Close() }

// View returns the current record, or nil before there is one.
func (s *Store) View() *record.View { return s.current.Load() }

// Contents returns the folder of specs.
func (s *Store) Contents() Contents { return s.storage.Contents() }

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
	var known *hkctlv1.Record
	if previous != nil {
		known = previous.Record
	}
	carried := content.Parts(next.GetContents())
	next.Contents = nil
	record.Seal(next, known)
	view, err := record.NewView(next, previous)
	if err != nil {
		return err
	}
	if !record.SameContents(known, next) {
		// The history's specs that do not arrive here are copied from Kubernetes.
		_ = s.Contents().Fill(record.Contents(next), carried.Source().Or(record.Parts(next)))
	}
	// Kubernetes has a shared record, so a follower with a full disk can still keep up, and take over.
	if err := s.save(next); err != nil && (previous == nil || next.GetWriter() != "") {
		return err
	}
	s.publish(view)
	return nil
}

func (s *Store) save(next *hkctlv1.Record) error {
	if err := s.storage.Save(next); err != nil {
		return unsaved(err)
	}
	if previous := s.View(); previous != nil && !record.SameContents(previous.Record, next) {
		s.Contents().prune(next)
	}
	return nil
}

func unsaved(cause error) error {
	return finding.RecordUnsaved.Errorf("the controller cannot save the cluster record: %v", cause)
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
