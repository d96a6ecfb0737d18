package restore

import (
	"slices"
	"time"

	"github.com/hkctl/hkctl/controller/internal/model/finding"
	"github.com/hkctl/hkctl/controller/internal/model/hetznerdata"
	"github.com/hkctl/hkctl/controller/internal/model/record"
	"github.com/hkctl/hkctl/controller/internal/model/spec"
	hkctlv1 "github.com/hkctl/hkctl/proto/hkctl/v1"
)

// KeepPassphrase keeps a backup from taking the passphrase back under the encrypted volumes that have survived.
// The file's is empty if it is not at hand. It returns that part of the plan, or nil.
func KeepPassphrase(r *hkctlv1.Record, backedUp time.Time, file spec.Secret, held hetznerdata.Holdings, author string) (*hkctlv1.Plan, error) {
	next, err := spec.Unmarshal(record.Current(r).GetSpec())
	volumes := held.EncryptedVolumes()
	if err != nil || len(volumes) == 0 {
		return nil, err
	}
	// It cannot have changed while a volume of the backup's time existed.
	if next.Storage.Encrypted() && slices.ContainsFunc(volumes, func(v hetznerdata.Volume) bool { return v.Created.Before(backedUp) }) {
		return nil, nil
	}
	p := planner{new(hkctlv1.Plan)}
	switch file.Reveal() {
	case "":
		f := finding.PassphraseUnconfirmed.Newf("%d encrypted volume(s) are newer than the backup, which may lack their passphrase", len(volumes))
		f.Fix = "Restore with the cluster file and its passphrase at hand, or put a newer backup beside this one."
		p.Findings = append(p.Findings, f)
		return p.Plan, nil
	case next.Storage.EncryptionPassphrase.Reveal():
		return nil, nil
	}
	next.Storage.EncryptionPassphrase = file
	p.add(live, "setting", spec.PassphrasePath, "as in your cluster file, not as in the backup, since %d encrypted volume(s) are newer than that", len(volumes))
	return p.Plan, addRevision(r, next, author)
}
