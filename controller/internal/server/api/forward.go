package api

import (
	"context"
	"crypto/x509"
	"errors"
	"io"
	"net/netip"
	"slices"
	"time"

	"google.golang.org/grpc"
	"google.golang.org/grpc/codes"
	"google.golang.org/grpc/metadata"
	"google.golang.org/grpc/status"
	"google.golang.org/protobuf/types/known/emptypb"

	"github.com/hkctl/hkctl/controller/internal/adapter/clusterstate"
	"github.com/hkctl/hkctl/controller/internal/model/record"
	hkctlv1 "github.com/hkctl/hkctl/proto/hkctl/v1"
	"github.com/hkctl/hkctl/proto/identity"
	"github.com/hkctl/hkctl/proto/version"
)

// A load balancer gives an operator any controller, and the active one may have no other way in.
// So a standby forwards the call, with the certificate whose key the operator has proved to hold.
// The active controller judges that certificate as if it had been shown it itself.

// reachActiveWithin is far longer than a handshake within a network zone, and leaves time for a second address.
const reachActiveWithin = 2 * time.Second

// opaque is any message: protobuf keeps the fields that it does not know, and sends them on.
type opaque = emptypb.Empty

// forwarded is the connection that carries one call to the active controller.
type forwarded struct {
	conn *grpc.ClientConn
	// ctx names the caller, and ends when another controller becomes the active one.
	ctx  context.Context
	stop context.CancelCauseFunc
}

// forward returns nil if this controller is to deal with the call itself. That is also so when the active
// one is out of reach: the call has had no effect then, and admit answers it with a redirect.
func (g *gate) forward(ctx context.Context, method string) *forwarded {
	active := g.Observed.Standing().Redirect
	if len(active) == 0 {
		return nil
	}
	c := connection(ctx)
	if !g.isForActive(ctx, &c, policy[method]) {
		return nil
	}
	conn := g.reachActive(ctx, active)
	if conn == nil {
		return nil
	}
	headers := metadata.Pairs(identity.CallerHeader, string(c.certificate.Raw), identity.CallerAddressHeader, c.source.String())
	headers.Append(version.Header, metadata.ValueFromIncomingContext(ctx, version.Header)...)
	f := &forwarded{conn: conn}
	f.ctx, f.stop = context.WithCancelCause(metadata.NewOutgoingContext(ctx, headers))
	go func() { // A controller that has lost power sends no reset.
		_ = g.Until(f.ctx, func(w clusterstate.World) (bool, error) {
			return w.Standing.Active || len(w.Standing.Redirect) > 0 && !slices.Equal(w.Standing.Redirect, active), nil
		})
		f.stop(errTakenOver)
	}()
	return f
}

var errTakenOver = status.Error(codes.Unavailable, "another controller has taken over")

// isForActive holds only for an operator's own connection, so no call is forwarded twice.
func (g *gate) isForActive(ctx context.Context, c *caller, rule rule) bool {
	view := g.Store.View()
	if view == nil || rule.callers&operator == 0 || c.verify(view.GetSecrets()) != nil || c.id.Kind != identity.Operator {
		return false
	}
	// This copy of the record may be behind a grant, so the active controller decides on a credential that it lacks.
	return rule.scope != always || c.credential(view) == nil || len(metadata.ValueFromIncomingContext(ctx, identity.ForActiveHeader)) > 0
}

func (g *gate) reachActive(ctx context.Context, addresses []string) *grpc.ClientConn {
	for _, address := range addresses {
		conn, err := g.connect(address)
		if err != nil {
			continue
		}
		limited, cancel := context.WithTimeout(ctx, reachActiveWithin)
		info, err := hkctlv1.NewClusterServiceClient(conn).Info(limited, &hkctlv1.InfoRequest{})
		cancel()
		if err == nil && info.GetTakesForwardedCalls() {
			return conn
		}
		conn.Close()
	}
	return nil
}

// end closes the connection, and returns the error to give the caller.
func (f *forwarded) end(err error) error {
	if err != nil && errors.Is(context.Cause(f.ctx), errTakenOver) {
		err = errTakenOver
	}
	f.stop(nil)
	f.conn.Close()
	return err
}

func (f *forwarded) unary(method string, request any) (*opaque, error) {
	reply := new(opaque)
	return reply, f.end(f.conn.Invoke(f.ctx, method, request, reply))
}

func (f *forwarded) stream(method string, caller grpc.ServerStream) error {
	active, err := f.conn.NewStream(f.ctx, &grpc.StreamDesc{ClientStreams: true, ServerStreams: true}, method)
	if err != nil {
		return f.end(err)
	}
	go func() {
		// Anything else than EOF must not pass for the end of an upload. It ends the call by itself.
		if errors.Is(copyMessages(active.SendMsg, caller.RecvMsg), io.EOF) {
			_ = active.CloseSend()
		}
	}()
	return f.end(except(copyMessages(caller.SendMsg, active.RecvMsg), io.EOF))
}

func copyMessages(send, receive func(any) error) error {
	for {
		message := new(opaque)
		if err := receive(message); err != nil {
			return err
		}
		if err := send(message); err != nil {
			return err
		}
	}
}

// onBehalfOf returns the operator whose call a verified caller has forwarded, or else that caller.
func onBehalfOf(ctx context.Context, c caller, view *record.View) (caller, error) {
	named := metadata.ValueFromIncomingContext(ctx, identity.CallerHeader)
	if len(named) == 0 {
		return c, nil
	}
	if kind, _, err := c.standing(view, time.Now()); err != nil || kind != peer {
		return c, status.Error(codes.PermissionDenied, "only a controller may call for another")
	}
	certificate, err := x509.ParseCertificate([]byte(named[0]))
	if err != nil {
		return c, status.Errorf(codes.InvalidArgument, "read the forwarded certificate: %v", err)
	}
	original := caller{
		certificate: certificate, handshake: new(handshake), keyHash: identity.KeyHash(certificate.RawSubjectPublicKeyInfo), forwardedBy: c.id.Name,
	}
	for _, address := range metadata.ValueFromIncomingContext(ctx, identity.CallerAddressHeader) {
		original.source, _ = netip.ParseAddr(address)
	}
	if err := original.verify(view.GetSecrets()); err != nil {
		return c, err
	}
	if original.id.Kind != identity.Operator {
		return c, status.Error(codes.PermissionDenied, "only an operator's calls are forwarded")
	}
	return original, nil
}
