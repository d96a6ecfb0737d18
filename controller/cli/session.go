package cli

import (
	"context"
	"errors"
	"sync"

	"github.com/spf13/cobra"
	"google.golang.org/grpc/codes"
	"google.golang.org/grpc/status"

	"github.com/hkctl/hkctl/controller/internal/adapter/hetznerapi"
	"github.com/hkctl/hkctl/controller/internal/adapter/pki"
	"github.com/hkctl/hkctl/controller/internal/model/finding"
	"github.com/hkctl/hkctl/controller/internal/operator/client"
	"github.com/hkctl/hkctl/controller/internal/operator/display"
	"github.com/hkctl/hkctl/controller/internal/operator/home"
	"github.com/hkctl/hkctl/controller/internal/operator/proxy"
	hkctlv1 "github.com/hkctl/hkctl/proto/hkctl/v1"
)

// session is an operator's line to one cluster. It is a grpc.ClientConnInterface, so any stub can wrap it.
type session struct {
	*client.Client
	cluster *home.Cluster
	// hetzner is nil without a token.
	hetzner *hetznerapi.Client
	// backupRecipient is the public half of the backup key, as an admin last heard it.
	backupRecipient string
}

// withCluster makes a command's RunE out of work that needs the cluster's controller.
func (a *app) withCluster(work func(ctx context.Context, s *session, args []string) error) func(*cobra.Command, []string) error {
	return func(cmd *cobra.Command, args []string) error {
		s, err := a.open(cmd.Context())
		if err != nil {
			return err
		}
		defer func() { s.Close() }() // A restore gives the session another client.
		if err := work(cmd.Context(), s, args); err != nil {
			return s.explain(cmd.Context(), err)
		}
		a.followBackupKey(cmd.Context(), s)
		return nil
	}
}

// open picks the cluster that the command line means. It dials no controller yet.
func (a *app) open(ctx context.Context) (*session, error) {
	// A token only helps: a cluster must stay within reach when its token is lost or revoked.
	project, _ := a.project()
	saved, err := a.pickCluster(ctx, project)
	if err != nil {
		return nil, refuse(err)
	}
	return a.sessionOf(saved, project)
}

// sessionOf returns a session for saved credentials. The project may be nil.
func (a *app) sessionOf(saved *home.Cluster, project *project) (s *session, err error) {
	dial, err := proxy.FromEnvironment(a.getenv, a.env.Dial)
	if err != nil {
		return nil, refuse(err)
	}
	s = &session{cluster: saved}
	options := client.Options{Cluster: saved, Dial: dial, Lend: a.hetznerDialer(), Version: a.version(), Remember: func(addresses []string) {
		// A controller has answered, so it holds what the first apply kept here.
		saved.Controllers, saved.Setup = addresses, nil
		if folder, err := a.home(); err == nil {
			_ = folder.Save(saved) // A read-only home, as in CI, costs only a search next time.
		}
	}}
	options.Greeted = func(info *hkctlv1.InfoResponse) {
		if s.backupRecipient = info.GetBackupRecipient(); len(info.GetCaCertificate()) == 0 {
			return
		}
		// The CA has been rotated, and the old one is trusted no longer.
		saved.CA, saved.Operator.Certificate = string(info.GetCaCertificate()), string(pki.CertificatePEM(info.GetOperatorCertificate()))
		if folder, err := a.home(); err == nil {
			_ = folder.Save(saved) // The old credential goes on working.
		}
	}
	options.OnTakeover = sync.OnceFunc(func() {
		const text = "the active controller does not answer; waiting for another to take over"
		if tracker := a.tracker.Load(); tracker != nil {
			tracker.Note(text)
		} else {
			a.log.Tonef(display.Caution, "%s", text)
		}
	})
	if project != nil {
		s.hetzner = project.Client
		options.Discover = func(ctx context.Context) ([]string, error) { return client.Discover(ctx, s.hetzner, saved.ID) }
	}
	s.Client, err = client.New(options)
	return s, refuse(err)
}

// explain says why no controller answered, and marks what a controller refused outright.
func (s *session) explain(ctx context.Context, err error) error {
	if _, unreachable := errors.AsType[*client.Unreachable](err); unreachable {
		return finding.List(client.FromOutside(ctx, s.cluster, s.hetzner, err).GetFindings()).Err()
	}
	switch status.Code(err) {
	case codes.InvalidArgument, codes.NotFound, codes.PermissionDenied, codes.Unauthenticated:
		return refuse(err)
	case codes.Unimplemented:
		return refuse(errors.New("the cluster's controller is too old for this command; `hkctl apply` updates it"))
	default:
		return err
	}
}
