package cli

import (
	"context"
	"io"
	"os"
	"slices"

	"github.com/spf13/cobra"

	"github.com/hkctl/hkctl/controller/internal/adapter/archive"
	"github.com/hkctl/hkctl/controller/internal/model/finding"
	"github.com/hkctl/hkctl/controller/internal/operator/client"
	"github.com/hkctl/hkctl/controller/internal/operator/display"
	hkctlv1 "github.com/hkctl/hkctl/proto/hkctl/v1"
)

// checkedCopy is one copy of a backup, as -o json prints it.
type checkedCopy struct {
	Place string `json:"place"`
	Sound bool   `json:"sound"`
}

// verifying is one run of backup verify.
type verifying struct {
	*app
	identity string
	// backup is its name, once that is known.
	backup string
	copies []checkedCopy
	found  finding.List
}

func (a *app) backupVerifyCommand() *cobra.Command {
	v := &verifying{app: a}
	cmd := &cobra.Command{
		Use:   "verify [NAME]",
		Short: "Prove that a backup opens, and that its snapshot of etcd is whole",
		Long: `Prove that a backup opens, and that its snapshot of etcd is whole. NAME is the newest unless given, and may be a file.
It reads the copies on the active control plane, in the bucket and on this machine, and exits with 1 if any is unusable.`,
		Example: "  hkctl backup verify\n  hkctl backup verify ./prod-20260301-120000-manual" + archive.Extension + " --identity key.txt",
		Args:    cobra.MaximumNArgs(1),
		RunE: func(cmd *cobra.Command, args []string) error {
			ctx, cancel := context.WithTimeout(cmd.Context(), backupLimit)
			defer cancel()
			done := a.waitFor("reading the backup")
			err := v.verify(ctx, append(args, "")[0])
			if done(); err != nil {
				return err
			}
			return v.report()
		},
	}
	ignoredYesFlag(cmd)
	identityFlag(cmd, &v.identity)
	return cmd
}

func (v *verifying) verify(ctx context.Context, which string) error {
	if which != "" {
		name, file, err := v.nameOrFile(which)
		if v.backup = name; err != nil {
			return err
		} else if file != "" {
			return v.checkFile(file)
		}
	}
	s, err := v.open(ctx)
	if finding.In(err).Has(finding.ClusterUnknown) {
		if wanted, known := v.pick(v.keptHere()); known {
			return v.checkFile(wanted.File)
		}
	}
	if err != nil {
		return err
	}
	defer s.Close()
	return s.explain(ctx, v.verifyIn(ctx, s))
}

// pick chooses the backup of that name, or else the newest.
func (v *verifying) pick(listed []backupDocument) (backupDocument, bool) {
	for _, b := range slices.Backward(listed) {
		if v.backup == "" || v.backup == b.Name {
			v.backup = b.Name
			return b, true
		}
	}
	return backupDocument{}, false
}

func (v *verifying) verifyIn(ctx context.Context, s *session) error {
	listed, found, err := v.listBackups(ctx, s)
	if v.found = found; err != nil {
		return err
	}
	wanted, known := v.pick(listed)
	if !known {
		return refuse(append(found, finding.BackupUnknown.Newf("the cluster has no such backup")).Err())
	}
	if wanted.ControlPlanes || wanted.Bucket != "" {
		reply, err := s.backups().VerifyBackup(ctx, &hkctlv1.VerifyBackupRequest{Name: wanted.Name})
		if client.Lost(err) && wanted.Bucket != "" {
			err = v.checkBucket(ctx, s)
		}
		if err != nil {
			return err
		}
		for _, checked := range reply.GetCopies() {
			v.note(checked.GetPlace(), checked.GetFault())
		}
	}
	if wanted.File == "" {
		return nil
	}
	err = v.checkFile(wanted.File)
	if finding.In(err).Has(finding.BackupKeyMissing) && len(v.copies) > 0 && v.identity == "" {
		v.found = append(v.found, finding.BackupKeyUnsaved.Newf("no key on this machine opens its copy, %s", wanted.File))
		return nil
	}
	return err
}

func (v *verifying) checkBucket(ctx context.Context, s *session) error {
	remote, _, err := v.listBucket(ctx, s.cluster)
	var content io.ReadCloser
	if remote != nil && err == nil {
		content, err = remote.Open(ctx, v.backup)
	}
	if content == nil {
		return err
	}
	defer content.Close()
	return v.check("the bucket", "", content)
}

func (v *verifying) checkFile(path string) error {
	file, err := os.Open(path)
	if err != nil {
		return refuse(err)
	}
	defer file.Close()
	return v.check(path, path, file)
}

// check returns an error only if there is no key for the copy.
func (v *verifying) check(place, file string, content io.Reader) error {
	keys, err := v.backupKeys(v.identity, file)
	if err != nil {
		return refuse(err)
	}
	opened, err := openBackup(content, keys)
	if finding.In(err).Has(finding.BackupKeyMissing) {
		return refuse(err)
	} else if err == nil {
		v.backup, err = opened.Name, opened.Verify()
	}
	if err != nil {
		v.note(place, err.Error())
	} else {
		v.note(place, "")
	}
	return nil
}

func (v *verifying) note(place, fault string) {
	if v.copies = append(v.copies, checkedCopy{place, fault == ""}); fault != "" {
		v.found = append(v.found, finding.BackupUnusable.Newf("%s: %s", place, fault))
	}
}

func (v *verifying) report() error {
	err := v.result(struct {
		Name     string            `json:"name"`
		Verified bool              `json:"verified"`
		Copies   []checkedCopy     `json:"copies"`
		Findings []display.Finding `json:"findings,omitempty"`
	}{v.backup, !v.found.HasError(), v.copies, display.FindingsOf(v.found)}, func(out *display.Printer) {
		v.log.Findings(v.found)
		for _, checked := range v.copies {
			if checked.Sound {
				out.Tonef(display.Good, "%s opens, and its snapshot of etcd is whole: %s.", v.backup, checked.Place)
			}
		}
	})
	if err == nil && v.found.HasError() {
		return exitFailed
	}
	return err
}
