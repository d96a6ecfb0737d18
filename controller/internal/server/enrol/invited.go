package enrol

import (
	"context"
	"errors"
	"fmt"
	"net/netip"
	"time"

	"google.golang.org/grpc/codes"
	"google.golang.org/grpc/status"

	"github.com/hkctl/hkctl/controller/internal/adapter/pki"
	"github.com/hkctl/hkctl/controller/internal/model/invitation"
	"github.com/hkctl/hkctl/controller/internal/model/node"
	"github.com/hkctl/hkctl/controller/internal/model/record"
	hkctlv1 "github.com/hkctl/hkctl/proto/hkctl/v1"
)

const askAgain = "get a new one with `hkctl node invite`"

var errNoInvitation = errors.New("the cluster has no such invitation: it was used, withdrawn or replaced, or it has expired; " + askAgain)

// turnedAway is why a guest is no node.
type turnedAway struct {
	error
	// name is the node that its invitation is for, if that is known.
	name string
	code codes.Code
}

// presented returns the invitation that a token belongs to, if that can still be used. The view is only asked for who has used it.
func presented(r *hkctlv1.Record, view *record.View, token string, now time.Time) (*hkctlv1.Invitation, *turnedAway) {
	open := invitation.WithToken(r, pki.HashToken(token))
	switch user, _ := owner(view, token, now); {
	case open == nil && node.IsExternal(user):
		return nil, &turnedAway{fmt.Errorf("the invitation for %s has been used, and admits one machine once; %s", user.GetName(), askAgain), user.GetName(), codes.PermissionDenied}
	case open == nil:
		return nil, &turnedAway{errNoInvitation, "", codes.PermissionDenied}
	case invitation.Expired(open, now):
		expiry := open.GetExpiresAt().AsTime().Format("2006-01-02 15:04 UTC")
		return nil, &turnedAway{fmt.Errorf("the invitation for %s expired at %s; %s", open.GetNode(), expiry, askAgain), open.GetNode(), codes.PermissionDenied}
	}
	return open, nil
}

// CheckInvitation says whether Admit would take a machine. It changes nothing.
func (r *Registrar) CheckInvitation(token string, guest invitation.Guest) (*hkctlv1.Invitation, error) {
	view := r.Store.View()
	switch {
	case r.refusals.exhausted(guest.Source, time.Now()):
		return nil, errTooMany
	case view.Recovering():
		return nil, status.Error(codes.Unavailable, "the cluster is being restored, and takes no new node until that is done")
	}
	open, refusal := presented(view.Record, view, token, time.Now())
	if refusal != nil {
		return nil, r.turnAway(guest.Source, refusal)
	}
	if _, err := invitation.Seat(view.Record, view.Spec, open, guest); err != nil {
		return nil, r.turnAway(guest.Source, &turnedAway{err, open.GetNode(), codes.FailedPrecondition})
	}
	return open, nil
}

// Admit trades an invitation for a node and its certificate. Repeating it with the same key is fine.
func (r *Registrar) Admit(ctx context.Context, token string, guest invitation.Guest, request pki.Request) ([]byte, error) {
	guest.KeyHash = request.KeyHash
	if n, _ := owner(r.Store.View(), token, time.Now()); node.IsExternal(n) && node.HasKey(n, request.KeyHash) {
		return r.certify(n, request)
	}
	open, err := r.CheckInvitation(token, guest)
	if err != nil {
		return nil, err
	}
	name := open.GetNode()
	// What an earlier node of this name last reported must not pass for this one's.
	r.Observed.Forget(func(other string) bool { return other != name })
	// Checked against the record as it is written, so that of two racing keys one loses.
	var refusal *turnedAway
	err = r.Store.Update(ctx, func(next *hkctlv1.Record) error {
		view := r.Store.View()
		if open, refusal = presented(next, view, token, time.Now()); refusal != nil {
			return nil //nolint:nilerr // A refusal is no failure of the write.
		}
		if err := invitation.Accept(next, view.Spec, open, guest, time.Now()); err != nil {
			refusal = &turnedAway{err, name, codes.FailedPrecondition}
		}
		return nil
	})
	n := r.Store.View().Node(name)
	switch {
	case err != nil:
		return nil, status.Errorf(codes.Unavailable, "record the enrolment: %v", err)
	case refusal == nil:
		r.Events.Auditf(open.GetInvitedBy(), "enrolled", name, "%s enrolled from %s, by the invitation of %s", name, guest.Source, open.GetInvitedBy())
	case !node.IsExternal(n) || !node.HasKey(n, request.KeyHash): // Its own earlier call may have come first.
		return nil, r.turnAway(guest.Source, refusal)
	}
	return r.certify(n, request)
}

func (r *Registrar) turnAway(source netip.Addr, refusal *turnedAway) error {
	// The port is public, so strangers' attempts would drown the log.
	if first := r.refusals.add(source, time.Now()); first && refusal.name != "" {
		r.Events.Add(&hkctlv1.Event{Severity: hkctlv1.Severity_SEVERITY_WARNING, Kind: "enrolment-refused",
			Node: refusal.name, Message: "refused a certificate to " + source.String() + ": " + refusal.Error()})
	}
	return status.Error(refusal.code, refusal.Error())
}
