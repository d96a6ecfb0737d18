// Package agenttest is a controller for one node, for tests of the agent.
package agenttest

import (
	"context"
	"crypto/sha256"
	"crypto/tls"
	"encoding/hex"
	"fmt"
	"net"
	"slices"
	"sync"
	"time"

	"google.golang.org/grpc"
	"google.golang.org/grpc/credentials"
	"google.golang.org/grpc/keepalive"
	"google.golang.org/protobuf/proto"

	pb "github.com/hkctl/hkctl/proto/hkctl/v1"
	"github.com/hkctl/hkctl/proto/layout"
)

const (
	token    = "join-token"
	serverID = 42
)

// Seen is what the node has told the controller.
type Seen struct {
	Health  *pb.NodeHealth
	Events  []*pb.Event
	Journal []*pb.JournalEntry
	Dropped uint64
	// Machine is what an invited machine said of itself.
	Machine *pb.MachineFacts
	// Reports counts health reports, and Sessions the streams that carried them.
	Enrolments, Renewals, Sessions, Reports int
	Connected                               bool
}

// Controller serves one node. It is safe for concurrent use.
type Controller struct {
	ca      authority
	calls   chan *pb.WatchCallsResponse
	answers chan *Answer

	mu       sync.Mutex
	lifetime time.Duration
	key      []byte
	desired  *pb.DesiredState
	changed  chan struct{}
	files    map[string][]byte
	seen     Seen
}

// New returns a controller of a new cluster, whose node has an empty desired state.
func New() *Controller {
	return &Controller{
		ca: newAuthority(), calls: make(chan *pb.WatchCallsResponse), answers: make(chan *Answer),
		lifetime: 30 * 24 * time.Hour, desired: &pb.DesiredState{}, changed: make(chan struct{}), files: map[string][]byte{},
	}
}

// Serve answers on a listener until stop is called. If refusal is not nil, it is every call's answer.
func (c *Controller) Serve(listener net.Listener, refusal error) (stop func()) {
	options := []grpc.ServerOption{
		grpc.Creds(credentials.NewTLS(&tls.Config{Certificates: []tls.Certificate{c.ca.server()}, ClientAuth: tls.RequestClientCert})),
		grpc.KeepaliveEnforcementPolicy(keepalive.EnforcementPolicy{MinTime: 5 * time.Second}),
		grpc.WaitForHandlers(true),
		grpc.UnknownServiceHandler(func(any, grpc.ServerStream) error { return refusal }),
	}
	if refusal == nil {
		options = append(options, grpc.StreamInterceptor(c.authenticate))
	}
	server := grpc.NewServer(options...)
	if refusal == nil {
		pb.RegisterEnrolmentServiceServer(server, enrolment{Controller: c})
		pb.RegisterNodeServiceServer(server, node{Controller: c})
	}
	var serving sync.WaitGroup
	serving.Go(func() { _ = server.Serve(listener) })
	return func() {
		server.Stop()
		serving.Wait()
	}
}

// Join returns the node's join file.
func (c *Controller) Join(addresses ...string) layout.Join {
	return layout.Join{Format: layout.Format{Version: layout.BootFormat}, Controllers: addresses, CA: c.ca.pem(), Token: token}
}

// SetLifetime sets how long certificates last from now on.
func (c *Controller) SetLifetime(lifetime time.Duration) { c.locked(func() { c.lifetime = lifetime }) }

// Edit changes the desired state, gives it the next number unless the edit does, and returns its digest.
func (c *Controller) Edit(edit func(*pb.DesiredState)) string {
	c.mu.Lock()
	defer c.mu.Unlock()
	next := proto.CloneOf(c.desired)
	next.Generation++
	edit(next)
	next.Digest = fmt.Sprint("digest-", next.GetGeneration())
	close(c.changed)
	c.desired, c.changed = next, make(chan struct{})
	return next.GetDigest()
}

// Offer makes a file available for download, and returns its SHA-256.
func (c *Controller) Offer(content []byte) string {
	c.locked(func() { c.files[Sum(content)] = content })
	return Sum(content)
}

// Sum returns a SHA-256 in hex.
func Sum(content []byte) string {
	sum := sha256.Sum256(content)
	return hex.EncodeToString(sum[:])
}

// Seen returns what the node has said so far.
func (c *Controller) Seen() Seen {
	c.mu.Lock()
	defer c.mu.Unlock()
	seen := c.seen
	seen.Events, seen.Journal = slices.Clip(seen.Events), slices.Clip(seen.Journal)
	return seen
}

// Answer is the agent's side of a call. End it when done.
type Answer struct {
	pb.NodeService_AnswerServer
	End context.CancelFunc
}

// Call makes a call, and waits for the agent to take it up.
func (c *Controller) Call(ctx context.Context, call *pb.WatchCallsResponse) (*Answer, error) {
	call.CallId = "call"
	select {
	case c.calls <- call:
	case <-ctx.Done():
		return nil, ctx.Err()
	}
	select {
	case answer := <-c.answers:
		return answer, nil
	case <-ctx.Done():
		return nil, ctx.Err()
	}
}

func (c *Controller) locked(do func()) {
	c.mu.Lock()
	defer c.mu.Unlock()
	do()
}
