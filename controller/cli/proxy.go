package cli

import (
	"context"
	"fmt"
	"net"
	"os"
	"path/filepath"
	"regexp"
	"strconv"
	"sync"
	"time"

	"github.com/spf13/cobra"
	"google.golang.org/grpc/codes"
	"google.golang.org/grpc/status"

	"github.com/hkctl/hkctl/controller/internal/model/finding"
	"github.com/hkctl/hkctl/controller/internal/model/spec"
	"github.com/hkctl/hkctl/controller/internal/operator/client"
	"github.com/hkctl/hkctl/controller/internal/operator/display"
	hkctlv1 "github.com/hkctl/hkctl/proto/hkctl/v1"
)

// tunnelPatience is how long a new connection waits for a controller. It outlasts a takeover.
const tunnelPatience = 30 * time.Second

func (a *app) proxyCommand() *cobra.Command {
	var port uint16
	cmd := &cobra.Command{
		Use:   "proxy",
		Short: "Serve the Kubernetes API on this machine, through the controller",
		Long: `Serve the Kubernetes API on 127.0.0.1, through the controller, until interrupted. Port 6443 can then stay closed.
It prints the path of a kubeconfig with your own Kubernetes identity, and deletes that file when it ends.
The port grants nothing by itself: Kubernetes asks every caller for a credential.`,
		Example: "  hkctl proxy\n  hkctl proxy --port 16443 -o json",
		Args:    cobra.NoArgs,
		RunE: a.withCluster(func(ctx context.Context, s *session, _ []string) error {
			return a.serveProxy(ctx, s, port)
		}),
	}
	cmd.Flags().Uint16Var(&port, "port", 0, "the port to listen on (default: any free one)")
	return cmd
}

// proxyDocument is what proxy prints once it is ready.
type proxyDocument struct {
	Kubeconfig string `json:"kubeconfig"`
	Server     string `json:"server"`
}

func (a *app) serveProxy(ctx context.Context, s *session, port uint16) error {
	listener, err := new(net.ListenConfig).Listen(ctx, "tcp", net.JoinHostPort("127.0.0.1", strconv.Itoa(int(port))))
	if err != nil {
		return refuse(finding.Usage.Errorf("%v; choose another --port, or leave it out", err))
	}
	defer listener.Close()
	if err := tryTunnel(ctx, s); err != nil {
		return err
	}
	reply, err := s.Kubeconfig(ctx, &hkctlv1.KubeconfigRequest{})
	if err != nil {
		return err
	}
	// Not HKCTL_HOME, which may be read-only. Only its owner can open the folder.
	folder, err := os.MkdirTemp("", "hkctl-proxy-")
	if err != nil {
		return fmt.Errorf("make a folder for the kubeconfig: %w", err)
	}
	defer os.RemoveAll(folder)
	served := proxyDocument{Kubeconfig: filepath.Join(folder, "kubeconfig.yaml"), Server: "https://" + listener.Addr().String()}
	if err := writeNew(served.Kubeconfig, serverSetting.ReplaceAll(reply.GetKubeconfig(), []byte("${1}"+served.Server)), 0o600); err != nil {
		return fmt.Errorf("write the kubeconfig: %w", err)
	}
	if a.json() {
		a.out.JSONLine(served)
	} else {
		a.out.Linef("%s", served.Kubeconfig)
		a.log.Linef("Serving the Kubernetes API of cluster %s at %s until Ctrl-C. Set KUBECONFIG to that path.", s.cluster.Name, served.Server)
	}
	return unlessInterrupted(ctx, a.carryConnections(ctx, s, listener))
}

// tryTunnel finds out what would make every connection fail, before a path is printed.
func tryTunnel(ctx context.Context, s *session) error {
	ctx, cancel := context.WithCancel(ctx)
	defer cancel()
	_, err := s.OpenTunnel(ctx)
	return err
}

// serverSetting finds the one address in a controller's kubeconfig. k3s's certificate always names 127.0.0.1, so nothing else changes.
var serverSetting = regexp.MustCompile(`(?m)^( +server: ).*$`)

// carryConnections returns when the context ends, or the controller refuses the credential.
func (a *app) carryConnections(ctx context.Context, s *session, listener net.Listener) error {
	var connections sync.WaitGroup
	defer connections.Wait()
	ctx, stop := context.WithCancelCause(ctx)
	defer stop(nil)
	context.AfterFunc(ctx, func() { listener.Close() })
	var logging sync.Mutex
	for {
		local, err := listener.Accept()
		if err != nil {
			stop(fmt.Errorf("accept a connection: %w", err))
			return context.Cause(ctx)
		}
		connections.Go(func() {
			switch err := carry(ctx, s, local); {
			case status.Code(err) == codes.Unauthenticated:
				stop(err)
			case err != nil && ctx.Err() == nil:
				logging.Lock()
				defer logging.Unlock()
				a.log.Tonef(display.Caution, "Dropped a connection: %s.", client.Reason(err))
			}
		})
	}
}

func carry(ctx context.Context, s *session, local net.Conn) error {
	ctx, cancel := context.WithCancel(ctx)
	defer cancel()
	context.AfterFunc(ctx, func() { local.Close() })
	var tunnel client.Tunnel
	err := client.Reconnect{Limit: tunnelPatience}.Run(ctx, func(func()) (err error) {
		tunnel, err = s.OpenTunnel(ctx)
		return err
	})
	if err != nil {
		return err
	}
	return tunnel.Carry(local)
}

// noteClosedAPI spares whoever fetches a plain kubeconfig a kubectl that hangs with no reason.
func (a *app) noteClosedAPI(ctx context.Context, s *session) {
	described, _ := s.Describe(ctx, &hkctlv1.DescribeRequest{}) // Only the note is lost with it.
	if cluster, err := spec.Unmarshal(described.GetRevision().GetSpec()); err == nil && len(cluster.Firewall.APISources) == 0 {
		a.log.Tonef(display.Caution, "firewall.api_sources closes the API to the internet. From there, use `hkctl proxy` in place of this kubeconfig.")
	}
}
