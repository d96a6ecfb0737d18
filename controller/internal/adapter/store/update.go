package store

import (
	"context"
	"errors"
	"slices"
	"time"

	"google.golang.org/protobuf/proto"

	"github.com/hkctl/hkctl/controller/internal/model/node"
	"github.com/hkctl/hkctl/controller/internal/model/record"
	hkctlv1 "github.com/hkctl/hkctl/proto/hkctl/v1"
)

// ErrReadOnly is returned by Update on a controller that is not the active one.
var ErrReadOnly = errors.New("this controller is not the active one")

// ErrNoSuchNode is returned by UpdateNode for a name that the record lacks.
var ErrNoSuchNode = errors.New("the cluster has no such node")

// Commit makes a change count, before it is saved locally. A shared record is
// written to Kubernetes here.
type Commit func(previous, next *hkctlv1.Record) error

type update struct {
	change func(*hkctlv1.Record) error
	result chan error
}

// SetCommit allows changes or, given nil, refuses them.
func (s *Store) SetCommit(commit Commit) {
	s.mu.Lock()
	defer s.mu.Unlock()
	s.commit = commit
}

// Update changes a copy of the record, and returns once that is durable.
//
// Concurrent changes share one write, so that a thousand enrolments do not cost
// a thousand syncs. When one of them fails the others are run again, so a change
// must do nothing but edit the record and set its caller's variables.
func (s *Store) Update(ctx context.Context, change func(*hkctlv1.Record) error) error {
	if err := ctx.Err(); err != nil {
		return err
	}
	own := &update{change: change, result: make(chan error, 1)}
	s.mu.Lock()
	s.queue = append(s.queue, own)
	s.mu.Unlock()
	select {
	case err := <-own.result:
		return err
	case s.writing <- struct{}{}:
		if len(own.result) == 0 { // Or the write before took this change along.
			s.flush()
		}
		s.unlock()
		return <-own.result
	}
}

// UpdateNode is Update for one node.
func (s *Store) UpdateNode(ctx context.Context, name string, change func(*hkctlv1.NodeRecord)) error {
	return s.Update(ctx, func(r *hkctlv1.Record) error {
		n, ok := r.GetNodes()[name]
		if !ok {
			return ErrNoSuchNode
		}
		change(n)
		return nil
	})
}

// Each write of a large record costs a copy of it, here and in etcd. So the next
// one waits a little, and takes all the changes that have gathered meanwhile.
const (
	restPerStep  = 5 * time.Millisecond
	nodesPerStep = 50
)

func (s *Store) flush() {
	if rest := time.Until(s.restUntil); rest > 0 {
		time.Sleep(rest)
	}
	s.mu.Lock()
	batch, commit := s.queue, s.commit
	s.queue = nil
	s.mu.Unlock()
	if len(batch) == 0 {
		return
	}
	err := ErrReadOnly
	if previous := s.View(); previous != nil && commit != nil {
		var next *hkctlv1.Record
		next, batch = applyAll(previous.Record, batch)
		err = s.write(previous, next, commit)
		s.restUntil = time.Now().Add(time.Duration(len(next.GetNodes())/nodesPerStep) * restPerStep)
	}
	for _, u := range batch {
		u.result <- err
	}
}

// applyAll answers the updates that fail, and returns the work of the rest.
func applyAll(previous *hkctlv1.Record, batch []*update) (*hkctlv1.Record, []*update) {
	for {
		next := record.Clone(previous)
		failed := slices.IndexFunc(batch, func(u *update) bool {
			err := u.change(next)
			if err != nil {
				u.result <- err
			}
			return err != nil
		})
		if failed < 0 {
			return next, batch
		}
		batch = slices.Delete(batch, failed, failed+1)
	}
}

func (s *Store) write(previous *record.View, next *hkctlv1.Record, commit Commit) error {
	if !node.ShareUnchanged(previous.Record, next) && proto.Equal(previous.Record, next) {
		return nil
	}
	// Before any revision is dropped, since the history goes on naming its spec.
	if record.Seal(next, previous.Record); !record.SameContents(previous.Record, next) {
		if err := s.Contents().keep(next); err != nil && previous.GetWriter() != "" {
			return unsaved(err)
		}
	}
	record.DropUnusedRevisions(next)
	next.Sequence = record.NextSequence(previous.GetSequence(), time.Now())
	view, err := record.NewView(next, previous)
	if err != nil {
		return err
	}
	if err := commit(previous.Record, next); err != nil {
		return err
	}
	// Kubernetes already has a shared record, so a full disk here must not undo the change.
	if err := s.save(next); err != nil && (previous.GetWriter() != "" || next.GetWriter() != "") {
		return err
	}
	s.publish(view)
	return nil
}
