// Package access grants and revokes operators' credentials, and keeps their
// accounts in Kubernetes from outliving them.
package access

import (
	"bytes"
	"context"
	"regexp"
	"slices"
	"time"

	"google.golang.org/protobuf/types/known/timestamppb"

	"github.com/hkctl/hkctl/controller/internal/adapter/clusterstate"
	"github.com/hkctl/hkctl/controller/internal/adapter/pki"
	"github.com/hkctl/hkctl/controller/internal/model/finding"
	"github.com/hkctl/hkctl/controller/internal/model/record"
	hkctlv1 "github.com/hkctl/hkctl/proto/hkctl/v1"
	"github.com/hkctl/hkctl/proto/identity"
)

// maxCredentials keeps the record small, and the check of each call short.
const maxCredentials = 256

// validName also suits the name of a ServiceAccount.
var validName = regexp.MustCompile(`^[a-z0-9]([a-z0-9-]{0,38}[a-z0-9])?$`)

func isAdmin(c *hkctlv1.Credential) bool { return c.GetAccess() == hkctlv1.Access_ACCESS_ADMIN }

func validAt(c *hkctlv1.Credential, when time.Time) bool {
	return c.GetExpiresAt() == nil || !when.After(c.GetExpiresAt().AsTime())
}

func hasAdminAt(all []*hkctlv1.Credential, when time.Time) bool {
	return slices.ContainsFunc(all, func(c *hkctlv1.Credential) bool { return isAdmin(c) && validAt(c, when) })
}

// Grant certifies the request's key and records it. It replaces an expired credential of the same name.
func Grant(ctx context.Context, shared *clusterstate.Shared, actor string, in *hkctlv1.GrantRequest) (*hkctlv1.GrantResponse, error) {
	now, view := time.Now(), shared.Store.View()
	request, err := pki.ParseRequest(in.GetCertificateRequest())
	switch {
	case err != nil:
		return nil, finding.Refusal(finding.GrantRefused.Newf("%v", err))
	case !validName.MatchString(in.GetName()):
		return nil, finding.Refusal(finding.GrantRefused.Newf("%q is no name for a credential; use up to 40 lower-case letters and digits, with dashes between them", in.GetName()))
	case in.GetAccess() != hkctlv1.Access_ACCESS_ADMIN && in.GetAccess() != hkctlv1.Access_ACCESS_VIEWER:
		return nil, finding.Refusal(finding.GrantRefused.Newf("the role must be admin or viewer"))
	case in.GetLifetime() != nil && in.GetLifetime().AsDuration() <= 0:
		return nil, finding.Refusal(finding.GrantRefused.Newf("the lifetime must be above zero"))
	}
	credential := &hkctlv1.Credential{Name: in.GetName(), Access: in.GetAccess(), KeyHash: request.KeyHash, GrantedBy: actor, GrantedAt: timestamppb.New(now)}
	until := "with no expiry"
	if in.GetLifetime() != nil {
		credential.ExpiresAt = timestamppb.New(now.Add(in.GetLifetime().AsDuration()))
		until = "until " + credential.GetExpiresAt().AsTime().Format(time.RFC3339)
	}
	ca, err := pki.ClusterCA(view.Record)
	if err != nil {
		return nil, err
	}
	// The record decides when it expires, so that the refusal can name the credential.
	certificate, err := ca.Issue(identity.Identity{Cluster: view.GetClusterId(), Kind: identity.Operator, Name: in.GetName()}, request.Key, time.Time{})
	if err != nil {
		return nil, finding.Refusal(finding.GrantRefused.Newf("%v", err))
	}
	if err := shared.Store.Update(ctx, func(r *hkctlv1.Record) error { return add(r, credential, now) }); err != nil {
		return nil, err
	}
	role := "a viewer"
	if isAdmin(credential) {
		role = "an admin"
	}
	shared.Events.Auditf(actor, "access-granted", "", "%s granted %s access as %s, %s", actor, in.GetName(), role, until)
	return &hkctlv1.GrantResponse{Credential: credential, Certificate: certificate, ControllerAddresses: view.ControllersForOperators()}, nil
}

func add(r *hkctlv1.Record, credential *hkctlv1.Credential, now time.Time) error {
	r.Credentials = slices.DeleteFunc(r.Credentials, func(c *hkctlv1.Credential) bool { return c.GetName() == credential.GetName() && !validAt(c, now) })
	for _, known := range r.GetCredentials() {
		if known.GetName() == credential.GetName() {
			return finding.Refusal(finding.GrantRefused.Newf("the cluster already has a credential named %q", known.GetName()))
		}
		if bytes.Equal(known.GetKeyHash(), credential.GetKeyHash()) {
			return finding.Refusal(finding.GrantRefused.Newf("the credential %q already has this key", known.GetName()))
		}
	}
	if len(r.GetCredentials()) >= maxCredentials {
		return finding.Refusal(finding.GrantRefused.Newf("the cluster has %d credentials, expired ones included, which is the limit", maxCredentials))
	}
	r.Credentials = append(r.Credentials, credential)
	return nil
}

// expiryNotice is how long before the last admin expires the status warns of it.
const expiryNotice = 30 * 24 * time.Hour

func expiring(view *record.View, now time.Time) finding.List {
	if hasAdminAt(view.GetCredentials(), now.Add(expiryNotice)) {
		return nil
	}
	var last time.Time
	for _, c := range view.GetCredentials() {
		if end := c.GetExpiresAt().AsTime(); isAdmin(c) && end.After(last) {
			last = end
		}
	}
	return finding.List{finding.AdminsExpiring.Newf("no admin's credential lasts beyond %s", last.Format(time.RFC3339))}
}
