package api

import (
	"context"
	"io"
	"time"

	"golang.org/x/time/rate"
	"google.golang.org/grpc"
	"google.golang.org/grpc/codes"
	"google.golang.org/grpc/status"
	"google.golang.org/protobuf/proto"

	"github.com/hkctl/hkctl/controller/internal/model/node"
	"github.com/hkctl/hkctl/controller/internal/model/observed"
	"github.com/hkctl/hkctl/controller/internal/model/signature"
	hkctlv1 "github.com/hkctl/hkctl/proto/hkctl/v1"
)

// What one node may send. A well-behaved agent stays far below these; one that
// does not is slowed down, and harms only its own reports.
const (
	journalBytesPerSecond = 512 << 10
	eventsPerSecond       = 5
	eventBurst            = 200
	eventTextBytes        = 2 << 10
	eventEvidenceLines    = 20
)

type nodeService struct {
	hkctlv1.UnimplementedNodeServiceServer
	Server
	calls   *agentCalls
	started time.Time
}

func (s *nodeService) WatchDesired(in *hkctlv1.WatchDesiredRequest, stream grpc.ServerStreamingServer[hkctlv1.WatchDesiredResponse]) error {
	ctx := stream.Context()
	c := callerOf(ctx)
	if asked := in.GetServerId(); asked != 0 && node.IDOfServer(asked) != c.nodeID() {
		return status.Errorf(codes.PermissionDenied, "server %s may not read the state of server %d", c.nodeID(), asked)
	}
	var sent string
	for {
		changed := s.Store.Changed()
		view := s.Store.View()
		if state := s.Desired(c.name); state != nil && state.GetDigest() != sent && view.Describes(view.Node(c.name)) {
			if err := stream.Send(&hkctlv1.WatchDesiredResponse{State: state}); err != nil {
				return err
			}
			sent = state.GetDigest()
		}
		select {
		case <-changed:
		case <-ctx.Done():
			return context.Cause(ctx)
		}
	}
}

func (s *nodeService) Report(stream grpc.BidiStreamingServer[hkctlv1.ReportRequest, hkctlv1.ReportResponse]) error {
	ctx := stream.Context()
	name := callerOf(ctx).name
	var session *observed.Session
	defer func() {
		if session != nil {
			session.Close()
		}
	}()
	allowance := rate.NewLimiter(eventsPerSecond, eventBurst)
	err := each(ctx, stream.Recv, func(in *hkctlv1.ReportRequest) error {
		switch health := in.GetHealth(); {
		case health == nil:
		case session == nil:
			session = new(s.Observed.Connect(name, health))
		default:
			session.SetHealth(health)
		}
		var acknowledged uint64
		for _, event := range in.GetEvents() {
			if err := allowance.Wait(ctx); err != nil {
				return err
			}
			s.Events.Add(nodeEvent(name, event, s.Observed.Agent(name)))
			acknowledged = event.GetSequence()
		}
		if acknowledged == 0 {
			return nil
		}
		return stream.Send(&hkctlv1.ReportResponse{Acknowledged: acknowledged})
	})
	return except(err, io.EOF)
}

// nodeEvent takes from an agent's event only what a node may say, and by our clock.
func nodeEvent(name string, in *hkctlv1.Event, agent observed.Agent) *hkctlv1.Event {
	clip := func(text string) string { return signature.Line([]byte(text), eventTextBytes) }
	event := &hkctlv1.Event{Node: name, Severity: in.GetSeverity(), Kind: clip(in.GetKind()), Message: clip(in.GetMessage())}
	if now := time.Now(); agent.Now(now).Sub(now).Abs() < time.Minute {
		event.Time = in.GetTime()
	}
	for _, line := range in.GetEvidence()[:min(len(in.GetEvidence()), eventEvidenceLines)] {
		event.Evidence = append(event.Evidence, clip(line))
	}
	return event
}

func (s *nodeService) PushJournal(stream grpc.BidiStreamingServer[hkctlv1.PushJournalRequest, hkctlv1.PushJournalResponse]) error {
	ctx := stream.Context()
	name := callerOf(ctx).name
	cursor := s.resumeJournal(name)
	if err := stream.Send(&hkctlv1.PushJournalResponse{Cursor: cursor}); err != nil {
		return err
	}
	allowance := rate.NewLimiter(journalBytesPerSecond, maxMessageBytes)
	err := each(ctx, stream.Recv, func(in *hkctlv1.PushJournalRequest) error {
		if err := allowance.WaitN(ctx, proto.Size(in)); err != nil {
			return err
		}
		entries, dropped := s.redactEntries(in.GetEntries()), in.GetDropped()
		// With a full disk the lines are still evidence, and the node has them.
		if err := s.Journals.Append(name, entries, len(s.Store.View().GetNodes())); err != nil {
			dropped += uint64(len(entries))
		}
		s.Observed.AddJournal(name, entries, dropped)
		if len(entries) > 0 {
			cursor = entries[len(entries)-1].GetCursor()
		}
		return stream.Send(&hkctlv1.PushJournalResponse{Cursor: cursor})
	})
	return except(err, io.EOF)
}

// resumeJournal returns the cursor of the last stored entry. After a restart it
// also reads the latest evidence back.
func (s *nodeService) resumeJournal(name string) string {
	const evidenceLines = 200
	stored, err := s.Journals.Open(name)
	if err != nil {
		s.Log.Warn("the stored journal is unreadable", "node", name, "err", err)
	}
	if len(stored) == 0 {
		return ""
	}
	if len(s.Observed.Agent(name).Tail) == 0 {
		s.Observed.AddJournal(name, stored[max(len(stored)-evidenceLines, 0):], 0)
	}
	return stored[len(stored)-1].GetCursor()
}

func (s Server) redactEntries(entries []*hkctlv1.JournalEntry) []*hkctlv1.JournalEntry {
	for _, entry := range entries {
		entry.Message = []byte(s.Redactor.Text(string(entry.GetMessage())))
	}
	return entries
}
