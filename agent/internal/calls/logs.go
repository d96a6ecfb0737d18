package calls

import (
	"context"
	"path"
	"slices"
	"sync"
	"time"

	"github.com/hkctl/hkctl/agent/host"
	pb "github.com/hkctl/hkctl/proto/hkctl/v1"
)

func (s Server) logs(ctx context.Context, a *answer, asked *pb.LogQuery) error {
	query := host.JournalQuery{Lines: int(asked.GetLines()), Follow: asked.GetFollow()}
	if asked.GetSince() != nil {
		query.Since = asked.GetSince().AsTime()
	}
	for _, unit := range asked.GetUnits() {
		query.Units = append(query.Units, fullUnitName(unit))
	}
	return inBatches(ctx, s.Host.Journal, query, 20*time.Millisecond, func(batch []*pb.JournalEntry) error {
		return a.send(&pb.AnswerRequest{Entries: batch})
	})
}

func fullUnitName(unit string) string {
	types := []string{".service", ".socket", ".timer", ".mount", ".automount", ".swap", ".target", ".path", ".scope", ".slice", ".device"}
	if slices.Contains(types, path.Ext(unit)) {
		return unit
	}
	return unit + ".service"
}

const (
	batchEntries = 256
	batchBytes   = 128 << 10
)

// inBatches reads the journal, and sends a batch when it is full or its first
// entry has waited for linger. While send blocks, the journal is the only queue.
func inBatches(ctx context.Context, journal host.Journal, query host.JournalQuery, linger time.Duration, send func([]*pb.JournalEntry) error) error {
	ctx, cancel := context.WithCancel(ctx)
	var reader sync.WaitGroup
	defer reader.Wait()
	defer cancel()
	entries := make(chan *pb.JournalEntry, 16)
	var readErr error
	reader.Go(func() {
		defer close(entries)
		readErr = journal.Read(ctx, query, func(entry *pb.JournalEntry) error {
			select {
			case entries <- entry:
				return nil
			case <-ctx.Done():
				return ctx.Err()
			}
		})
	})
	for first := range entries {
		if err := send(fill(first, entries, linger)); err != nil {
			return err
		}
	}
	return readErr
}

func fill(first *pb.JournalEntry, entries <-chan *pb.JournalEntry, linger time.Duration) []*pb.JournalEntry {
	timer := time.NewTimer(linger)
	defer timer.Stop()
	batch, size := []*pb.JournalEntry{first}, len(first.GetMessage())
	for len(batch) < batchEntries && size < batchBytes {
		select {
		case entry, ok := <-entries:
			if !ok {
				return batch
			}
			batch, size = append(batch, entry), size+len(entry.GetMessage())
		case <-timer.C:
			return batch
		}
	}
	return batch
}
