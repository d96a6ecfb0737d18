package access

import (
	"context"
	"slices"
	"strings"
	"time"

	"github.com/hkctl/hkctl/controller/internal/adapter/clusterstate"
	"github.com/hkctl/hkctl/controller/internal/adapter/pki"
	"github.com/hkctl/hkctl/controller/internal/model/finding"
	"github.com/hkctl/hkctl/controller/internal/model/invitation"
	"github.com/hkctl/hkctl/controller/internal/model/record"
	hkctlv1 "github.com/hkctl/hkctl/proto/hkctl/v1"
)

// Revoke ends a credential, and says what its holder can still do. An admin's takes the backup key with it, in the same write.
func Revoke(ctx context.Context, shared *clusterstate.Shared, actor, name string) (*hkctlv1.RevokeResponse, error) {
	backupKey, err := pki.NewBackupKey()
	if err != nil {
		return nil, err
	}
	var revoked *hkctlv1.Credential
	err = shared.Store.Update(ctx, func(r *hkctlv1.Record) (err error) {
		if revoked, err = remove(r, name, time.Now()); isAdmin(revoked) {
			record.ReplaceBackupKey(r, backupKey)
			invitation.Withdraw(r, func(open *hkctlv1.Invitation) bool { return open.GetInvitedBy() == name })
			if r.GetRotation().GetAll() {
				r.Rotation.All = false // The holder may have read what it has replaced so far.
			}
		}
		return err
	})
	if err != nil {
		return nil, err
	}
	shared.Events.Auditf(actor, "access-revoked", "", "%s revoked the credential %s", actor, name)
	view := shared.Store.View()
	reply := &hkctlv1.RevokeResponse{Findings: expiring(view, time.Now())}
	if err := Sweep(ctx, shared); err != nil {
		reply.Findings = append(reply.Findings, finding.KubeconfigUnrevoked.Newf("any kubeconfig that %s has fetched is not revoked yet: %v", name, err))
	}
	if isAdmin(revoked) {
		reply.BackupKeyChanged, reply.Granted = true, grantedBy(view.GetCredentials(), name, time.Now())
		reply.Findings = append(reply.Findings, leftToDo(view, revoked, reply.GetGranted())...)
	}
	return reply, nil
}

func remove(r *hkctlv1.Record, name string, now time.Time) (*hkctlv1.Credential, error) {
	i := slices.IndexFunc(r.GetCredentials(), func(c *hkctlv1.Credential) bool { return c.GetName() == name })
	if i < 0 {
		return nil, finding.Refusal(finding.CredentialUnknown.Newf("the cluster has no credential named %q", name))
	}
	removed := r.GetCredentials()[i]
	if r.Credentials = slices.Delete(r.Credentials, i, i+1); !hasAdminAt(r.GetCredentials(), now) {
		return nil, finding.Refusal(finding.LastAdmin.Newf("%q is the only admin whose credential has not expired", name))
	}
	return removed, nil
}

// grantedBy returns the valid credentials that go back to a name. Whoever grants one sees its key, and can grant others with it.
func grantedBy(all []*hkctlv1.Credential, name string, now time.Time) (granted []*hkctlv1.Credential) {
	grantors := map[string]bool{name: true}
	for _, c := range all { // A credential is recorded after the one that granted it.
		if !grantors[c.GetGrantedBy()] {
			continue
		}
		if grantors[c.GetName()] = true; validAt(c, now) {
			granted = append(granted, c)
		}
	}
	return granted
}

func leftToDo(view *record.View, revoked *hkctlv1.Credential, granted []*hkctlv1.Credential) (found finding.List) {
	name := revoked.GetName()
	if len(granted) > 0 {
		var names []string
		for _, c := range granted {
			names = append(names, c.GetName())
		}
		found = append(found, finding.GrantsRemain.Newf("%s granted credentials that still work: %s", name, strings.Join(names, ", ")))
	}
	// Only the first release's founders have no time of grant.
	if revoked.GetGrantedAt() == nil && view.GetK3SCasRotatedAt() == nil {
		found = append(found, finding.KubeconfigIrrevocable.Newf("any kubeconfig that %s fetched before the cluster's update still works", name))
	}
	return append(found, finding.RotationAdvised.Newf("%s may have copies of both CAs' keys, the k3s and join tokens, the Hetzner token and the cluster file's secrets", name))
}
