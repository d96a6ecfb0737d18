// Package api serves the controller's port: gRPC for agents and operators, and
// the agent's binary for stock images.
package api

import (
	"context"
	"crypto/tls"
	"errors"
	"log/slog"
	"net"
	"net/http"
	"time"

	"golang.org/x/sync/errgroup"
	"google.golang.org/grpc"
	"google.golang.org/grpc/credentials"
	"google.golang.org/grpc/keepalive"

	"github.com/hkctl/hkctl/controller/internal/adapter/apipath"
	"github.com/hkctl/hkctl/controller/internal/adapter/blobs"
	"github.com/hkctl/hkctl/controller/internal/adapter/cloudservers"
	"github.com/hkctl/hkctl/controller/internal/adapter/clusterstate"
	"github.com/hkctl/hkctl/controller/internal/adapter/externalmachines"
	"github.com/hkctl/hkctl/controller/internal/adapter/history"
	"github.com/hkctl/hkctl/controller/internal/adapter/hostfs"
	"github.com/hkctl/hkctl/controller/internal/model/node"
	"github.com/hkctl/hkctl/controller/internal/model/record"
	"github.com/hkctl/hkctl/controller/internal/model/redact"
	"github.com/hkctl/hkctl/controller/internal/server/change"
	"github.com/hkctl/hkctl/controller/internal/server/enrol"
	"github.com/hkctl/hkctl/controller/internal/server/overview"
	"github.com/hkctl/hkctl/controller/internal/workflow/backup"
	"github.com/hkctl/hkctl/controller/internal/workflow/recovery"
	hkctlv1 "github.com/hkctl/hkctl/proto/hkctl/v1"
	"github.com/hkctl/hkctl/proto/identity"
	"github.com/hkctl/hkctl/proto/layout"
)

const (
	maxMessageBytes         = 8 << 20
	maxStreamsPerConnection = 128
	// A silent agent counts as gone after the sum of these two.
	pingInterval = 5 * time.Second
	pingTimeout  = 10 * time.Second
	// A connection with no call is closed after this, so strangers cannot hoard them.
	idleTimeout = 2 * time.Minute
	// There are buffers for each of a thousand agents. TLS has one for reading already.
	readBufferBytes, writeBufferBytes = 0, 8 << 10
)

// Server is the API of one controller.
type Server struct {
	*clusterstate.Shared
	// Version is this controller's.
	Version string
	// Claim is nil on all but a cluster's first server.
	Claim       *layout.Claim
	Certificate func() (*tls.Certificate, error)
	// Connect reaches another controller, and Dial this node's API server.
	Connect func(address string) (*grpc.ClientConn, error)
	Dial    func(ctx context.Context, address string) (net.Conn, error)
	// Transport leads to Robot.
	Transport http.RoundTripper
	Files     hostfs.Files
	Blobs     blobs.Store
	Journals  *history.Journals
	Redactor  *redact.Redactor
	// Paths lead to Hetzner's API.
	Paths    *apipath.Paths
	Machines node.Machines
	Cloud    *cloudservers.Servers
	External externalmachines.Machines
	Planner  change.Planner
	Overview *overview.StatusBuilder
	Backups  *backup.Manager
	Recovery *recovery.Manager
	// AwaitWorkflowsStopped returns at a moment when no workflow runs.
	AwaitWorkflowsStopped func(context.Context) error
}

// Serve answers on the listener until the context ends, and closes it.
func (s Server) Serve(ctx context.Context, listener net.Listener) error {
	registrar := enrol.New(s.Shared, s.Machines)
	gate := &gate{Shared: s.Shared, version: s.Version, claim: s.Claim, connect: s.Connect, registrar: registrar, streams: map[*guardedStream]struct{}{}}
	calls := newAgentCalls()
	s.Planner.AskFolder = calls.askFolder
	s.Backups.ReachAgentsBy(calls.answers)
	s.Planner.Started = time.Now()
	// gRPC reads a whole message before any check, and has one limit a server. So those who send specs get their own.
	rpc, large := s.newRPC(gate, calls, maxMessageBytes), s.newRPC(gate, calls, record.MaxBundleBytes)
	web := &http.Server{
		Handler: s.agentDownloads(), ErrorLog: slog.NewLogLogger(s.Log.Handler(), slog.LevelDebug),
		ReadTimeout: handshakeTimeout, WriteTimeout: 5 * time.Minute, IdleTimeout: handshakeTimeout,
	}

	grpcSide, largeSide, httpSide := newQueue(listener.Addr()), newQueue(listener.Addr()), newQueue(listener.Addr())
	// HTTP/2 is gRPC, and HTTP/1.1 is a stock image that fetches the agent.
	sideFor := func(state tls.ConnectionState) *queue {
		switch {
		case state.NegotiatedProtocol != "h2":
			return httpSide
		case gate.sendsSpecs(state):
			return largeSide
		default:
			return grpcSide
		}
	}
	group, ctx := errgroup.WithContext(ctx)
	group.Go(func() error { return split(ctx, listener, s.tlsConfig(), sideFor) })
	group.Go(func() error { return except(rpc.Serve(grpcSide), grpc.ErrServerStopped) })
	group.Go(func() error { return except(large.Serve(largeSide), grpc.ErrServerStopped) })
	group.Go(func() error { return except(web.Serve(httpSide), http.ErrServerClosed) })
	group.Go(func() error {
		gate.guard(ctx)
		listener.Close()
		rpc.Stop()
		large.Stop()
		return web.Close()
	})
	return group.Wait()
}

func (s Server) newRPC(gate *gate, calls *agentCalls, messageBytes int) *grpc.Server {
	rpc := grpc.NewServer(
		grpc.Creds(handshaken{credentials.NewTLS(nil)}),
		grpc.ForceServerCodecV2(newSharingCodec()),
		grpc.UnaryInterceptor(gate.unary), grpc.StreamInterceptor(gate.stream),
		grpc.MaxRecvMsgSize(messageBytes), grpc.MaxConcurrentStreams(maxStreamsPerConnection),
		grpc.ReadBufferSize(readBufferBytes), grpc.WriteBufferSize(writeBufferBytes),
		grpc.ConnectionTimeout(handshakeTimeout), grpc.WaitForHandlers(true),
		grpc.KeepaliveParams(keepalive.ServerParameters{Time: pingInterval, Timeout: pingTimeout, MaxConnectionIdle: idleTimeout}),
		grpc.KeepaliveEnforcementPolicy(keepalive.EnforcementPolicy{MinTime: pingInterval, PermitWithoutStream: true}),
	)
	hkctlv1.RegisterBootstrapServiceServer(rpc, &bootstrapService{Server: s})
	hkctlv1.RegisterEnrolmentServiceServer(rpc, &enrolmentService{registrar: gate.registrar})
	hkctlv1.RegisterNodeServiceServer(rpc, &nodeService{Server: s, calls: calls, started: time.Now()})
	hkctlv1.RegisterClusterServiceServer(rpc, &clusterService{Server: s, calls: calls})
	hkctlv1.RegisterBackupServiceServer(rpc, &backupService{Server: s})
	hkctlv1.RegisterAccessServiceServer(rpc, &accessService{Server: s})
	hkctlv1.RegisterProxyServiceServer(rpc, &proxyService{Server: s, audited: map[string]time.Time{}})
	return rpc
}

func except(err, expected error) error {
	if errors.Is(err, expected) {
		return nil
	}
	return err
}

func (s Server) tlsConfig() *tls.Config {
	return &tls.Config{
		MinVersion: tls.VersionTLS13,
		NextProtos: []string{"h2", "http/1.1"},
		// The handshake proves that the caller holds its key. The gate verifies
		// the certificate, where a refusal can give its reason.
		ClientAuth:             tls.RequestClientCert,
		SessionTicketsDisabled: true,
		GetCertificate: func(hello *tls.ClientHelloInfo) (*tls.Certificate, error) {
			if hello.ServerName == identity.ClaimName && s.Claim != nil {
				throwaway, err := tls.X509KeyPair([]byte(s.Claim.Certificate), []byte(s.Claim.Key))
				return &throwaway, err
			}
			return s.Certificate()
		},
	}
}
