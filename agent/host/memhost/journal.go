package memhost

import (
	"context"
	"slices"
	"strconv"
	"strings"

	"google.golang.org/protobuf/types/known/timestamppb"

	"github.com/hkctl/hkctl/agent/host"
	pb "github.com/hkctl/hkctl/proto/hkctl/v1"
)

// journalLimit is how many entries are kept before the older half is dropped.
const journalLimit = 20_000

// Log writes a line to the journal. The kernel's have no unit, and the
// identifier "kernel" or "audit".
func (m *Machine) Log(unit, identifier, line string) {
	m.locked(func() { m.log(unit, identifier, line) })
}

func (m *Machine) log(unit, identifier, line string) {
	if len(m.journal) >= journalLimit {
		m.journal = slices.Clone(m.journal[journalLimit/2:])
		m.journalStart += journalLimit / 2
	}
	m.journal = append(m.journal, &pb.JournalEntry{
		Cursor: "i=" + strconv.Itoa(m.journalStart+len(m.journal)),
		Time:   timestamppb.New(m.now()), Unit: unit, Identifier: identifier, Priority: 6, Message: []byte(line), BootId: m.bootID,
	})
	if m.journalGrew != nil {
		close(m.journalGrew)
		m.journalGrew = nil
	}
}

type journal struct{ *Machine }

func (m journal) Read(ctx context.Context, query host.JournalQuery, each func(*pb.JournalEntry) error) error {
	next := 0
	if after, err := strconv.Atoi(strings.TrimPrefix(query.After, "i=")); err == nil {
		next = after + 1
	}
	for lines := query.Lines; ; lines = 0 {
		m.mu.Lock()
		var found []*pb.JournalEntry
		for _, entry := range m.journal[min(max(next-m.journalStart, 0), len(m.journal)):] {
			if matches(query, entry) {
				found = append(found, entry)
			}
		}
		next = m.journalStart + len(m.journal)
		if m.journalGrew == nil {
			m.journalGrew = make(chan struct{})
		}
		grew := m.journalGrew
		m.mu.Unlock()

		if lines > 0 {
			found = found[max(len(found)-lines, 0):]
		}
		for _, entry := range found {
			if err := each(entry); err != nil {
				return err
			}
		}
		if !query.Follow {
			return nil
		}
		select {
		case <-grew:
		case <-ctx.Done():
			return ctx.Err()
		}
	}
}

func matches(query host.JournalQuery, entry *pb.JournalEntry) bool {
	if query.Kernel && entry.GetIdentifier() != "kernel" && entry.GetIdentifier() != "audit" {
		return false
	}
	if len(query.Units) > 0 && !slices.Contains(query.Units, entry.GetUnit()) {
		return false
	}
	return !entry.GetTime().AsTime().Before(query.Since)
}
