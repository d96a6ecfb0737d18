// Package relay carries a controller's connections to Hetzner's API through a
// caller that can reach it: a NAT server's agent, or hkctl. TLS runs from the
// controller to Hetzner, so a relay never sees the token.
package relay

import (
	"bytes"
	"context"
	"net"
	"net/url"
	"strings"
	"sync"
	"time"

	pb "github.com/hkctl/hkctl/proto/hkctl/v1"
)

const (
	// DialLimit outlasts the five seconds that a dead first resolver costs.
	DialLimit  = 8 * time.Second
	chunkBytes = 16 << 10
)

// Dialer opens a connection, as net.Dialer does.
type Dialer = func(ctx context.Context, network, address string) (net.Conn, error)

// AddressOf returns the host and port of an API's URL, or "" if it is none.
func AddressOf(endpoint string) string {
	parsed, err := url.Parse(endpoint)
	switch {
	case err != nil:
		return ""
	case parsed.Port() != "":
		return parsed.Host
	case parsed.Scheme == "http":
		return net.JoinHostPort(parsed.Hostname(), "80")
	}
	return net.JoinHostPort(parsed.Hostname(), "443")
}

// Serve keeps one stream open for the controller to take, until that fails. Each stream carries one connection.
func Serve(ctx context.Context, client pb.NodeServiceClient, dial Dialer) error {
	var carrying sync.WaitGroup
	defer carrying.Wait()
	ctx, cancel := context.WithCancel(ctx)
	defer cancel()
	for {
		ctx, end := context.WithCancel(ctx)
		var asked *pb.RelayResponse
		stream, err := client.Relay(ctx)
		if err == nil {
			asked, err = stream.Recv()
		}
		if err != nil {
			end()
			return err
		}
		carrying.Go(func() {
			defer end()
			carry(ctx, stream, asked.GetAddress(), dial)
		})
	}
}

// carry leaves it to the controller to end the stream, so that nothing that was sent is dropped.
func carry(ctx context.Context, stream pb.NodeService_RelayClient, address string, dial Dialer) {
	limited, cancel := context.WithTimeout(ctx, DialLimit)
	conn, err := dial(limited, "tcp", address)
	cancel()
	if err != nil {
		if stream.Send(&pb.RelayRequest{Error: strings.ToValidUTF8(err.Error(), "?")}) == nil {
			_, _ = stream.Recv() // It only waits for the end.
		}
		return
	}
	defer conn.Close()
	if stream.Send(&pb.RelayRequest{}) != nil {
		return
	}
	received := Pump(ctx, conn, func(data []byte) error { return stream.Send(&pb.RelayRequest{Data: data}) }, stream.Recv)
	_ = stream.CloseSend() // It never fails.
	<-received
}

// Pump joins a connection to a stream, and returns when there is no more to send.
// The channel closes once there is no more to receive either.
func Pump[M interface{ GetData() []byte }](ctx context.Context, conn net.Conn, send func([]byte) error, receive func() (M, error)) <-chan struct{} {
	received := make(chan struct{})
	stop := context.AfterFunc(ctx, func() { conn.Close() })
	go func() {
		defer close(received)
		defer stop()
		defer conn.Close()
		for {
			message, err := receive()
			if err != nil {
				return
			}
			if _, err := conn.Write(message.GetData()); err != nil {
				return
			}
		}
	}()
	for buffer := make([]byte, chunkBytes); ; {
		n, err := conn.Read(buffer)
		if n > 0 && send(bytes.Clone(buffer[:n])) != nil || err != nil {
			return received
		}
	}
}
