package calls

import (
	"context"
	"errors"
	"io"
	"time"

	"golang.org/x/time/rate"

	"github.com/hkctl/hkctl/agent/host"
	pb "github.com/hkctl/hkctl/proto/hkctl/v1"
)

const (
	// firstLines is how far back a controller that has nothing of this node is taken.
	firstLines = 2000
	pushLinger = 200 * time.Millisecond

	// Each unit has an allowance of its own, so that a noisy one hides no other.
	linesPerSecond = 100
	lineBurst      = 3000
	// A long line counts once more for each so many bytes.
	lineBytes = 512
	// Units beyond so many share one allowance.
	allowances = 64
)

// PushJournal sends the journal from the controller's cursor on.
func (s Server) PushJournal(ctx context.Context, client pb.NodeServiceClient) error {
	ctx, cancel := context.WithCancel(ctx)
	defer cancel()
	stream, err := client.PushJournal(ctx)
	if err != nil {
		return err
	}
	kept, err := stream.Recv()
	if err != nil {
		return err
	}
	limits, started := limiter{}, false
	send := func(batch []*pb.JournalEntry) error {
		started = true
		request := &pb.PushJournalRequest{}
		for _, entry := range batch {
			if limits.allow(entry) {
				request.Entries = append(request.Entries, entry)
			} else {
				request.Dropped++
			}
		}
		if err := stream.Send(request); err != nil && !errors.Is(err, io.EOF) {
			return err
		}
		_, err := stream.Recv()
		return err
	}
	if cursor := kept.GetCursor(); cursor != "" {
		err := inBatches(ctx, s.Host.Journal, host.JournalQuery{After: cursor, Follow: true}, pushLinger, send)
		if started || ctx.Err() != nil {
			return err
		}
		s.Log.Warn("the journal cannot be read from the controller's cursor", "err", err)
	}
	return inBatches(ctx, s.Host.Journal, host.JournalQuery{Lines: firstLines, Follow: true}, pushLinger, send)
}

type limiter map[string]*rate.Limiter

// allow goes by when a line was written, not when it is read, so that the
// backlog of a long disconnection is not taken for a flood.
func (l limiter) allow(entry *pb.JournalEntry) bool {
	unit := entry.GetUnit()
	if l[unit] == nil && len(l) >= allowances {
		unit = ""
	}
	if l[unit] == nil {
		l[unit] = rate.NewLimiter(linesPerSecond, lineBurst)
	}
	return l[unit].AllowN(entry.GetTime().AsTime(), 1+len(entry.GetMessage())/lineBytes)
}
