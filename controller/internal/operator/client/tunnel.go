package client

import (
	"context"
	"io"
	"net"

	hkctlv1 "github.com/hkctl/hkctl/proto/hkctl/v1"
)

// Tunnel is one connection to the Kubernetes API, through the controller.
type Tunnel struct {
	stream hkctlv1.ProxyService_TunnelClient
}

// OpenTunnel returns once the API server has taken the connection. Nothing has been sent
// by then, so it is safe to repeat. The tunnel lasts until the context ends.
func (c *Client) OpenTunnel(ctx context.Context) (Tunnel, error) {
	stream, err := hkctlv1.NewProxyServiceClient(c).Tunnel(ctx)
	if err == nil {
		_, err = stream.Recv()
	}
	return Tunnel{stream}, err
}

// Carry copies both ways until either side ends, and closes the local connection.
// Its error is the controller's: a local program may hang up when it likes.
func (t Tunnel) Carry(local net.Conn) error {
	defer local.Close()
	go func() {
		_, _ = io.Copy(tunnelWriter(t), local) // When a Send fails, Recv has the reason.
		_ = t.stream.CloseSend()
	}()
	var hungUp error
	err := Receive(t.stream, func(reply *hkctlv1.TunnelResponse) error {
		_, hungUp = local.Write(reply.GetData())
		return hungUp
	})
	if hungUp != nil {
		return nil // It is no fault of the tunnel's.
	}
	return err
}

type tunnelWriter Tunnel

func (w tunnelWriter) Write(data []byte) (int, error) {
	return len(data), w.stream.Send(&hkctlv1.TunnelRequest{Data: data})
}
