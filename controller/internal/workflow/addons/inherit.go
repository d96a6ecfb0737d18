package addons

import (
	"context"
	"errors"

	"github.com/hkctl/hkctl/controller/internal/base/sleep"
	"github.com/hkctl/hkctl/controller/internal/model/catalogue"
	"github.com/hkctl/hkctl/controller/kube"
)

// inherit makes a job only watch a release that another version of hkctl installed.
// This version's chart and values wait for an apply, whose plan shows them.
func inherit(j job, release catalogue.Release, serviceLB bool) job {
	install, pinned := j.run, j.version
	j.version, j.fingerprint = "", digest("inherited", j.fingerprint)
	j.run = func(ctx context.Context, r *run) {
		var have kube.Release
		exists := false
		if !r.persist(ctx, "reading", readTimeout, func(ctx context.Context) (err error) {
			have, err = r.cluster.GetRelease(ctx, release.Namespace, release.Name)
			if exists = err == nil; errors.Is(err, kube.ErrNotFound) {
				return nil
			}
			return err
		}) {
			return
		}
		if !exists {
			r.locked(func() { r.task.inheritedVersion = pinned })
			install(ctx, r)
			return
		}
		r.locked(func() { r.task.inheritedVersion = have.ChartVersion })
		o := newObserver(r, release, serviceLB)
		o.restart(installed{objects: have.Objects})
		// A part that is missing is reported, since installing it again would be the upgrade.
		for ok := true; ok; ok = sleep.For(ctx, slowPoll) {
			r.watch(ctx, o)
		}
	}
	return j
}
