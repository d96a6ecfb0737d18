package api

import (
	"context"
	"crypto/tls"
	"errors"
	"net"
	"sync"
	"sync/atomic"
	"time"

	"google.golang.org/grpc/credentials"

	"github.com/hkctl/hkctl/controller/internal/base/sleep"
)

// The port is open to the world, so what a stranger can hold is bounded.
const (
	handshakeTimeout = 10 * time.Second
	maxHandshakes    = 2048
)

// split finishes each connection's TLS handshake, and passes it on.
func split(ctx context.Context, listener net.Listener, config *tls.Config, sideFor func(tls.ConnectionState) *queue) error {
	var handshakes sync.WaitGroup
	defer handshakes.Wait()
	slots := make(chan struct{}, maxHandshakes)
	for {
		raw, err := listener.Accept()
		switch {
		case ctx.Err() != nil && err != nil:
			return nil
		case errors.Is(err, net.ErrClosed):
			return err
		case err != nil:
			sleep.For(ctx, 100*time.Millisecond) // Out of descriptors, most likely.
			continue
		}
		slots <- struct{}{}
		handshakes.Go(func() {
			defer func() { <-slots }()
			deadline, cancel := context.WithTimeout(ctx, handshakeTimeout)
			defer cancel()
			conn := tls.Server(raw, config)
			if conn.HandshakeContext(deadline) != nil {
				raw.Close()
				return
			}
			sideFor(conn.ConnectionState()).offer(conn)
		})
	}
}

// queue is a listener whose connections are handed to it.
type queue struct {
	address net.Addr
	conns   chan net.Conn
	closed  chan struct{}
	close   sync.Once
}

func newQueue(address net.Addr) *queue {
	return &queue{address: address, conns: make(chan net.Conn), closed: make(chan struct{})}
}

func (q *queue) offer(conn net.Conn) {
	select {
	case q.conns <- conn:
	case <-q.closed:
		conn.Close()
	}
}

func (q *queue) Accept() (net.Conn, error) {
	select {
	case conn := <-q.conns:
		return conn, nil
	case <-q.closed:
		return nil, net.ErrClosed
	}
}

func (q *queue) Addr() net.Addr { return q.address }

func (q *queue) Close() error {
	q.close.Do(func() { close(q.closed) })
	return nil
}

// handshaken tells gRPC of the handshake that split has already made.
type handshaken struct {
	credentials.TransportCredentials
}

func (handshaken) ServerHandshake(conn net.Conn) (net.Conn, credentials.AuthInfo, error) {
	secured, ok := conn.(*tls.Conn)
	if !ok {
		return nil, nil, errors.New("the connection is not TLS")
	}
	level := credentials.CommonAuthInfo{SecurityLevel: credentials.PrivacyAndIntegrity}
	return conn, &handshake{TLSInfo: credentials.TLSInfo{State: secured.ConnectionState(), CommonAuthInfo: level}}, nil
}

// handshake lasts as long as its connection.
type handshake struct {
	credentials.TLSInfo
	// verifiedBy is the CA, in PEM, that the caller's certificate was found to be from. It spares later calls a signature check.
	verifiedBy atomic.Pointer[[]byte]
}
