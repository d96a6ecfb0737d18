package agenttest

import (
	"context"
	"slices"

	"google.golang.org/grpc/codes"
	"google.golang.org/grpc/status"

	pb "github.com/hkctl/hkctl/proto/hkctl/v1"
)

type node struct {
	pb.UnimplementedNodeServiceServer
	*Controller
}

func (n node) WatchDesired(request *pb.WatchDesiredRequest, stream pb.NodeService_WatchDesiredServer) error {
	if request.GetServerId() != serverID {
		return status.Error(codes.PermissionDenied, "not your state")
	}
	for {
		n.mu.Lock()
		desired, changed := n.desired, n.changed
		n.mu.Unlock()
		if err := stream.Send(&pb.WatchDesiredResponse{State: desired}); err != nil {
			return err
		}
		select {
		case <-changed:
		case <-stream.Context().Done():
			return nil
		}
	}
}

func (n node) Report(stream pb.NodeService_ReportServer) error {
	var session int
	n.locked(func() {
		n.seen.Sessions++
		session = n.seen.Sessions
	})
	defer n.locked(func() { n.seen.Connected = n.seen.Connected && session != n.seen.Sessions })
	for {
		report, err := stream.Recv()
		if err != nil {
			return err
		}
		events := report.GetEvents()
		n.locked(func() {
			n.seen.Health, n.seen.Connected, n.seen.Events = report.GetHealth(), true, append(n.seen.Events, events...)
			n.seen.Reports++
		})
		if len(events) > 0 {
			if err := stream.Send(&pb.ReportResponse{Acknowledged: events[len(events)-1].GetSequence()}); err != nil {
				return err
			}
		}
	}
}

func (n node) PushJournal(stream pb.NodeService_PushJournalServer) error {
	for {
		kept := &pb.PushJournalResponse{}
		if journal := n.Seen().Journal; len(journal) > 0 {
			kept.Cursor = journal[len(journal)-1].GetCursor()
		}
		if err := stream.Send(kept); err != nil {
			return err
		}
		batch, err := stream.Recv()
		if err != nil {
			return err
		}
		n.locked(func() {
			n.seen.Journal = append(n.seen.Journal, batch.GetEntries()...)
			n.seen.Dropped += batch.GetDropped()
		})
	}
}

func (n node) WatchCalls(_ *pb.WatchCallsRequest, stream pb.NodeService_WatchCallsServer) error {
	for {
		select {
		case call := <-n.calls:
			if err := stream.Send(call); err != nil {
				return err
			}
		case <-stream.Context().Done():
			return nil
		}
	}
}

func (n node) Answer(stream pb.NodeService_AnswerServer) error {
	if first, err := stream.Recv(); err != nil || first.GetCallId() == "" {
		return status.Error(codes.NotFound, "no such call")
	}
	ctx, end := context.WithCancel(stream.Context())
	defer end()
	select {
	case n.answers <- &Answer{stream, end}:
	case <-ctx.Done():
	}
	<-ctx.Done()
	return nil
}

func (n node) Download(request *pb.DownloadRequest, stream pb.NodeService_DownloadServer) error {
	n.mu.Lock()
	content, offered := n.files[request.GetSha256()]
	n.mu.Unlock()
	if !offered {
		return status.Error(codes.NotFound, "no such file")
	}
	for chunk := range slices.Chunk(content, 256<<10) {
		if err := stream.Send(&pb.DownloadResponse{Chunk: chunk}); err != nil {
			return err
		}
	}
	return nil
}
