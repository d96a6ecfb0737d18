package link

import (
	"context"
	"errors"
	"fmt"
	"net/netip"
	"slices"
	"time"

	"google.golang.org/grpc/codes"
	grpcstatus "google.golang.org/grpc/status"

	"github.com/hkctl/hkctl/agent/host"
	"github.com/hkctl/hkctl/agent/internal/pause"
	pb "github.com/hkctl/hkctl/proto/hkctl/v1"
	"github.com/hkctl/hkctl/proto/layout"
)

// applyFor outlasts a change of the active controller.
const applyFor = 45 * time.Second

// Refusal is a controller's final answer to an invitation, in its own words.
type Refusal string

func (r Refusal) Error() string { return "the cluster refused this machine: " + string(r) }

// Applicant is a machine that has an invitation, and no agent yet.
type Applicant struct{ link *Link }

// Applicant makes the link apply with an invitation's token. The link adds the machine's addresses to the facts.
func (l *Link) Applicant(join layout.Join, facts *pb.MachineFacts) Applicant {
	l.join, l.facts = join, facts
	return Applicant{l}
}

// Check asks whether the invitation would admit this machine, and uses nothing up.
func (a Applicant) Check(ctx context.Context) (invited *pb.CheckInvitationResponse, err error) {
	err = a.untilAnswered(ctx, func(to endpoint) error {
		ctx, cancel := context.WithTimeout(ctx, certifyTimeout)
		defer cancel()
		conn, hangUp, err := a.link.connect(ctx, to, nil)
		if err != nil {
			return err
		}
		defer hangUp()
		invited, err = pb.NewEnrolmentServiceClient(conn).CheckInvitation(ctx, &pb.CheckInvitationRequest{Token: a.link.join.Token, Machine: a.link.facts})
		return err
	})
	return invited, err
}

// Enrol uses the invitation up, and saves the key and the certificate.
func (a Applicant) Enrol(ctx context.Context) error {
	if err := a.untilAnswered(ctx, func(to endpoint) error { return a.link.certify(ctx, to) }); err != nil {
		return err
	}
	return a.link.Store.Flush()
}

func (a Applicant) untilAnswered(ctx context.Context, call func(endpoint) error) error {
	for deadline := time.Now().Add(applyFor); ; {
		var failures []error
		addresses := slices.Clone(a.link.join.Controllers)
		for i := 0; i < len(addresses); i++ {
			err := call(endpoint{addresses[i], a.link.join.CA})
			switch answer := grpcstatus.Convert(err); answer.Code() {
			case codes.OK:
				return nil
			case codes.PermissionDenied, codes.FailedPrecondition, codes.InvalidArgument:
				return Refusal(answer.Message())
			default:
				failures = append(failures, fmt.Errorf("%s: %s", addresses[i], answer.Message()))
			}
			for _, active := range redirect(err) {
				// A cluster's private address would lead into this machine's own network.
				if parsed, err := netip.ParseAddrPort(active); err == nil && !parsed.Addr().IsPrivate() && !slices.Contains(addresses, active) {
					addresses = append(addresses, active)
				}
			}
		}
		if time.Now().After(deadline) || !pause.For(ctx, 2*time.Second) {
			return fmt.Errorf("no controller answered; check with hkctl status, and run the same command again (%w)", errors.Join(failures...))
		}
	}
}

// noteSource adds to an applicant's facts the address that it reaches a controller from.
func (l *Link) noteSource(local string) {
	source, err := netip.ParseAddrPort(local)
	if l.facts == nil || err != nil {
		return
	}
	address := source.Addr().Unmap()
	cards, _ := l.Host.Network.Interfaces() // The controller refuses a machine that names no address.
	i := slices.IndexFunc(cards, func(card host.Interface) bool {
		return slices.ContainsFunc(card.Addresses, func(p netip.Prefix) bool { return p.Addr() == address })
	})
	if address.Is4() {
		l.facts.LocalIpv4 = address.String()
	}
	if i < 0 {
		return
	}
	for _, prefix := range cards[i].Addresses {
		if own := prefix.Addr(); own.Is6() && own.IsGlobalUnicast() && !own.IsPrivate() {
			l.facts.Ipv6 = own.String()
			return
		}
	}
}
