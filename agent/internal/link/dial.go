package link

import (
	"context"
	"crypto/tls"
	"errors"
	"net"
	"sync/atomic"
	"time"

	"google.golang.org/grpc"
	"google.golang.org/grpc/backoff"
	"google.golang.org/grpc/credentials"
	"google.golang.org/grpc/keepalive"

	"github.com/hkctl/hkctl/proto/identity"
)

const (
	// dialTimeout allows for one lost packet, which is sent again after a second.
	dialTimeout = 1500 * time.Millisecond
	// handshakeTimeout allows for a controller that every agent has dialled at once.
	handshakeTimeout = 10 * time.Second
	messageLimit     = 16 << 20
	bufferSize       = 16 << 10
)

// endpoint is a controller's address, and the CA that it must prove itself by.
type endpoint struct{ address, ca string }

// connect makes exactly one connection: gRPC must not redial by itself, since
// the next controller to try is chosen here.
func (l *Link) connect(ctx context.Context, to endpoint, certificate *tls.Certificate) (_ *grpc.ClientConn, hangUp func(), _ error) {
	config, err := identity.ClientTLS([]byte(to.ca), certificate)
	if err != nil {
		return nil, nil, err
	}
	dialCtx, cancel := context.WithTimeout(ctx, dialTimeout)
	defer cancel()
	socket, err := l.Dial(dialCtx, "tcp", to.address)
	if err != nil {
		return nil, nil, err
	}
	l.noteSource(socket.LocalAddr().String())
	var used atomic.Bool
	conn, err := grpc.NewClient("passthrough:///"+to.address,
		grpc.WithContextDialer(func(context.Context, string) (net.Conn, error) {
			if used.Swap(true) {
				return nil, errors.New("the connection was lost")
			}
			return socket, nil
		}),
		grpc.WithTransportCredentials(credentials.NewTLS(config)),
		grpc.WithConnectParams(grpc.ConnectParams{Backoff: backoff.DefaultConfig, MinConnectTimeout: handshakeTimeout}),
		grpc.WithKeepaliveParams(keepalive.ClientParameters{Time: 10 * time.Second, Timeout: 5 * time.Second}),
		grpc.WithDefaultCallOptions(grpc.MaxCallRecvMsgSize(messageLimit)),
		grpc.WithReadBufferSize(bufferSize), grpc.WithWriteBufferSize(bufferSize),
		// Fixed windows bound the memory that a download takes.
		grpc.WithStaticStreamWindowSize(1<<20), grpc.WithStaticConnWindowSize(4<<20),
		grpc.WithIdleTimeout(0), grpc.WithDisableRetry(),
	)
	if err != nil {
		_ = socket.Close()
		return nil, nil, err
	}
	return conn, func() {
		_ = socket.Close() // First, so that a dead peer cannot delay the rest.
		_ = conn.Close()
	}, nil
}
