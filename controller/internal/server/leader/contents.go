package leader

import (
	"context"
	"errors"
	"strings"
	"time"

	"github.com/hkctl/hkctl/controller/internal/adapter/clusterstate"
	"github.com/hkctl/hkctl/controller/internal/adapter/pki"
	"github.com/hkctl/hkctl/controller/internal/base/sleep"
	"github.com/hkctl/hkctl/controller/internal/model/content"
	"github.com/hkctl/hkctl/controller/internal/model/record"
	"github.com/hkctl/hkctl/controller/kube"
	hkctlv1 "github.com/hkctl/hkctl/proto/hkctl/v1"
)

// Each part of a spec is a Secret, sealed with the record's key.
const (
	partPrefix = "hkctl-content-"
	partLabel  = "hkctl/content"
	partKey    = "part"
	sweepEvery = time.Minute
)

// partName differs for each key, so that the parts under an old key stay until the record is under the new one.
func partName(key pki.SealKey, sum string) string {
	if len(key) == 0 {
		return partPrefix + sum
	}
	return partPrefix + key.Disguise(sum)
}

// sharedParts reads parts from Kubernetes.
func sharedParts(ctx context.Context, shared *clusterstate.Shared, key pki.SealKey) content.Source {
	return func(sum string) ([]byte, error) {
		var stored kube.Secret
		err := withCluster(ctx, shared, func(ctx context.Context, cluster kube.Cluster) (err error) {
			stored, err = cluster.GetSecret(ctx, kube.SystemNamespace, partName(key, sum))
			return err
		})
		if errors.Is(err, kube.ErrNotFound) {
			return nil, content.ErrMissing
		}
		if err != nil || len(key) == 0 {
			return stored.Data[partKey], err
		}
		if part, err := key.Open(stored.Name, stored.Data[partKey]); err == nil {
			return part, nil
		}
		return nil, content.ErrMissing
	}
}

// listParts returns the names of the parts in Kubernetes.
func (s *secret) listParts(ctx context.Context) (map[string]bool, error) {
	held := map[string]bool{}
	return held, withCluster(ctx, s.Shared, func(ctx context.Context, cluster kube.Cluster) error {
		names, err := cluster.SecretNames(ctx, kube.SystemNamespace, partLabel)
		for _, name := range names {
			if strings.HasPrefix(name, partPrefix) {
				held[name] = true
			}
		}
		return err
	})
}

// putParts writes what Kubernetes lacks of the specs that a record names. It returns the parts that the record does not need.
func (s *secret) putParts(ctx context.Context, r *hkctlv1.Record) (unused map[string]bool, err error) {
	if unused, err = s.listParts(ctx); err != nil {
		return nil, err
	}
	key, own, seen := keyOf(r), s.Store.Contents().Source().Or(record.Parts(r)), map[string]bool{}
	for _, name := range record.Contents(r) {
		sums, err := own.Or(sharedParts(ctx, s.Shared, key)).Sums(name)
		if err != nil && !errors.Is(err, content.ErrMissing) {
			return nil, err
		}
		for _, sum := range sums {
			if !seen[sum] && !unused[partName(key, sum)] {
				if err := s.putPart(ctx, own, key, sum); err != nil {
					return nil, err
				}
			}
			seen[sum] = true
			delete(unused, partName(key, sum))
		}
	}
	return unused, nil
}

func (s *secret) putPart(ctx context.Context, own content.Source, key pki.SealKey, sum string) error {
	part, err := own.Read(sum)
	if errors.Is(err, content.ErrMissing) {
		return nil // It is only the history's: the specs that nodes run are in memory.
	} else if err != nil {
		return err
	}
	name := partName(key, sum)
	if len(key) > 0 {
		part = key.Seal(name, part)
	}
	return withCluster(ctx, s.Shared, func(ctx context.Context, cluster kube.Cluster) error {
		_, err := cluster.PutSecret(ctx, kube.Secret{
			Namespace: kube.SystemNamespace, Name: name, Labels: map[string]string{partLabel: "part"}, Data: map[string][]byte{partKey: part},
		})
		if errors.Is(err, kube.ErrConflict) {
			return nil
		}
		return err
	})
}

// sweep deletes the parts that the Secret's record does not name, and puts back any that someone deleted.
func (t *term) sweep(ctx context.Context) error {
	t.pushing <- struct{}{}
	defer func() { <-t.pushing }()
	if len(record.Contents(t.secret.pushed)) == 0 || !t.Observed.Kubernetes().Up {
		return nil
	}
	unused, err := t.secret.putParts(ctx, t.secret.pushed)
	if err != nil {
		return err
	}
	return t.secret.deleteParts(ctx, unused)
}

func (s *secret) deleteParts(ctx context.Context, names map[string]bool) error {
	for name := range names {
		err := withCluster(ctx, s.Shared, func(ctx context.Context, cluster kube.Cluster) error {
			return cluster.DeleteSecret(ctx, kube.SystemNamespace, name)
		})
		if err != nil {
			return err
		}
	}
	return nil
}

func (t *term) sweepRegularly(ctx context.Context) {
	for sleep.For(ctx, sweepEvery) {
		if err := t.sweep(ctx); err != nil {
			t.Log.Warn("tidy the Secrets that hold specs", "err", err)
		}
	}
}

// copyHistory takes from Kubernetes the earlier specs that this controller lacks, as a new one does.
func (election Election) copyHistory(ctx context.Context) {
	var tried *hkctlv1.Record
	var retryAt time.Time
	election.Loop(ctx, func(w clusterstate.World) {
		if !w.Kubernetes.Up || record.SameContents(tried, w.Record) && (retryAt.IsZero() || w.Now.Before(retryAt)) {
			return
		}
		tried, retryAt = w.Record, time.Time{}
		if err := election.Store.Contents().Fill(record.Contents(w.Record), sharedParts(ctx, election.Shared, keyOf(w.Record))); err != nil {
			election.Log.Debug("copy earlier specs", "err", err)
			retryAt = time.Now().Add(sweepEvery)
		}
	})
}
