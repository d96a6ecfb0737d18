package api

import (
	"context"
	"io"
	"net"
	"strconv"
	"sync"
	"time"

	"google.golang.org/grpc"

	"github.com/hkctl/hkctl/controller/internal/model/finding"
	hkctlv1 "github.com/hkctl/hkctl/proto/hkctl/v1"
	"github.com/hkctl/hkctl/proto/layout"
)

const (
	// Each run of kubectl is a tunnel, and a line for each would push all else out of the audit trail.
	auditTunnelsEvery = time.Hour
)

// proxyService adds no credential: TLS runs from kubectl to the API server, which sees each person's own.
type proxyService struct {
	hkctlv1.UnimplementedProxyServiceServer
	Server

	mu sync.Mutex
	// audited says when each credential's use was last written down.
	audited map[string]time.Time
}

func (s *proxyService) Tunnel(stream grpc.BidiStreamingServer[hkctlv1.TunnelRequest, hkctlv1.TunnelResponse]) error {
	ctx := stream.Context()
	conn, err := s.Dial(ctx, net.JoinHostPort("127.0.0.1", strconv.Itoa(layout.APIPort)))
	if err != nil {
		return finding.KubernetesDown.Errorf("the API server on %s does not answer: %v", s.Self(), err)
	}
	defer conn.Close()
	// A revocation ends the context, and must also end a read that is waiting.
	defer context.AfterFunc(ctx, func() { conn.Close() })()
	s.audit(callerOf(ctx).name)
	if err := stream.Send(&hkctlv1.TunnelResponse{}); err != nil {
		return err
	}
	go func() {
		defer conn.Close()
		for {
			message, err := stream.Recv()
			if err != nil {
				return
			}
			if _, err := conn.Write(message.GetData()); err != nil {
				return
			}
		}
	}()
	// Whichever side ended it, TLS tells kubectl whether it was cut short.
	_, _ = io.Copy(tunnelWriter{stream}, conn)
	return nil
}

type tunnelWriter struct {
	stream grpc.BidiStreamingServer[hkctlv1.TunnelRequest, hkctlv1.TunnelResponse]
}

func (w tunnelWriter) Write(data []byte) (int, error) {
	return len(data), w.stream.Send(&hkctlv1.TunnelResponse{Data: data})
}

func (s *proxyService) audit(actor string) {
	s.mu.Lock()
	defer s.mu.Unlock()
	if time.Since(s.audited[actor]) >= auditTunnelsEvery {
		s.audited[actor] = time.Now()
		s.Events.Auditf(actor, "proxy", "", "%s reached the Kubernetes API through the controller", actor)
	}
}
