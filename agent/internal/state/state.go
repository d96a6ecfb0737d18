// Package state keeps what the agent must remember, in one folder. Memory holds
// the truth and the disk follows it, so a full disk stops no repair.
package state

import (
	"encoding/json"
	"errors"
	"fmt"
	"io/fs"
	"os"
	"path/filepath"
	"slices"
	"sync"

	"google.golang.org/protobuf/proto"

	pb "github.com/hkctl/hkctl/proto/hkctl/v1"
	"github.com/hkctl/hkctl/proto/version"
)

// Format is the version of the database and of the essentials file.
const Format = 1

const essentialsFile = "essentials.json"

func checkFormat(found int) error {
	return version.Format{
		Of: "it", Newest: Format,
		IfNewer: "apply with a newer hkctl to update the agent", IfNone: "the agent starts a new one by itself",
	}.Check(found)
}

// Store is an agent's memory. It is safe for concurrent use, and what it
// returns must not be changed, except for the ledger, which is a copy.
type Store struct {
	dir string

	mu         sync.Mutex
	desired    *pb.DesiredState
	ledger     Ledger
	essentials Essentials
	events     []*pb.Event
	sequence   uint64
	unsaved    map[part]bool
	err        error
	// erased keeps all that follows off the disk.
	erased bool
}

// Open reads a folder's state. A database that it cannot use, or a file of a
// format that it does not know, is set aside, and an event says so.
func Open(dir string) *Store {
	s := &Store{dir: dir, unsaved: map[part]bool{}}
	if err := s.load(); err != nil {
		s.desired, s.ledger, s.events = nil, Ledger{}, nil
		s.setAside(databaseFile, "database", err)
	}
	// The file is written before the database, so it is never the older copy.
	var essentials Essentials
	data, err := os.ReadFile(filepath.Join(dir, essentialsFile))
	if err == nil {
		// A newer format may have another shape. Its version is decoded all the same.
		err = json.Unmarshal(data, &essentials)
		if refused := checkFormat(essentials.Version); refused != nil && (err == nil || essentials.Version > 0) {
			err = refused
			s.setAside(essentialsFile, "essentials file", refused)
		}
	}
	if err == nil {
		s.essentials = essentials
	} else if !errors.Is(err, fs.ErrNotExist) || s.essentials.Version != 0 {
		s.unsaved[essentialsPart] = true
	}
	s.essentials.Version = Format
	_ = s.Flush()
	return s
}

// Dir returns the folder.
func (s *Store) Dir() string { return s.dir }

// Erase deletes the folder, key and all. From then on the store lives in memory.
func (s *Store) Erase() error {
	s.mu.Lock()
	defer s.mu.Unlock()
	s.erased, s.err = true, nil
	return os.RemoveAll(s.dir)
}

// Flush writes what earlier failures left unsaved.
func (s *Store) Flush() error { return s.change(func() {}) }

func (s *Store) change(edit func(), parts ...part) error {
	s.mu.Lock()
	defer s.mu.Unlock()
	edit()
	for _, p := range parts {
		s.unsaved[p] = true
	}
	if len(s.unsaved) > 0 && !s.erased {
		if s.err = s.save(); s.err != nil {
			s.err = fmt.Errorf("save the agent's state in %s: %w", s.dir, s.err)
		}
	}
	return s.err
}

// Desired returns the desired state, or nil if there is none yet.
func (s *Store) Desired() *pb.DesiredState {
	s.mu.Lock()
	defer s.mu.Unlock()
	return s.desired
}

// SetDesired holds a desired state, unless it is numbered below the one held.
func (s *Store) SetDesired(desired *pb.DesiredState) error {
	held := s.Desired()
	if offered := desired.GetGeneration(); offered < held.GetGeneration() || offered == held.GetGeneration() && proto.Equal(held, desired) {
		return nil
	}
	return s.change(func() {
		s.desired = desired
		if next := desired.GetControllers(); len(next) > 0 && !slices.Equal(next, s.essentials.Contact.Controllers) {
			s.essentials.Contact.Controllers, s.unsaved[essentialsPart] = next, true
		}
		if ca := string(desired.GetCaCertificate()); ca != "" && ca != s.essentials.Contact.CA {
			s.essentials.Contact.CA, s.unsaved[essentialsPart] = ca, true
		}
	}, desiredPart)
}

// Ledger returns a copy of the ledger.
func (s *Store) Ledger() Ledger {
	s.mu.Lock()
	defer s.mu.Unlock()
	return s.ledger.clone()
}

// SetLedger replaces the ledger.
func (s *Store) SetLedger(ledger Ledger) error {
	return s.change(func() { s.ledger = ledger.clone() }, ledgerPart)
}

// Essentials returns the contact and the record of operations.
func (s *Store) Essentials() Essentials {
	s.mu.Lock()
	defer s.mu.Unlock()
	return s.essentials
}

// EditEssentials changes them. The edit holds in memory even if saving fails.
func (s *Store) EditEssentials(edit func(*Essentials)) error {
	return s.change(func() {
		s.essentials.Operations = slices.Clone(s.essentials.Operations)
		edit(&s.essentials)
	}, essentialsPart)
}
