package addons

import (
	"context"
	"errors"
	"slices"
	"sync"
	"time"

	"github.com/hkctl/hkctl/controller/internal/base/sleep"
	"github.com/hkctl/hkctl/controller/kube"
)

// installed is a release or a manifest as the cluster has it.
type installed struct {
	// begun is set once the wanted version is recorded, and current once it is complete.
	begun, current bool
	objects        []kube.Object
}

// installer is what releases and manifests have in common.
type installer interface {
	look(context.Context) (installed, error)
	install(context.Context) (installed, error)
}

type releaseInstaller struct {
	*run
	request kube.ReleaseRequest
}

func (i releaseInstaller) look(ctx context.Context) (installed, error) {
	release, err := i.cluster.GetRelease(ctx, i.request.Namespace, i.request.Name)
	if errors.Is(err, kube.ErrNotFound) {
		return installed{}, nil
	}
	begun := release.Fingerprint == i.request.Fingerprint
	return installed{begun: begun, current: begun && release.Deployed, objects: release.Objects}, err
}

func (i releaseInstaller) install(ctx context.Context) (installed, error) {
	var release kube.Release
	err := i.withApproval(ctx, "upgrade "+i.request.Name, func(approval kube.Approval) (err error) {
		i.request.Approval = approval
		release, err = i.cluster.InstallRelease(ctx, i.request)
		return err
	})
	return installed{current: true, objects: release.Objects}, err
}

type manifestInstaller struct {
	*run
	request kube.ManifestRequest
}

func (i manifestInstaller) look(ctx context.Context) (installed, error) {
	all, err := i.cluster.ListManifests(ctx)
	at := slices.IndexFunc(all, func(m kube.Manifest) bool { return m.Name == i.request.Name })
	if err != nil || at < 0 {
		return installed{}, err
	}
	// What was kept may since have moved to another manifest, or been deleted by hand.
	return installed{current: all[at].Fingerprint == i.request.Fingerprint && len(all[at].Kept) == 0, objects: all[at].Objects}, nil
}

func (i manifestInstaller) install(ctx context.Context) (installed, error) {
	manifest, err := i.applyManifest(ctx, i.request)
	return installed{current: true, objects: manifest.Objects}, err
}

// keep installs what is not current, watches it, and installs it again if a part of it goes missing.
func (r *run) keep(ctx context.Context, i installer, o *observer) {
	var have installed
	if !r.persist(ctx, "reading", readTimeout, func(ctx context.Context) (err error) { have, err = i.look(ctx); return err }) {
		return
	}
	// Until the Secret's consumers are restarted, their pods show the faults of its old data.
	if o.release.Secret != "" && !r.awaitJobs(ctx, secretKey(o.release.Secret)) {
		return
	}
	have.current = have.current && !r.retry
	for pauses := sleep.Doubling(fastPoll, time.Minute); ; {
		if !have.current {
			if !r.awaitJobs(ctx, r.job.after...) {
				return
			}
			o.replacing = len(have.objects) > 0
			r.report(state{detail: "installing"})
			if !r.persist(ctx, "installing", installTimeout, func(ctx context.Context) (err error) { have, err = r.install(ctx, i, o); return err }) {
				return
			}
			r.event("addon-installed", "installed %s", describe(r.job))
		}
		o.restart(have)
		since := time.Now()
		missing := r.watch(ctx, o)
		if time.Since(since) > time.Minute {
			pauses.Reset()
		}
		// Something that deletes it again at once is not fought at full speed.
		if !sleep.For(ctx, pauses.NextBackOff()) {
			return
		}
		r.event("repaired", "%s of %s was missing, so it is installed again", missing, r.job.name)
		have.current = false
	}
}

func describe(j job) string {
	if j.version == "" {
		return j.name
	}
	return j.name + " " + j.version
}

// install also watches pods while it lasts, since a chart's hook can hold it up for minutes.
func (r *run) install(ctx context.Context, i installer, o *observer) (installed, error) {
	r.locked(func() {
		r.task.busy = true
		if r.task.startedAt.IsZero() {
			r.task.startedAt = time.Now()
		}
	})
	defer r.locked(func() { r.task.busy = false })

	var watcher sync.WaitGroup
	defer watcher.Wait()
	watching, stop := context.WithCancel(ctx)
	defer stop()
	watcher.Go(func() {
		for sleep.For(watching, slowPoll) {
			partial, err := i.look(watching)
			if err != nil || !partial.begun {
				continue
			}
			// During an upgrade's hook, other workloads may still show the fault that it is about to mend.
			objects := slices.DeleteFunc(slices.Clone(partial.objects), func(object kube.Object) bool { return o.replacing && object.Kind != "Job" })
			if s, _ := o.observe(watching, objects); !s.ready && watching.Err() == nil {
				s.detail = "installing: " + s.detail
				r.report(s)
			}
		}
	})
	return i.install(ctx)
}
