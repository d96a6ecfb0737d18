package api

import (
	"context"
	"crypto/rand"
	"io"
	"sync"
	"time"

	"google.golang.org/grpc"
	"google.golang.org/grpc/codes"
	"google.golang.org/grpc/status"

	"github.com/hkctl/hkctl/controller/internal/model/finding"
	hkctlv1 "github.com/hkctl/hkctl/proto/hkctl/v1"
)

// answerTimeout is how long an agent has to take up a call.
const answerTimeout = 10 * time.Second

type answerStream = grpc.BidiStreamingServer[hkctlv1.AnswerRequest, hkctlv1.AnswerResponse]

// agentCalls joins an operator's request to a stream that the agent opens, since agents listen on no port.
type agentCalls struct {
	mu      sync.Mutex
	lines   map[string]chan *hkctlv1.WatchCallsResponse
	waiting map[string]*call
}

type call struct {
	node     string
	answered chan *answer
	// over is closed when the operator's side is done.
	over <-chan struct{}
}

// answer is the agent's side of a call.
type answer struct {
	answerStream
	first *hkctlv1.AnswerRequest
}

// Next returns the agent's next message, or io.EOF after its last.
func (a *answer) Next() (*hkctlv1.AnswerRequest, error) {
	message := a.first
	if a.first = nil; message == nil {
		var err error
		if message, err = a.Recv(); err != nil {
			return nil, err
		}
	}
	if message.GetError() != "" {
		return nil, finding.CallFailed.Errorf("%s", message.GetError())
	}
	return message, nil
}

func newAgentCalls() *agentCalls {
	return &agentCalls{lines: map[string]chan *hkctlv1.WatchCallsResponse{}, waiting: map[string]*call{}}
}

// place calls a node's agent. The call lasts until the context ends.
func (b *agentCalls) place(ctx context.Context, name string, request *hkctlv1.WatchCallsResponse) (*answer, error) {
	request.CallId = rand.Text()
	placed := &call{node: name, answered: make(chan *answer, 1), over: ctx.Done()}
	b.mu.Lock()
	line := b.lines[name]
	b.waiting[request.GetCallId()] = placed
	b.mu.Unlock()
	defer b.take(request.GetCallId(), name)

	unreachable := finding.NodeUnreachable.Newf("the agent on %s is not connected", name)
	unreachable.Node = name
	if line == nil {
		return nil, finding.List{unreachable}.Err()
	}
	deadline := time.NewTimer(answerTimeout)
	defer deadline.Stop()
	for {
		select {
		case line <- request:
			line = nil
		case a := <-placed.answered:
			return a, nil
		case <-deadline.C:
			return nil, finding.List{unreachable}.Err()
		case <-ctx.Done():
			return nil, context.Cause(ctx)
		}
	}
}

func (b *agentCalls) askFolder(ctx context.Context, name string, query *hkctlv1.FolderQuery) (*hkctlv1.FolderContent, error) {
	ctx, cancel := context.WithCancel(ctx)
	defer cancel()
	a, err := b.place(ctx, name, &hkctlv1.WatchCallsResponse{Call: &hkctlv1.WatchCallsResponse_Folder{Folder: query}})
	for err == nil {
		var message *hkctlv1.AnswerRequest
		if message, err = a.Next(); message.GetFolder() != nil {
			return message.GetFolder(), nil
		}
	}
	return nil, err
}

func (b *agentCalls) answers(ctx context.Context, name string, request *hkctlv1.WatchCallsResponse) (func() (*hkctlv1.AnswerRequest, error), error) {
	a, err := b.place(ctx, name, request)
	if err != nil {
		return nil, err
	}
	return a.Next, nil
}

// take removes a waiting call, if it is for that node.
func (b *agentCalls) take(id, name string) *call {
	b.mu.Lock()
	defer b.mu.Unlock()
	placed := b.waiting[id]
	if placed == nil || placed.node != name {
		return nil
	}
	delete(b.waiting, id)
	return placed
}

func (s *nodeService) WatchCalls(_ *hkctlv1.WatchCallsRequest, stream grpc.ServerStreamingServer[hkctlv1.WatchCallsResponse]) error {
	ctx, b := stream.Context(), s.calls
	name, line := callerOf(ctx).name, make(chan *hkctlv1.WatchCallsResponse)
	b.mu.Lock()
	b.lines[name] = line
	b.mu.Unlock()
	defer func() {
		b.mu.Lock()
		defer b.mu.Unlock()
		if b.lines[name] == line {
			delete(b.lines, name)
		}
	}()
	for {
		select {
		case request := <-line:
			if err := stream.Send(request); err != nil {
				return err
			}
		case <-ctx.Done():
			return context.Cause(ctx)
		}
	}
}

func (s *nodeService) Answer(stream answerStream) error {
	ctx := stream.Context()
	first, err := stream.Recv()
	if err != nil {
		return except(err, io.EOF)
	}
	placed := s.calls.take(first.GetCallId(), callerOf(ctx).name)
	if placed == nil {
		return status.Error(codes.NotFound, "no such call is waiting for this node")
	}
	placed.answered <- &answer{answerStream: stream, first: first}
	select {
	case <-placed.over:
	case <-ctx.Done():
	}
	return nil
}
