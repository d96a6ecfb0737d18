// Package enrol decides which servers get a node's certificate.
package enrol

import (
	"context"
	"errors"
	"net/netip"
	"time"

	"google.golang.org/grpc/codes"
	"google.golang.org/grpc/status"

	"github.com/hkctl/hkctl/controller/internal/adapter/clusterstate"
	"github.com/hkctl/hkctl/controller/internal/adapter/pki"
	"github.com/hkctl/hkctl/controller/internal/model/node"
	hkctlv1 "github.com/hkctl/hkctl/proto/hkctl/v1"
	"github.com/hkctl/hkctl/proto/identity"
)

// Registrar enrols and renews. Its errors are gRPC statuses.
type Registrar struct {
	*clusterstate.Shared
	machines node.Machines
	refusals *refusals
}

// New returns a registrar.
func New(shared *clusterstate.Shared, machines node.Machines) *Registrar {
	return &Registrar{Shared: shared, machines: machines, refusals: newRefusals()}
}

func (r *Registrar) applicant(source netip.Addr, request pki.Request) applicant {
	return applicant{source: source, keyHash: request.KeyHash, local: r.Self(), attest: r.machines.Attest, agent: r.Observed.Agent}
}

// Enrol checks a token and the address that it came from, records the key, and certifies it.
func (r *Registrar) Enrol(ctx context.Context, source netip.Addr, token string, request pki.Request) ([]byte, error) {
	if r.refusals.exhausted(source, time.Now()) {
		return nil, errTooMany
	}
	caller := r.applicant(source, request)
	n, err := r.identify(ctx, caller, token)
	if err != nil {
		return nil, err
	}
	// Checked against the record as it is written, so that of two racing keys one loses.
	var refusal error
	isNew := !caller.holdsRecordedKey(n)
	if isNew {
		err = r.Store.UpdateNode(ctx, n.GetName(), func(stored *hkctlv1.NodeRecord) {
			if refusal = caller.mayEnrol(stored, time.Now()); refusal == nil && !node.Enrol(stored, request.KeyHash, time.Now()) {
				refusal = caller.wrongAddress() // Its machine is gone, so the address is another's.
			}
		})
	}
	switch {
	case refusal != nil:
		return nil, r.refuse(caller, n, refusal)
	case err != nil:
		return nil, status.Errorf(codes.Unavailable, "record the enrolment: %v", err)
	case isNew:
		r.Events.Infof("enrolled", n.GetName(), "%s enrolled from %s", n.GetName(), source)
	}
	return r.certify(n, request)
}

// identify returns the node that the caller may enrol as.
func (r *Registrar) identify(ctx context.Context, caller applicant, token string) (*hkctlv1.NodeRecord, error) {
	view := r.Store.View()
	node, pool := owner(view, token, time.Now())
	if node == nil && pool == "" && isEarly(view, token) {
		return nil, status.Error(codes.Unavailable, "this server's pool has not admitted it yet")
	}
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
		if err := r.machines.Observe(ctx); err != nil {
			return nil, status.Errorf(codes.Unavailable, "check this server with Hetzner: %v", err)
		}
		node, _ = owner(r.Store.View(), token, time.Now())
	}
	if pool != "" {
		node = caller.poolMember(r.Store.View(), pool)
	}
	if err := caller.mayEnrol(node, time.Now()); err != nil {
		return nil, r.refuse(caller, node, err)
	}
	return node, nil
}

// Renew certifies a node's recorded key again. It needs no write, so any controller can do it.
func (r *Registrar) Renew(source netip.Addr, id node.ID, request pki.Request) ([]byte, error) {
	caller := r.applicant(source, request)
	n := r.Store.View().NodeWithID(id)
	switch {
	case caller.holdsRecordedKey(n):
		return r.certify(n, request)
	case r.refusals.exhausted(source, time.Now()):
		return nil, errTooMany
	case node.IsUnconfirmed(n):
		return nil, r.refuse(caller, n, errUnconfirmed)
	default:
		return nil, r.refuse(caller, n, errNotRecorded)
	}
}

// Readmit records the key of a node that a restored record lacks. The caller
// must have verified that the cluster's CA certified that key for that ID.
func (r *Registrar) Readmit(ctx context.Context, id node.ID, keyHash []byte) {
	n := r.Store.View().NodeWithID(id)
	if !node.AwaitsKey(n) {
		return
	}
	taken := false
	err := r.Store.UpdateNode(ctx, n.GetName(), func(stored *hkctlv1.NodeRecord) {
		taken = node.AwaitsKey(stored) && node.Enrol(stored, keyHash, time.Now())
	})
	if err == nil && taken { // Otherwise the call is refused, and the agent makes it again.
		r.Events.Infof("enrolled", n.GetName(), "%s enrolled after the backup, and is known again by its certificate", n.GetName())
	}
}

func (r *Registrar) certify(n *hkctlv1.NodeRecord, request pki.Request) ([]byte, error) {
	view := r.Store.View()
	ca, err := pki.ClusterCA(view.Record)
	if err != nil {
		return nil, status.Error(codes.Internal, err.Error())
	}
	expires := time.Now().Add(time.Duration(view.Spec.Controller.NodeCertificateLifetime))
	certificate, err := ca.Issue(identity.Identity{Cluster: view.GetClusterId(), Kind: identity.Node, Name: string(node.IDOf(n))}, request.Key, expires)
	if err != nil {
		return nil, status.Error(codes.InvalidArgument, err.Error())
	}
	return certificate, nil
}

func (r *Registrar) refuse(caller applicant, node *hkctlv1.NodeRecord, reason error) error {
	// Only the server itself can cause a finding about it.
	if node != nil && caller.isAt(node) {
		r.Observed.Refuse(node.GetName(), reason.Error())
	}
	// The port is public, so strangers' attempts would drown the log.
	if r.refusals.add(caller.source, time.Now()) && !errors.Is(reason, errUnknownToken) && (node != nil || !errors.Is(reason, errNotRecorded)) {
		r.Events.Add(&hkctlv1.Event{Severity: hkctlv1.Severity_SEVERITY_WARNING, Kind: "enrolment-refused",
			Node: node.GetName(), Message: "refused a certificate to " + caller.source.String() + ": " + reason.Error()})
	}
	return status.Error(codes.PermissionDenied, reason.Error())
}
