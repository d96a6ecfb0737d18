package api

import (
	"context"
	"crypto/tls"
	"errors"
	"slices"
	"sync"
	"time"

	"google.golang.org/grpc"
	"google.golang.org/grpc/codes"
	"google.golang.org/grpc/metadata"
	"google.golang.org/grpc/status"

	"github.com/hkctl/hkctl/controller/internal/adapter/clusterstate"
	"github.com/hkctl/hkctl/controller/internal/adapter/store"
	"github.com/hkctl/hkctl/controller/internal/model/finding"
	"github.com/hkctl/hkctl/controller/internal/model/observed"
	"github.com/hkctl/hkctl/controller/internal/model/record"
	"github.com/hkctl/hkctl/controller/internal/server/enrol"
	hkctlv1 "github.com/hkctl/hkctl/proto/hkctl/v1"
	"github.com/hkctl/hkctl/proto/identity"
	"github.com/hkctl/hkctl/proto/layout"
	"github.com/hkctl/hkctl/proto/version"
)

// gate holds every call to the policy, and open streams for as long as they last.
type gate struct {
	*clusterstate.Shared
	version   string
	registrar *enrol.Registrar
	// claim is nil on all but a cluster's first server.
	claim *layout.Claim
	// connect reaches another controller.
	connect func(address string) (*grpc.ClientConn, error)

	mu      sync.Mutex
	streams map[*guardedStream]struct{}
}

type guardedStream struct {
	grpc.ServerStream
	ctx     context.Context
	rule    rule
	caller  caller
	checked checkpoint
	// end makes the stream fail with an error, even while its handler waits to receive.
	end context.CancelCauseFunc
}

// checkpoint is all that decides whether a node's stream may stay open.
type checkpoint struct {
	view               *record.View
	active, redirected bool
}

func (s *guardedStream) Context() context.Context { return s.ctx }

func (g *gate) admit(ctx context.Context, method string) (context.Context, rule, error) {
	rule, listed := policy[method]
	if !listed {
		return nil, rule, status.Errorf(codes.PermissionDenied, "nobody may call %s", method)
	}
	c, view := connection(ctx), g.Store.View()
	var err error
	switch {
	case rule.callers == claimant:
		err = g.admitClaimant(&c)
	case view == nil:
		err = status.Error(codes.Unavailable, "this controller does not have the cluster's record yet")
	case rule.callers == anonymous:
		err = answerable(rule.scope, g.Observed.Standing())
	default:
		if err = c.verify(view.GetSecrets()); err == nil {
			c, err = onBehalfOf(ctx, c, view)
		}
		if err == nil {
			if c.id.Kind == identity.Node && c.hasPresentCA(view) {
				g.registrar.Readmit(ctx, c.nodeID(), c.keyHash)
			}
			c.name, err = allowed(c, rule, g.Store.View(), g.Observed.Standing())
		}
		if err == nil && c.id.Kind == identity.Operator && !slices.Contains(looksOnly, method) {
			err = refuseOlder(ctx, g.version)
		}
	}
	return context.WithValue(ctx, callerKey{}, c), rule, err
}

// refuseOlder refuses an hkctl that is older than the controller. One that names no version is.
func refuseOlder(ctx context.Context, own string) error {
	if named := metadata.ValueFromIncomingContext(ctx, version.Header); len(named) > 0 && !version.Older(named[0], own) {
		return nil
	}
	return finding.TooOldFor(own)
}

func (g *gate) admitClaimant(c *caller) error {
	if g.claim == nil {
		return status.Error(codes.PermissionDenied, "this server was not made to be claimed")
	}
	if err := c.verify(&hkctlv1.Secrets{CaCertificate: []byte(g.claim.CA)}); err != nil {
		return err
	}
	if c.id.Kind != identity.Operator {
		return status.Error(codes.PermissionDenied, "only an operator may claim a cluster")
	}
	return nil
}

// sendsSpecs reports whether a new connection is that of a valid operator, a claimant or another controller.
func (g *gate) sendsSpecs(state tls.ConnectionState) bool {
	if len(state.PeerCertificates) == 0 {
		return false
	}
	c := caller{certificate: state.PeerCertificates[0], handshake: new(handshake)}
	if id, err := identity.Of(c.certificate); err != nil || id.Kind == identity.Node {
		return false
	}
	view := g.Store.View()
	if view == nil {
		return g.admitClaimant(&c) == nil
	}
	if c.verify(view.GetSecrets()) != nil {
		return false
	}
	c.keyHash = identity.KeyHash(c.certificate.RawSubjectPublicKeyInfo)
	_, _, err := c.standing(view, time.Now())
	return err == nil
}

// allowed returns the name of a verified caller, if the rule lets it in here and now.
func allowed(c caller, rule rule, view *record.View, standing observed.Standing) (string, error) {
	kind, name, err := c.standing(view, time.Now())
	switch {
	case err != nil && c.id.Kind == identity.Node && len(standing.Redirect) > 0:
		// This copy of the record may be behind the enrolment.
		return "", answerable(unlessRedirected, standing)
	case err != nil:
		return "", err
	case kind == viewer && rule.callers&operator == admin:
		return "", &finding.Error{Code: codes.PermissionDenied, Findings: finding.List{finding.AdminNeeded.Newf("the credential %q may only look", name)}}
	case rule.callers&kind == 0:
		return "", status.Errorf(codes.PermissionDenied, "a %s may not call this method", c.id.Kind)
	}
	return name, answerable(rule.scope, standing)
}

func answerable(scope scope, standing observed.Standing) error {
	switch {
	case scope == always || standing.Active:
		return nil
	case len(standing.Redirect) > 0:
		redirect, err := status.New(codes.Unavailable, "another controller is active").WithDetails(&hkctlv1.Redirect{Addresses: standing.Redirect})
		if err != nil {
			return err
		}
		return redirect.Err()
	case scope == activeOnly:
		return &finding.Error{Code: codes.Unavailable, Findings: finding.List{finding.NoActiveController.Newf("no controller holds the Lease, so nothing can be changed")}}
	}
	return nil
}

func (g *gate) unary(ctx context.Context, request any, info *grpc.UnaryServerInfo, handler grpc.UnaryHandler) (any, error) {
	if call := g.forward(ctx, info.FullMethod); call != nil {
		return call.unary(info.FullMethod, request)
	}
	ctx, _, err := g.admit(ctx, info.FullMethod)
	if err != nil {
		return nil, err
	}
	reply, err := handler(ctx, request)
	if errors.Is(err, store.ErrReadOnly) {
		// Not NoActiveController, which promises that the call had no effect: the write may have reached etcd.
		return nil, status.Error(codes.Unavailable, "the controller stopped being the active one while it made the change")
	}
	return reply, err
}

func (g *gate) stream(server any, stream grpc.ServerStream, info *grpc.StreamServerInfo, handler grpc.StreamHandler) error {
	if call := g.forward(stream.Context(), info.FullMethod); call != nil {
		return call.stream(info.FullMethod, stream)
	}
	ctx, rule, err := g.admit(stream.Context(), info.FullMethod)
	if err != nil {
		return err
	}
	guarded := &guardedStream{ServerStream: stream, rule: rule, caller: callerOf(ctx)}
	guarded.ctx, guarded.end = context.WithCancelCause(ctx)
	g.mu.Lock()
	g.streams[guarded] = struct{}{}
	g.mu.Unlock()
	defer func() {
		guarded.end(nil)
		g.mu.Lock()
		delete(g.streams, guarded)
		g.mu.Unlock()
	}()
	err = handler(server, guarded)
	if guarded.ctx.Err() != nil {
		return context.Cause(guarded.ctx)
	}
	return err
}

// guard ends the streams of callers that were revoked, and those that another controller should serve.
func (g *gate) guard(ctx context.Context) {
	g.Loop(ctx, func(w clusterstate.World) {
		g.mu.Lock()
		defer g.mu.Unlock()
		// Read again under the lock: a stream may be newer than the world given.
		view := g.Store.View()
		now := checkpoint{view, w.Standing.Active, len(w.Standing.Redirect) > 0}
		for s := range g.streams {
			// Nothing of a node's runs out with time, and there are thousands of their streams.
			if s.caller.id.Kind == identity.Node && s.checked == now {
				continue
			}
			s.checked = now
			if _, err := allowed(s.caller, s.rule, view, w.Standing); err != nil {
				s.end(err)
			}
		}
	})
}

// receive delivers a stream's messages until it ends or is ended. Then the
// channel closes, and the function returns why.
func receive[M any](ctx context.Context, recv func() (*M, error)) (<-chan *M, func() error) {
	messages := make(chan *M)
	ctx, stop := context.WithCancelCause(ctx)
	go func() {
		for {
			message, err := recv()
			if err != nil {
				stop(err)
				close(messages)
				return
			}
			select {
			case messages <- message:
			case <-ctx.Done():
			}
		}
	}()
	return messages, func() error { return context.Cause(ctx) }
}

// each handles a stream's messages until it or the context ends.
func each[M any](ctx context.Context, recv func() (*M, error), handle func(*M) error) error {
	messages, why := receive(ctx, recv)
	for {
		select {
		case message, open := <-messages:
			if !open {
				return why()
			}
			if err := handle(message); err != nil {
				return err
			}
		case <-ctx.Done():
			return context.Cause(ctx)
		}
	}
}
