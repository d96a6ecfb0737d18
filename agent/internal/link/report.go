package link

import (
	"context"
	"errors"
	"io"
	"net"
	"slices"
	"sync"
	"time"

	"google.golang.org/grpc/peer"

	"github.com/hkctl/hkctl/agent/internal/pause"
	pb "github.com/hkctl/hkctl/proto/hkctl/v1"
)

const (
	heartbeat = 20 * time.Second
	// reportGap gathers a burst of changes into one report.
	reportGap = 50 * time.Millisecond
)

// sourceAddressGone reports whether the interface that has a connection's own address has gone.
// Nothing sent on it arrives then, and keepalives would take 15 seconds to say so.
func sourceAddressGone(health *pb.NodeHealth, from string) bool {
	return slices.ContainsFunc(health.GetProblems(), func(p *pb.Problem) bool {
		return p.GetCause() == pb.Cause_CAUSE_NO_PRIVATE_INTERFACE && p.GetSubject() == from
	})
}

func (l *Link) report(ctx context.Context, client pb.NodeServiceClient) error {
	ctx, end := context.WithCancelCause(ctx)
	var receiver sync.WaitGroup
	defer receiver.Wait()
	defer end(nil)
	stream, err := client.Report(ctx)
	if err != nil {
		return err
	}
	from := ""
	if ends, ok := peer.FromContext(stream.Context()); ok && ends.LocalAddr != nil {
		from, _, _ = net.SplitHostPort(ends.LocalAddr.String())
	}
	receiver.Go(func() {
		for {
			response, err := stream.Recv()
			if err != nil {
				end(err)
				return
			}
			l.Store.Acknowledge(response.GetAcknowledged())
		}
	})
	for sent := uint64(0); ; {
		request := &pb.ReportRequest{Health: l.Status.Health(), Events: l.Store.EventsAfter(sent)}
		if sourceAddressGone(request.GetHealth(), from) {
			return errors.New("the private interface is gone")
		}
		// io.EOF means that the stream has ended, and Recv has the reason.
		if err := stream.Send(request); err != nil && !errors.Is(err, io.EOF) {
			return err
		}
		for _, event := range request.GetEvents() {
			sent = event.GetSequence()
		}
		if !pause.For(ctx, reportGap) || !pause.Until(ctx, l.Status.Changed, heartbeat) {
			return context.Cause(ctx)
		}
	}
}
