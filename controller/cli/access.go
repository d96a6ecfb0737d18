package cli

import (
	"context"
	"errors"
	"fmt"
	"time"

	"github.com/spf13/cobra"
	"google.golang.org/protobuf/types/known/durationpb"

	"github.com/hkctl/hkctl/controller/internal/adapter/archive"
	"github.com/hkctl/hkctl/controller/internal/adapter/pki"
	"github.com/hkctl/hkctl/controller/internal/model/spec"
	"github.com/hkctl/hkctl/controller/internal/operator/display"
	"github.com/hkctl/hkctl/controller/internal/operator/home"
	hkctlv1 "github.com/hkctl/hkctl/proto/hkctl/v1"
)

func (a *app) accessCommand() *cobra.Command {
	cmd := parent("access", "Give people and pipelines credentials, and take them back",
		a.accessGrantCommand(), a.accessListCommand(), a.accessRevokeCommand(), a.accessImportCommand())
	cmd.Example = "  hkctl access grant dana --role admin > dana.credential\n  hkctl access list\n  hkctl access revoke dana"
	return cmd
}

// roleFlag is the value of --role.
type roleFlag struct{ hkctlv1.Access }

func (r *roleFlag) String() string { return display.Word(r.Access) }
func (r *roleFlag) Type() string   { return "role" }

func (r *roleFlag) Set(value string) error {
	for _, known := range []hkctlv1.Access{hkctlv1.Access_ACCESS_ADMIN, hkctlv1.Access_ACCESS_VIEWER} {
		if value == display.Word(known) {
			r.Access = known
			return nil
		}
	}
	return errors.New("use admin or viewer")
}

// lifetimeFlag is the value of --expires. Zero is never.
type lifetimeFlag struct{ spec.Duration }

func (l *lifetimeFlag) Type() string { return "duration" }

func (l *lifetimeFlag) Set(value string) error {
	if l.Duration = 0; value != "never" && l.UnmarshalText([]byte(value)) != nil {
		return errors.New("use a length of time such as 12h or 30d, or never")
	}
	return nil
}

// credentialDocument is a credential in JSON.
type credentialDocument struct {
	Name      string    `json:"name"`
	Role      string    `json:"role"`
	ExpiresAt time.Time `json:"expires_at,omitzero"`
	Expired   bool      `json:"expired"`
	GrantedBy string    `json:"granted_by,omitempty"`
	GrantedAt time.Time `json:"granted_at,omitzero"`
	// Own marks the caller's.
	Own bool `json:"own,omitempty"`
	// Credential is the secret itself, which only grant has.
	Credential string `json:"credential,omitempty"`
}

func credentialOf(c *hkctlv1.Credential) credentialDocument {
	document := credentialDocument{Name: c.GetName(), Role: display.Word(c.GetAccess()), GrantedBy: c.GetGrantedBy()}
	if c.GetGrantedAt() != nil {
		document.GrantedAt = c.GetGrantedAt().AsTime().Truncate(time.Second)
	}
	if end := c.GetExpiresAt(); end != nil {
		document.ExpiresAt, document.Expired = end.AsTime().Truncate(time.Second), time.Now().After(end.AsTime())
	}
	return document
}

func (d credentialDocument) expiry() string {
	if d.ExpiresAt.IsZero() {
		return "never"
	}
	return d.ExpiresAt.Format("2006-01-02 15:04 UTC")
}

func (a *app) accessGrantCommand() *cobra.Command {
	var yes bool
	role, lifetime := roleFlag{hkctlv1.Access_ACCESS_VIEWER}, lifetimeFlag{spec.Duration(90 * 24 * time.Hour)}
	cmd := &cobra.Command{
		Use:   "grant NAME",
		Short: "Print a new credential",
		Long: `Print a new credential: one line of text, whose key is made here and never reaches the cluster.

Its holder puts it in HKCTL_CREDENTIAL, or in a file named by HKCTL_CREDENTIAL_FILE, or saves it with
hkctl access import. It cannot be shown again.`,
		Example: "  hkctl access grant dana --role admin --expires 365d > dana.credential\n  hkctl access grant dashboard --expires never --yes -o json",
		Args:    namedArgs("the new credential", 0),
		PreRunE: a.keepOutputPrivate,
		RunE: a.withCluster(func(ctx context.Context, s *session, args []string) error {
			if err := a.confirm(ctx, yes, fmt.Sprintf("Grant %s %s access to cluster %s?", args[0], role.String(), s.cluster.Name)); err != nil {
				return err
			}
			key, certificateRequest, err := pki.NewRequest()
			if err != nil {
				return err
			}
			request := &hkctlv1.GrantRequest{Name: args[0], Access: role.Access, CertificateRequest: certificateRequest}
			if lifetime.Duration > 0 {
				request.Lifetime = durationpb.New(lifetime.Std())
			}
			reply, err := hkctlv1.NewAccessServiceClient(s).Grant(ctx, request)
			if err != nil {
				return err
			}
			document := credentialOf(reply.GetCredential())
			document.Credential = home.Cluster{
				Name: s.cluster.Name, ID: s.cluster.ID, CA: s.cluster.CA, Controllers: reply.GetControllerAddresses(),
				Operator: home.PairOf(pki.Pair{Certificate: pki.CertificatePEM(reply.GetCertificate()), Key: key}),
			}.Credential()
			err = a.result(document, func(out *display.Printer) { out.Document([]byte(document.Credential + "\n")) })
			if err != nil {
				return fmt.Errorf("print the credential: %w; run `hkctl access revoke %s`, and grant it again", err, document.Name)
			}
			a.log.Linef("Granted %s %s access; it expires: %s. The credential is a secret, and cannot be shown again.", document.Name, document.Role, document.expiry())
			return nil
		}),
	}
	yesFlag(cmd, &yes)
	cmd.Flags().Var(&role, "role", "admin, or viewer, who may look and change nothing")
	cmd.Flags().Var(&lifetime, "expires", "how long it lasts, such as 12h or 30d, or never")
	_ = cmd.RegisterFlagCompletionFunc("role", cobra.FixedCompletions([]string{"admin", "viewer"}, cobra.ShellCompDirectiveNoFileComp))
	return cmd
}

func (a *app) accessListCommand() *cobra.Command {
	return &cobra.Command{
		Use:     "list",
		Short:   "List the cluster's credentials",
		Example: "  hkctl access list",
		Args:    cobra.NoArgs,
		RunE: a.withCluster(func(ctx context.Context, s *session, _ []string) error {
			reply, err := hkctlv1.NewAccessServiceClient(s).ListCredentials(ctx, &hkctlv1.ListCredentialsRequest{})
			if err != nil {
				return err
			}
			var document struct {
				Credentials []credentialDocument `json:"credentials"`
			}
			rows := [][]display.Cell{display.Row(display.Strong, "NAME", "ROLE", "EXPIRES", "GRANTED BY")}
			for _, credential := range reply.GetCredentials() {
				c := credentialOf(credential)
				c.Own = c.Name == reply.GetCaller()
				document.Credentials = append(document.Credentials, c)
				rows = append(rows, c.row())
			}
			return a.result(document, func(out *display.Printer) { out.Table("", rows) })
		}),
	}
}

func (d credentialDocument) row() []display.Cell {
	tone, name, expiry, grantor := display.Plain, d.Name, d.expiry(), d.GrantedBy
	if d.Own {
		name += " (you)"
	}
	if d.Expired {
		tone, expiry = display.Caution, expiry+" (expired)"
	}
	if grantor == "" {
		grantor = "(created the cluster)"
	}
	return display.Row(tone, name, d.Role, expiry, grantor)
}

func (a *app) accessRevokeCommand() *cobra.Command {
	var yes bool
	cmd := &cobra.Command{
		Use:     "revoke NAME",
		Short:   "End a credential and its kubeconfigs at once",
		Long:    "End a credential, its open connections and its kubeconfigs at once. The last admin cannot be revoked.\nRevoking an admin also changes the backup key, lists the credentials that they granted, and says what else to rotate.",
		Example: "  hkctl access revoke dana",
		Args:    namedArgs("the credential", 0),
		RunE: a.withCluster(func(ctx context.Context, s *session, args []string) error {
			if err := a.confirm(ctx, yes, fmt.Sprintf("Revoke the credential %s of cluster %s?", args[0], s.cluster.Name)); err != nil {
				return err
			}
			listed, err := hkctlv1.NewAccessServiceClient(s).ListCredentials(ctx, &hkctlv1.ListCredentialsRequest{})
			if err != nil {
				return err
			}
			reply, err := hkctlv1.NewAccessServiceClient(s).Revoke(ctx, &hkctlv1.RevokeRequest{Name: args[0]})
			if err != nil {
				return err
			}
			document := struct {
				Name             string               `json:"name"`
				Granted          []credentialDocument `json:"granted,omitempty"`
				BackupKeyChanged bool                 `json:"backup_key_changed"`
				findingsDocument
			}{Name: args[0], BackupKeyChanged: reply.GetBackupKeyChanged(), findingsDocument: documentOf(reply.GetFindings())}
			for _, credential := range reply.GetGranted() {
				document.Granted = append(document.Granted, credentialOf(credential))
			}
			if s.backupRecipient = ""; document.BackupKeyChanged && args[0] != listed.GetCaller() {
				a.saveBackupKey(ctx, s)
			}
			if args[0] != listed.GetCaller() {
				a.backUp(ctx, s, archive.Revoke)
			}
			return a.result(document, func(out *display.Printer) {
				a.log.Findings(reply.GetFindings())
				out.Tonef(display.Good, "Revoked %s.", args[0])
				if document.BackupKeyChanged {
					out.Linef("The backup key has changed, so theirs opens no later backup. Other admins' machines take it at their next command.")
				}
			})
		}),
	}
	yesFlag(cmd, &yes)
	return cmd
}
