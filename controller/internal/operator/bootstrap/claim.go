package bootstrap

import (
	"context"
	"crypto/tls"
	"errors"
	"fmt"
	"net"
	"time"

	"google.golang.org/grpc/codes"
	"google.golang.org/grpc/status"
	"google.golang.org/protobuf/proto"

	cloudinit "github.com/hkctl/hkctl/cloud-init"
	"github.com/hkctl/hkctl/controller/internal/adapter/hetznerapi"
	"github.com/hkctl/hkctl/controller/internal/adapter/pki"
	"github.com/hkctl/hkctl/controller/internal/base/sleep"
	"github.com/hkctl/hkctl/controller/internal/model/finding"
	"github.com/hkctl/hkctl/controller/internal/model/hetznerdata"
	"github.com/hkctl/hkctl/controller/internal/model/spec"
	"github.com/hkctl/hkctl/controller/internal/operator/client"
	"github.com/hkctl/hkctl/controller/internal/operator/proxy"
	hkctlv1 "github.com/hkctl/hkctl/proto/hkctl/v1"
	"github.com/hkctl/hkctl/proto/layout"
)

const (
	// dialTimeout is short because a booting server drops packets, and a fresh attempt beats TCP's own back-off.
	dialTimeout  = 2 * time.Second
	knockEvery   = 250 * time.Millisecond
	claimTimeout = 45 * time.Second
	// handshakeTimeout allows for a server that all the others have dialled at once.
	handshakeTimeout = 10 * time.Second
	// slowestUpload, in bytes a second, gives a claim with large manifests more time.
	slowestUpload = 64 << 10
	// lookEvery is how often Hetzner is asked about a server that does not answer.
	lookEvery = 5 * time.Second
)

func (r *run) dial(ctx context.Context, network, address string) (net.Conn, error) {
	ctx, cancel := context.WithTimeout(ctx, dialTimeout)
	defer cancel()
	conn, err := r.Dial(ctx, network, address)
	if errors.Is(err, proxy.ErrRefused) {
		r.proxyRefusal.Store(new(fmt.Sprintf("connect to %s %v", address, err)))
	}
	return conn, err
}

// handOver knocks at the first server until its controller has taken the cluster, giving it its programs on the way if it needs them.
func (r *run) handOver(ctx context.Context, server *hetznerapi.Server, host string, pool spec.Pool, nodes []*hkctlv1.NodeRecord) error {
	config, err := pki.ClaimTLS(r.Saved.Setup.Claim.PKI(), r.Saved.Operator.PKI())
	if err != nil {
		return err
	}
	r.Progress.Step("waiting for %s to boot", server.Name)
	needsPrograms := r.needsPrograms(pool, server.GetArch())
	first, since, lookedAt := server, time.Now(), time.Now()
	for {
		// First, since an earlier run may have finished the upload.
		address := client.OnPort(layout.ControllerPort, host)[0]
		err := r.knock(ctx, address, config)
		if err == nil {
			var early []*hkctlv1.NodeRecord
			if early, err = r.closeWave(ctx, first, nodes); err != nil {
				return err
			}
			err = r.claim(ctx, address, config, nodes, early)
			if code := status.Code(err); code != codes.Unavailable && code != codes.DeadlineExceeded {
				return refusedClaim(server.Name, err)
			}
		}
		if needsPrograms {
			address = client.OnPort(cloudinit.UploadPort(r.usesStockImage(pool, server.GetArch())), host)[0]
			if err = r.upload(ctx, address, config, server); len(finding.In(err)) > 0 {
				return err
			} else if err == nil {
				r.Progress.Step("waiting for the controller on %s to start", server.Name)
				needsPrograms, since = false, time.Now()
				continue
			}
		}
		if refusal := r.proxyRefusal.Load(); refusal != nil {
			return finding.ProxyRefused.Errorf("%s", *refusal)
		}
		attempt := fmt.Sprintf("%s: %s", address, client.Reason(err))
		r.Progress.Detail("up to %s; %s", r.BootTimeout, attempt)
		overdue := time.Since(since) > r.BootTimeout
		if overdue || time.Since(lookedAt) > lookEvery {
			now, err := r.Hetzner.Server(ctx, server.GetId())
			switch lookedAt = time.Now(); {
			case err != nil: // The server may answer all the same.
			case now == nil:
				f := finding.FirstServerSilent.Newf("server %s was deleted before it answered", server.Name)
				f.Fix = "Unless someone is destroying the cluster, run the command again, which orders another."
				return finding.List{f}.Err()
			default:
				server = now
			}
		}
		if overdue || server.Status == hetznerdata.StatusOff {
			return r.unansweredError(ctx, server, time.Since(since), attempt)
		}
		if err := sleep.OrFail(ctx, knockEvery); err != nil {
			return err
		}
	}
}

func refusedClaim(server string, err error) error {
	if err == nil || len(finding.In(err)) > 0 {
		return err
	}
	return fmt.Errorf("hand the cluster to %s: %s", server, client.Reason(err))
}

// knock fails unless the first server answers with its key. A load balancer or a proxy may take a connection long before.
func (r *run) knock(ctx context.Context, address string, config *tls.Config) error {
	conn, err := r.dial(ctx, "tcp", address)
	if err != nil {
		return err
	}
	defer conn.Close()
	ctx, cancel := context.WithTimeout(ctx, handshakeTimeout)
	defer cancel()
	return tls.Client(conn, config).HandshakeContext(ctx)
}

func (r *run) claim(ctx context.Context, address string, config *tls.Config, nodes, early []*hkctlv1.NodeRecord) error {
	conn, err := client.Open(r.dial, address, config)
	if err != nil {
		return err
	}
	defer conn.Close()
	sending := time.Duration((proto.Size(r.Revision)+proto.Size(r.restored))/slowestUpload) * time.Second
	ctx, cancel := context.WithTimeout(ctx, claimTimeout+sending)
	defer cancel()
	setup := r.Saved.Setup
	_, err = hkctlv1.NewBootstrapServiceClient(conn).Claim(ctx, &hkctlv1.ClaimRequest{
		ClusterId: r.Saved.ID, Endpoints: r.Endpoints, Revision: r.Revision, Infrastructure: r.complete, Nodes: nodes, EarlyNodes: early, Restored: r.restored,
		Secrets: &hkctlv1.Secrets{
			CaCertificate: []byte(r.Saved.CA), CaKey: []byte(setup.CAKey), HetznerToken: r.Token,
			K3SServerPassword: setup.K3sServerPassword, K3SAgentPassword: setup.K3sAgentPassword,
		},
	})
	return err
}
