package cli

import (
	"context"

	"github.com/hkctl/hkctl/controller/internal/model/finding"
	"github.com/hkctl/hkctl/controller/internal/operator/client"
	hkctlv1 "github.com/hkctl/hkctl/proto/hkctl/v1"
)

// saveBackupKey keeps on this machine what opens the backups when no controller is left. A failure is only noted.
func (a *app) saveBackupKey(ctx context.Context, s *session) {
	folder, err := a.home()
	var reply *hkctlv1.BackupKeyResponse
	if err == nil {
		reply, err = s.backups().BackupKey(ctx, &hkctlv1.BackupKeyRequest{})
	}
	for _, key := range append(reply.GetEarlierKeys(), reply.GetKey()) {
		if err == nil {
			err = folder.Backups(s.cluster).SaveKey(key)
		}
	}
	if s.backupRecipient = ""; err != nil && ctx.Err() == nil {
		a.notice(finding.BackupKeyUnsaved.Newf("the backup key was not saved on this machine: %s", client.Reason(err)))
	}
}

// saveBackupKeyUnlessCI is for a command that is not about backups. A pipeline's disk and caches are read by more
// people than its secrets are, so a runner gets no key unasked. A machine that has one is kept up to date.
func (a *app) saveBackupKeyUnlessCI(ctx context.Context, s *session) {
	folder, err := a.home()
	if inCI := s.cluster.Transient || a.getenv("CI") != ""; !inCI || err == nil && folder.Backups(s.cluster).HasKeys() {
		a.saveBackupKey(ctx, s)
	}
}

// followBackupKey takes the key that another admin's rotation or revocation has made, if this machine keeps the earlier ones.
func (a *app) followBackupKey(ctx context.Context, s *session) {
	folder, err := a.home()
	if err != nil || s.backupRecipient == "" || ctx.Err() != nil {
		return
	}
	if kept := folder.Backups(s.cluster); kept.HasKeys() && !kept.HasKeyOf(s.backupRecipient) {
		a.saveBackupKey(ctx, s)
	}
}
