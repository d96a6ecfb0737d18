package cli

import (
	"context"
	"os"
	"slices"

	"github.com/hkctl/hkctl/controller/internal/adapter/archive"
	"github.com/hkctl/hkctl/controller/internal/model/finding"
	"github.com/hkctl/hkctl/controller/internal/operator/client"
	hkctlv1 "github.com/hkctl/hkctl/proto/hkctl/v1"
)

// copiesKept is how many backups of one kind, other than manual ones, this machine keeps.
const copiesKept = 3

// backUp makes a backup on a command's way, and copies it to this machine. It returns the copy's path, or "".
// A failure is only noted, since a cluster that cannot be backed up may need that command all the more.
func (a *app) backUp(ctx context.Context, s *session, kind archive.Kind) string {
	limited, cancel := context.WithTimeout(ctx, backupLimit)
	defer cancel()
	if tracker := a.tracker.Load(); tracker != nil {
		tracker.Await("making a backup")
	} else {
		defer a.waitFor("making a backup")()
	}
	reply, err := a.askForBackup(limited, s, kind)
	if err != nil {
		a.noteSkipped(ctx, "no backup was made: "+client.Reason(err))
		return ""
	}
	for _, f := range reply.GetFindings() {
		a.noteSkipped(ctx, f.GetMessage())
	}
	return a.keepCopy(limited, s, reply.GetBackup().GetName())
}

// keepNewest copies the backup that the controller has made at the end of a rotation. Only that one has the new secrets.
func (a *app) keepNewest(ctx context.Context, s *session) {
	ctx, cancel := context.WithTimeout(ctx, backupLimit)
	defer cancel()
	reply, err := s.backups().ListBackups(ctx, &hkctlv1.ListBackupsRequest{})
	if err != nil {
		a.noteSkipped(ctx, "the newest backup could not be copied to this machine: "+client.Reason(err))
	}
	for _, b := range slices.Backward(reply.GetBackups()) {
		if _, kind, _ := archive.ParseName(b.GetName()); kind == archive.Rotation {
			a.keepCopy(ctx, s, b.GetName())
			return
		}
	}
}

func (a *app) keepCopy(ctx context.Context, s *session, name string) string {
	_, kind, _ := archive.ParseName(name)
	if kind == archive.Destroy {
		a.saveBackupKey(ctx, s) // No controller will be left to ask.
	} else {
		a.saveBackupKeyUnlessCI(ctx, s)
	}
	if path := a.localCopy(s, name); path != "" {
		return path
	}
	path, err := a.saveLocalCopy(ctx, s, name)
	if err != nil {
		a.noteSkipped(ctx, name+" could not be copied to this machine: "+client.Reason(err))
		return ""
	}
	a.dropOldCopies(s, kind)
	return path
}

func (a *app) noteSkipped(ctx context.Context, why string) {
	if ctx.Err() == nil {
		a.notice(finding.BackupSkipped.Newf("%s", why))
	}
}

func (a *app) dropOldCopies(s *session, kind archive.Kind) {
	folder, _ := a.home() // It has just taken a copy.
	var files []string
	for _, kept := range withCopies(nil, string(folder.Backups(s.cluster))) {
		if kept.Kind == kind {
			files = append(files, kept.File)
		}
	}
	for _, file := range files[:max(len(files)-copiesKept, 0)] {
		_ = os.Remove(file) // It only takes room, and the next backup tries again.
	}
}
