package leader

import (
	"context"
	"errors"
	"time"

	"github.com/hkctl/hkctl/controller/internal/adapter/clusterstate"
	"github.com/hkctl/hkctl/controller/kube"
)

const (
	leaseName = "hkctl-controller"
	// Others take the Lease once they have seen it unchanged for leaseDuration.
	// Its holder stops at renewDeadline, which leaves a margin for calls under way.
	leaseDuration = 15 * time.Second
	renewDeadline = 10 * time.Second
	renewEvery    = 2 * time.Second
)

var errLeaseTaken = errors.New("another controller holds the Lease")

// lease goes by the local clock alone, so the controllers' clocks need not agree.
type lease struct {
	*clusterstate.Shared
	seen kube.Lease
	// seenAt is when that version was first seen.
	seenAt time.Time
	// heldAt is when the last successful renewal began.
	heldAt time.Time
}

// observe returns the node that holds the Lease, or "" if it is free or has run out.
func (l *lease) observe(ctx context.Context) (string, error) {
	var current kube.Lease
	err := withCluster(ctx, l.Shared, func(ctx context.Context, cluster kube.Cluster) (err error) {
		current, err = cluster.GetLease(ctx, kube.SystemNamespace, leaseName)
		return err
	})
	switch {
	case errors.Is(err, kube.ErrNotFound):
		// Someone may have deleted it under its holder, which then needs time to notice.
		current = l.seen
		current.Version = ""
	case err != nil:
		return "", err
	}
	if current.Version != l.seen.Version {
		l.seenAt = time.Now()
	}
	if l.seen = current; time.Since(l.seenAt) > leaseDuration {
		return "", nil
	}
	return current.Holder, nil
}

// hold takes or renews the Lease.
func (l *lease) hold(ctx context.Context) error {
	began := time.Now()
	holder, err := l.observe(ctx)
	if err != nil {
		return err
	}
	if holder != "" && holder != l.Self() {
		return errLeaseTaken
	}
	if err := l.put(ctx, l.Self()); err != nil {
		return err
	}
	l.heldAt = began
	return nil
}

// release lets another take over at once. If it fails, the Lease runs out.
func (l *lease) release(ctx context.Context) {
	if holder, err := l.observe(ctx); err == nil && holder == l.Self() {
		_ = l.put(ctx, "")
	}
}

func (l *lease) put(ctx context.Context, holder string) error {
	next := l.seen
	next.Namespace, next.Name, next.Duration, next.Renewed = kube.SystemNamespace, leaseName, leaseDuration, time.Now()
	if next.Holder != holder {
		next.Holder, next.Acquired, next.Transitions = holder, time.Now(), next.Transitions+1
	}
	return withCluster(ctx, l.Shared, func(ctx context.Context, cluster kube.Cluster) error {
		stored, err := cluster.PutLease(ctx, next)
		if err == nil {
			l.seen, l.seenAt = stored, time.Now()
		}
		return err
	})
}
