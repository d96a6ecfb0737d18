package link

import (
	"context"
	"sync"
	"time"

	"github.com/hkctl/hkctl/agent/internal/pause"
	pb "github.com/hkctl/hkctl/proto/hkctl/v1"
)

// session holds the streams of one connection, until desired state or health
// can no longer flow.
func (l *Link) session(ctx context.Context, to endpoint, as *credential) (answered time.Time, _ error) {
	conn, hangUp, err := l.connect(ctx, to, as.certificate)
	if err != nil {
		return answered, err
	}
	client := pb.NewNodeServiceClient(conn)
	ctx, end := context.WithCancelCause(ctx)
	var streams sync.WaitGroup
	defer streams.Wait()
	defer hangUp()
	defer end(nil)
	defer l.setCurrent(nil, "")

	desired, err := client.WatchDesired(ctx, &pb.WatchDesiredRequest{ServerId: as.serverID})
	if err != nil {
		return answered, err
	}
	streams.Go(func() { end(l.report(ctx, client)) })
	for _, job := range l.Jobs {
		streams.Go(func() { l.keepStreamOpen(ctx, client, job) })
	}
	for {
		response, err := desired.Recv()
		if err != nil {
			end(err)
			return answered, context.Cause(ctx)
		}
		if answered.IsZero() {
			answered = time.Now()
			l.setCurrent(client, to.address)
			l.Log.Info("connected", "controller", to.address)
			streams.Go(func() { l.renew(ctx, to) })
		}
		if next := response.GetState(); next != nil {
			_ = l.Store.SetDesired(next) // It holds in memory, and a failure to save is reported as a problem.
			// Most states are applied sooner, and then cost the controller one report and not two.
			l.Status.ReportWithin(reportGap)
		}
		l.OnDesired()
	}
}

func (l *Link) keepStreamOpen(ctx context.Context, client pb.NodeServiceClient, job Job) {
	retries := pause.Jittered(time.Second, 30*time.Second, 2)
	for {
		began := time.Now()
		err := job.Run(ctx, client)
		if time.Since(began) > time.Minute {
			retries.Reset()
		}
		// If the whole session is ending, this wait spares the log a line for each stream.
		if !pause.For(ctx, retries.NextBackOff()) {
			return
		}
		l.Log.Warn("reopening a stream", "stream", job.Name, "err", err)
	}
}
