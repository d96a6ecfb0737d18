// Package calls serves the streams beside health: operators' log queries and
// commands, and the journal that the controller keeps for when a node is dead.
package calls

import (
	"context"
	"errors"
	"io"
	"log/slog"
	"sync"
	"time"

	"github.com/hkctl/hkctl/agent/host"
	"github.com/hkctl/hkctl/agent/internal/fault"
	"github.com/hkctl/hkctl/agent/internal/pause"
	pb "github.com/hkctl/hkctl/proto/hkctl/v1"
)

const (
	// callLimit bounds the processes that operators can have the agent hold.
	callLimit = 32
	// lingerLimit is how long a finished call waits for the controller to read its end.
	lingerLimit = 10 * time.Minute
)

// Server answers a controller's calls.
type Server struct {
	Host host.Host
	Log  *slog.Logger
	// ExecAllowed is asked at the start of each command.
	ExecAllowed func() bool
	// Download copies a file from the controller.
	Download func(ctx context.Context, sha256 string, w io.Writer) error
}

// Serve answers calls until the stream that announces them ends.
func (s Server) Serve(ctx context.Context, client pb.NodeServiceClient) error {
	ctx, cancel := context.WithCancel(ctx)
	var answers sync.WaitGroup
	defer answers.Wait()
	defer cancel()
	stream, err := client.WatchCalls(ctx, &pb.WatchCallsRequest{})
	if err != nil {
		return err
	}
	slots := make(chan struct{}, callLimit)
	for {
		call, err := stream.Recv()
		if err != nil {
			return err
		}
		answers.Go(func() { s.answer(ctx, client, call, slots) })
	}
}

// answer is the stream of one call. Sending on it is safe from many goroutines.
type answer struct {
	stream pb.NodeService_AnswerClient
	cancel context.CancelFunc
	mu     sync.Mutex
	closed bool
}

func (a *answer) send(request *pb.AnswerRequest) error {
	a.mu.Lock()
	defer a.mu.Unlock()
	if a.closed {
		return nil
	}
	err := a.stream.Send(request)
	if err != nil {
		a.cancel()
	}
	return err
}

func (a *answer) close() {
	a.mu.Lock()
	defer a.mu.Unlock()
	a.closed = true
	_ = a.stream.CloseSend()
}

func (s Server) answer(ctx context.Context, client pb.NodeServiceClient, call *pb.WatchCallsResponse, slots chan struct{}) {
	ctx, cancel := context.WithCancel(ctx)
	var receiver sync.WaitGroup
	defer receiver.Wait()
	defer cancel()
	stream, err := client.Answer(ctx)
	if err != nil {
		return
	}
	a := &answer{stream: stream, cancel: cancel}
	if a.send(&pb.AnswerRequest{CallId: call.GetCallId()}) != nil {
		return
	}
	input := newInput()
	receiver.Go(func() {
		defer cancel()
		input.receive(ctx, a)
	})
	select {
	case slots <- struct{}{}:
		err = s.perform(ctx, a, call, input)
		<-slots
	default:
		err = errors.New("the node is serving too many log queries and commands; end some of them")
	}
	close(input.finished)
	if err != nil && ctx.Err() == nil {
		_ = a.send(&pb.AnswerRequest{Error: fault.Text(err.Error())})
	}
	a.close()
	pause.For(ctx, lingerLimit)
}

func (s Server) perform(ctx context.Context, a *answer, call *pb.WatchCallsResponse, input *input) error {
	switch call := call.GetCall().(type) {
	case *pb.WatchCallsResponse_Logs:
		return s.logs(ctx, a, call.Logs)
	case *pb.WatchCallsResponse_Exec:
		return s.exec(ctx, a, call.Exec, input)
	case *pb.WatchCallsResponse_Folder:
		return s.folder(a, call.Folder)
	case *pb.WatchCallsResponse_KeepBackups:
		return s.keepBackups(ctx, call.KeepBackups.GetBackups())
	case *pb.WatchCallsResponse_ListKeptBackups:
		return s.listBackups(a)
	case *pb.WatchCallsResponse_ReadKeptBackup:
		return s.readBackup(a, call.ReadKeptBackup.GetName())
	default:
		return errors.New("this node's agent is too old for that request; run hkctl apply to update it")
	}
}
