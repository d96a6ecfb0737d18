// Package enrol decides which servers get a node's certificate.
package enrol

import (
	"context"
	"errors"
	"net/netip"
	"time"

	"google.golang.org/grpc/codes"
	"google.golang.org/grpc/status"
	"google.golang.org/protobuf/types/known/timestamppb"

	"github.com/hkctl/hkctl/controller/internal/adapter/core"
	"github.com/hkctl/hkctl/controller/internal/adapter/pki"
	hkctlv1 "github.com/hkctl/hkctl/proto/hkctl/v1"
	"github.com/hkctl/hkctl/proto/identity"
)

// Refresh brings the record's servers up to a listing made after the call began.
type Refresh func(context.Context) error

// Registrar enrols and renews. Its errors are gRPC statuses.
type Registrar struct {
	env      *core.Env
	refresh  Refresh
	refusals *refusals
}

// New returns a registrar.
func New(env *core.Env, refresh Refresh) *Registrar {
	return &Registrar{env: env, refresh: refresh, refusals: newRefusals()}
}

// Enrol checks a token and the address that it came from, records the key, and certifies it.
func (r *Registrar) Enrol(ctx context.Context, source netip.Addr, token string, request pki.Request) ([]byte, error) {
	if r.refusals.exhausted(source, time.Now()) {
		return nil, errTooMany
	}
	caller := applicant{source: source, keyHash: request.KeyHash, local: r.env.Self()}
	node, err := r.identify(ctx, caller, token)
	if err != nil {
		return nil, err
	}
	// Checked against the record as it is written, so that of two racing keys one loses.
	var refusal error
	isNew := !caller.holdsRecordedKey(node)
	if isNew {
		err = r.env.Store.UpdateNode(ctx, node.GetName(), func(n *hkctlv1.NodeRecord) {
			if refusal = caller.mayEnrol(n, time.Now()); refusal == nil {
				n.Enrolment, n.ApprovedUntil = &hkctlv1.Enrolment{KeyHash: request.KeyHash, Time: timestamppb.Now()}, nil
			}
		})
	}
	switch {
	case refusal != nil:
		return nil, r.refuse(caller, node, refusal)
	case err != nil:
		return nil, status.Errorf(codes.Unavailable, "record the enrolment: %v", err)
	case isNew:
		r.env.Events.Infof("enrolled", node.GetName(), "%s enrolled from %s", node.GetName(), source)
	}
	return r.certify(node, request)
}

// identify returns the node that the caller may enrol as.
func (r *Registrar) identify(ctx context.Context, caller applicant, token string) (*hkctlv1.NodeRecord, error) {
	node, pool := owner(r.env.Store.View(), token, time.Now())
	if node == nil && pool == "" {
		return nil, r.refuse(caller, nil, errUnknownToken)
	}
	if node != nil && node.GetServer() == nil {
		return nil, status.Error(codes.Unavailable, "this server's creation is not yet recorded")
	}
	// A private address is not in the reply to a create call, and an autoscaled
	// server is not yet known at all. A caller that keeps being refused must not
	// spend the project's requests, though.
	if (node == nil || !caller.isAt(node)) && r.refusals.deservesLookup(caller.source, time.Now()) {
		if err := r.refresh(ctx); err != nil {
			return nil, status.Errorf(codes.Unavailable, "check this server with Hetzner: %v", err)
		}
		node, _ = owner(r.env.Store.View(), token, time.Now())
	}
	if pool != "" {
		node = poolMember(r.env.Store.View(), pool, caller.source)
	}
	if err := caller.mayEnrol(node, time.Now()); err != nil {
		return nil, r.refuse(caller, node, err)
	}
	return node, nil
}

// Renew certifies a node's recorded key again. It needs no write, so any controller can do it.
func (r *Registrar) Renew(source netip.Addr, serverID int64, request pki.Request) ([]byte, error) {
	caller := applicant{source: source, keyHash: request.KeyHash, local: r.env.Self()}
	node := r.env.Store.View().NodeOn(serverID)
	switch {
	case caller.holdsRecordedKey(node):
		return r.certify(node, request)
	case r.refusals.exhausted(source, time.Now()):
		return nil, errTooMany
	default:
		return nil, r.refuse(caller, node, errNotRecorded)
	}
}

func (r *Registrar) certify(node *hkctlv1.NodeRecord, request pki.Request) ([]byte, error) {
	view := r.env.Store.View()
	ca, err := pki.ClusterCA(view.Record)
	if err != nil {
		return nil, status.Error(codes.Internal, err.Error())
	}
	expires := time.Now().Add(time.Duration(view.Spec.Controller.NodeCertificateLifetime))
	certificate, err := ca.Issue(identity.OfNode(view.GetClusterId(), node.GetServer().GetId()), request.Key, expires)
	if err != nil {
		return nil, status.Error(codes.InvalidArgument, err.Error())
	}
	return certificate, nil
}

func (r *Registrar) refuse(caller applicant, node *hkctlv1.NodeRecord, reason error) error {
	// Only the server itself can cause a finding about it.
	if node != nil && caller.isAt(node) {
		r.env.Live.Refuse(node.GetName(), reason.Error())
	}
	// The port is public, so strangers' attempts would drown the log.
	if r.refusals.add(caller.source, time.Now()) && !errors.Is(reason, errUnknownToken) && (node != nil || !errors.Is(reason, errNotRecorded)) {
		r.env.Events.Add(&hkctlv1.Event{Severity: hkctlv1.Severity_SEVERITY_WARNING, Kind: "enrolment-refused",
			Node: node.GetName(), Message: "refused a certificate to " + caller.source.String() + ": " + reason.Error()})
	}
	return status.Error(codes.PermissionDenied, reason.Error())
}
