package leader

import (
	"context"
	"errors"
	"strings"
	"time"

	"github.com/hkctl/hkctl/controller/internal/adapter/clusterstate"
	"github.com/hkctl/hkctl/controller/internal/base/sleep"
	"github.com/hkctl/hkctl/controller/internal/model/content"
	"github.com/hkctl/hkctl/controller/internal/model/record"
	"github.com/hkctl/hkctl/controller/kube"
	hkctlv1 "github.com/hkctl/hkctl/proto/hkctl/v1"
)

// Each part of a spec is a Secret, named after its SHA-256.
const (
	partPrefix = "hkctl-content-"
	partLabel  = "hkctl/content"
	partKey    = "part"
	sweepEvery = time.Minute
)

// sharedParts reads parts from Kubernetes.
func sharedParts(ctx context.Context, shared *clusterstate.Shared) content.Source {
	return func(sum string) ([]byte, error) {
		var stored kube.Secret
		err := withCluster(ctx, shared, func(ctx context.Context, cluster kube.Cluster) (err error) {
			stored, err = cluster.GetSecret(ctx, kube.SystemNamespace, partPrefix+sum)
			return err
		})
		if errors.Is(err, kube.ErrNotFound) {
			return nil, content.ErrMissing
		}
		return stored.Data[partKey], err
	}
}

// listParts returns the sums of the parts in Kubernetes.
func (s *secret) listParts(ctx context.Context) (map[string]bool, error) {
	held := map[string]bool{}
	return held, withCluster(ctx, s.Shared, func(ctx context.Context, cluster kube.Cluster) error {
		names, err := cluster.SecretNames(ctx, kube.SystemNamespace, partLabel)
		for _, name := range names {
			if sum, ours := strings.CutPrefix(name, partPrefix); ours {
				held[sum] = true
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
	own, seen := s.Store.Contents().Source().Or(record.Parts(r)), map[string]bool{}
	for _, name := range record.Contents(r) {
		sums, err := own.Or(sharedParts(ctx, s.Shared)).Sums(name)
		if err != nil && !errors.Is(err, content.ErrMissing) {
			return nil, err
		}
		for _, sum := range sums {
			if !seen[sum] && !unused[sum] {
				if err := s.putPart(ctx, own, sum); err != nil {
					return nil, err
				}
			}
			seen[sum] = true
			delete(unused, sum)
		}
	}
	return unused, nil
}

func (s *secret) putPart(ctx context.Context, own content.Source, sum string) error {
	part, err := own.Read(sum)
	if errors.Is(err, content.ErrMissing) {
		return nil // It is only the history's: the specs that nodes run are in memory.
	} else if err != nil {
		return err
	}
	return withCluster(ctx, s.Shared, func(ctx context.Context, cluster kube.Cluster) error {
		_, err := cluster.PutSecret(ctx, kube.Secret{
			Namespace: kube.SystemNamespace, Name: partPrefix + sum, Labels: map[string]string{partLabel: "part"}, Data: map[string][]byte{partKey: part},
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
	for sum := range unused {
		if err == nil {
			err = withCluster(ctx, t.Shared, func(ctx context.Context, cluster kube.Cluster) error {
				return cluster.DeleteSecret(ctx, kube.SystemNamespace, partPrefix+sum)
			})
		}
	}
	return err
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
		if err := election.Store.Contents().Fill(record.Contents(w.Record), sharedParts(ctx, election.Shared)); err != nil {
			election.Log.Debug("copy earlier specs", "err", err)
			retryAt = time.Now().Add(sweepEvery)
		}
	})
}
