package plan

import (
	"cmp"
	"fmt"
	"slices"
	"strconv"
	"strings"

	"github.com/hkctl/hkctl/controller/internal/model/catalogue"
	"github.com/hkctl/hkctl/controller/internal/model/finding"
	"github.com/hkctl/hkctl/controller/internal/model/hetznerdata"
	"github.com/hkctl/hkctl/controller/internal/model/spec"
	"github.com/hkctl/hkctl/controller/kube"
)

const (
	kindStorageClass = "storage-class"
	// shortPassphrase is the length below which a stolen volume is worth guessing at.
	shortPassphrase = 16
	// maxVolumesNamed keeps a refusal readable.
	maxVolumesNamed = 20
)

// Encrypted is what Kubernetes has of the encrypted storage class.
type Encrypted struct {
	Volumes []kube.DriverVolume
	// Stored is the passphrase that they are mounted with, if its Secret exists. It is never read for a viewer.
	Stored spec.Secret
}

// PassphraseChanges reports whether the passphrase is set, changed or removed. Old is nil before the first apply.
func PassphraseChanges(old, wanted *spec.Cluster) bool {
	return passphraseOf(old) != passphraseOf(wanted)
}

func passphraseOf(c *spec.Cluster) string {
	if c == nil {
		return ""
	}
	return c.Storage.EncryptionPassphrase.Reveal()
}

func (p *planner) encryption() {
	if !PassphraseChanges(p.old, p.wanted) {
		return
	}
	switch was, now := passphraseOf(p.old), passphraseOf(p.wanted); {
	case was == "":
		p.add(create, kindStorageClass, catalogue.EncryptedClass, "with its passphrase in the Secret %s/%s", kube.SystemNamespace, catalogue.PassphraseSecret).Lines =
			[]string{"every node gets cryptsetup and the kernel module dm_crypt"}
		p.warnIfHandedOver(spec.PassphrasePath, spec.AddonCSI, "a storage class")
	case now == "":
		p.add(remove, kindStorageClass, catalogue.EncryptedClass, "with the Secret that holds its passphrase")
	}
	p.checkPassphrase()
	if p.old != nil {
		p.refuseLockOut()
	}
}

func (p *planner) checkPassphrase() {
	switch now := passphraseOf(p.wanted); {
	case p.Viewer || now == "":
	case strings.ContainsAny(now, "\n\x00"):
		p.object(spec.PassphrasePath, finding.FileValue.Newf("the passphrase has more than one line, and cryptsetup would use only the first")).Fix =
			"Give one line, such as the output of `openssl rand -base64 32`."
	case len(now) < shortPassphrase:
		p.object(spec.PassphrasePath, finding.FileRisk.Newf("the passphrase is short, and cannot change once a volume has it")).Fix =
			"Make one with `openssl rand -base64 32`."
	}
}

// refuseLockOut refuses a passphrase with which a volume would no longer open. Nothing approves that.
func (p *planner) refuseLockOut() {
	was, now, seen := passphraseOf(p.old), passphraseOf(p.wanted), p.Kubernetes.Encrypted
	if seen == nil {
		// A first passphrase replaces none, and the controller looks again before it writes the Secret.
		if was != "" {
			p.object(spec.PassphrasePath, finding.PassphraseInUse.Newf("the passphrase cannot change while Kubernetes cannot say whether volumes have it")).Fix =
				"Put the earlier passphrase back. Change it once `hkctl doctor` finds the cluster well."
		}
		return
	}
	var locked []string
	// After a restore, the Secret may be older than the cluster file.
	if theirs := cmp.Or(seen.Stored.Reveal(), was); theirs != "" && theirs != now {
		for _, volume := range seen.Volumes {
			locked = append(locked, volume.String())
		}
	}
	retained := slices.DeleteFunc(p.Holdings.EncryptedVolumes(), func(v hetznerdata.Volume) bool {
		return slices.ContainsFunc(seen.Volumes, func(known kube.DriverVolume) bool { return known.Handle == strconv.FormatInt(v.ID, 10) })
	})
	if was == "" && len(retained) > 0 {
		p.object(spec.PassphrasePath, finding.PassphraseUnconfirmed.Newf("%d encrypted volume(s) at Hetzner are older than this passphrase", len(retained)))
		retained = nil
	}
	for _, volume := range retained {
		locked = append(locked, fmt.Sprintf("the volume %s (%d) at Hetzner, which has no PersistentVolume", volume.Name, volume.ID))
	}
	if len(locked) == 0 {
		return
	}
	f := p.object(spec.PassphrasePath, finding.PassphraseInUse.Newf("the passphrase cannot be changed or removed, since %d encrypted volume(s) would no longer open", len(locked)))
	if f.Evidence = locked[:min(len(locked), maxVolumesNamed)]; len(retained) > 0 {
		f.Fix += " To keep a volume whose passphrase you hold elsewhere, remove its label " + hetznerdata.LabelEncrypted + "."
	}
}
