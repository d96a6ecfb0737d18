package addons

import (
	"context"
	"errors"

	"github.com/hkctl/hkctl/controller/internal/base/sleep"
	"github.com/hkctl/hkctl/controller/internal/model/catalogue"
	"github.com/hkctl/hkctl/controller/internal/model/finding"
	"github.com/hkctl/hkctl/controller/internal/model/plan"
	"github.com/hkctl/hkctl/controller/internal/model/spec"
	"github.com/hkctl/hkctl/controller/kube"
)

// ReadEncrypted returns what a change of the passphrase puts at stake.
func ReadEncrypted(ctx context.Context, cluster kube.Cluster, viewer bool) (*plan.Encrypted, error) {
	volumes, err := cluster.VolumesOpenedBy(ctx, catalogue.PassphraseSecret)
	if err != nil {
		return nil, err
	}
	seen := &plan.Encrypted{Volumes: volumes}
	if !viewer {
		if seen.Stored, err = storedPassphrase(ctx, cluster); err != nil {
			return nil, err
		}
	}
	return seen, nil
}

func storedPassphrase(ctx context.Context, cluster kube.Cluster) (spec.Secret, error) {
	stored, err := cluster.GetSecret(ctx, kube.SystemNamespace, catalogue.PassphraseSecret)
	if errors.Is(err, kube.ErrNotFound) {
		err = nil
	}
	return spec.Literal(string(stored.Data[catalogue.PassphraseKey])), err
}

// passphraseJob keeps the Secret of the encrypted storage class. A plan has refused any change under a volume,
// but a restore brings back older volumes with an older Secret, which may be the last copy of their passphrase.
func passphraseJob(c *spec.Cluster) job {
	passphrase, want := c.Storage.EncryptionPassphrase.Reveal(), secret{name: catalogue.PassphraseSecret}
	if passphrase != "" {
		want.data = map[string]string{catalogue.PassphraseKey: passphrase}
	}
	j := secretJob(want)
	j.run = func(ctx context.Context, r *run) {
		var locked []kube.DriverVolume
		write := func(ctx context.Context) (err error) {
			if locked, err = lockedOutBy(ctx, r.cluster, passphrase); err != nil || len(locked) > 0 {
				return err
			}
			return r.writeSecret(ctx, want)
		}
		for r.persist(ctx, "writing", readTimeout, write) {
			r.report(passphraseState(locked))
			if passphrase == "" && len(locked) == 0 || !sleep.For(ctx, slowPoll) {
				return
			}
		}
	}
	return j
}

// lockedOutBy returns the volumes that would no longer open if the Secret had this passphrase.
func lockedOutBy(ctx context.Context, cluster kube.Cluster, passphrase string) ([]kube.DriverVolume, error) {
	stored, err := storedPassphrase(ctx, cluster)
	if err != nil || stored.IsZero() || stored.Reveal() == passphrase {
		return nil, err
	}
	return cluster.VolumesOpenedBy(ctx, catalogue.PassphraseSecret)
}

func passphraseState(locked []kube.DriverVolume) state {
	if len(locked) == 0 {
		return state{ready: true}
	}
	f := finding.PassphraseInUse.Newf("the Secret %s keeps another passphrase than the cluster file's, since %d volume(s) are mounted with it", catalogue.PassphraseSecret, len(locked))
	f.Path = spec.PassphrasePath
	f.Fix = "If a restore brought back volumes that Hetzner no longer has, delete their claims and PersistentVolumes. Otherwise put the Secret's passphrase in the cluster file, and apply."
	for _, volume := range locked {
		f.Evidence = append(f.Evidence, volume.String())
	}
	return state{detail: "volumes have another passphrase", findings: finding.List{f}}
}
