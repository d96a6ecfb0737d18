package addons

import (
	"context"
	"fmt"
	"maps"
	"slices"
	"strconv"
	"strings"
	"sync"

	"github.com/hkctl/hkctl/controller/internal/base/notify"
	"github.com/hkctl/hkctl/controller/internal/base/sleep"
	"github.com/hkctl/hkctl/controller/kube"
)

// fakeCluster runs each release as one Deployment, which is ready unless a test says otherwise.
type fakeCluster struct {
	// The rest of the interface is nil, so the workflow panics if it uses it.
	kube.Cluster
	nodesChanged notify.Signal

	mu        sync.Mutex
	version   int
	nodes     []kube.Node
	secrets   map[string]kube.Secret
	releases  map[string]kube.Release
	requests  map[string]kube.ReleaseRequest
	manifests map[string]kube.Manifest
	marks     map[string]string
	// writes lists each change to the cluster, such as "install traefik".
	writes []string

	// Faults. fail is by write, and the others by the name of the release.
	fail     map[string]error
	pods     map[string]kube.Pod
	missing  map[string]bool
	hooks    map[string]chan struct{}
	services map[string]kube.Service
	down     error
}

func newFakeCluster() *fakeCluster {
	return &fakeCluster{
		secrets: map[string]kube.Secret{}, releases: map[string]kube.Release{}, requests: map[string]kube.ReleaseRequest{},
		manifests: map[string]kube.Manifest{}, marks: map[string]string{}, fail: map[string]error{}, pods: map[string]kube.Pod{},
		missing: map[string]bool{}, hooks: map[string]chan struct{}{},
		services: map[string]kube.Service{"traefik": {Namespace: "traefik", Name: "traefik", UID: "uid", Addresses: []string{"192.0.2.1"}}},
	}
}

func (f *fakeCluster) lock() (unlock func()) {
	f.mu.Lock()
	return f.mu.Unlock
}

func (f *fakeCluster) write(what string) error {
	if err := f.fail[what]; err != nil {
		return err
	}
	f.writes = append(f.writes, what)
	return nil
}

func (f *fakeCluster) Identity(context.Context) (string, error) {
	defer f.lock()()
	return "uid", f.down
}

func (f *fakeCluster) WatchNodes(ctx context.Context, changed func([]kube.Node)) error {
	for ctx.Err() == nil {
		next := f.nodesChanged.Next()
		f.mu.Lock()
		nodes := slices.Clone(f.nodes)
		f.mu.Unlock()
		changed(nodes)
		sleep.Until(ctx, deadline, next)
	}
	return ctx.Err()
}

func (f *fakeCluster) GetSecret(_ context.Context, _, name string) (kube.Secret, error) {
	defer f.lock()()
	secret, found := f.secrets[name]
	if !found && f.down == nil {
		return kube.Secret{}, kube.ErrNotFound
	}
	return secret, f.down
}

func (f *fakeCluster) PutSecret(_ context.Context, secret kube.Secret) (kube.Secret, error) {
	defer f.lock()()
	if f.secrets[secret.Name].Version != secret.Version {
		return kube.Secret{}, kube.ErrConflict
	}
	f.version++
	secret.Version = strconv.Itoa(f.version)
	f.secrets[secret.Name] = secret
	return secret, f.write("put " + secret.Name)
}

func (f *fakeCluster) DeleteSecret(_ context.Context, _, name string) error {
	defer f.lock()()
	delete(f.secrets, name)
	return f.write("delete " + name)
}

func (f *fakeCluster) RestartConsumers(_ context.Context, _, secret, mark string) (restarted []kube.Object, err error) {
	defer f.lock()()
	for _, name := range map[string][]string{"hcloud": {"hcloud-ccm", "hcloud-csi"}, "hkctl-autoscaler": {"cluster-autoscaler"}}[secret] {
		if _, runs := f.requests[name]; runs && f.marks[name] != mark {
			if err := f.write("restart " + name); err != nil {
				return restarted, err
			}
			f.marks[name], restarted = mark, append(restarted, kube.Object{Kind: "Deployment", Name: name})
		}
	}
	return restarted, nil
}

func (f *fakeCluster) AnnotateService(_ context.Context, _, name, _, _ string) error {
	defer f.lock()()
	return f.write("annotate " + name)
}

func (f *fakeCluster) InstallRelease(ctx context.Context, request kube.ReleaseRequest) (kube.Release, error) {
	defer f.lock()()
	if err := f.write("install " + request.Name); err != nil {
		return kube.Release{}, err
	}
	release := kube.Release{Namespace: request.Namespace, Name: request.Name, Fingerprint: request.Fingerprint}
	release.Objects = []kube.Object{{Kind: "Deployment", Namespace: request.Namespace, Name: request.Name}}
	if strings.Contains(string(request.Values), `"claim"`) {
		release.Objects = append(release.Objects, kube.Object{Kind: "PersistentVolumeClaim", Name: "data"})
	}
	f.releases[request.Name], f.requests[request.Name] = release, request
	delete(f.missing, request.Name)
	if hook := f.hooks[request.Name]; hook != nil {
		f.mu.Unlock()
		sleep.Until(ctx, deadline, hook)
		f.mu.Lock()
	}
	release.Deployed = ctx.Err() == nil
	f.releases[request.Name] = release
	return release, ctx.Err()
}

func (f *fakeCluster) GetRelease(_ context.Context, _, name string) (kube.Release, error) {
	defer f.lock()()
	release, found := f.releases[name]
	if !found && f.down == nil {
		return kube.Release{}, kube.ErrNotFound
	}
	return release, f.down
}

func (f *fakeCluster) ListReleases(context.Context) ([]kube.Release, error) {
	defer f.lock()()
	return slices.Collect(maps.Values(f.releases)), f.down
}

func (f *fakeCluster) UninstallLosses(_ context.Context, _, name string) ([]kube.Loss, error) {
	defer f.lock()()
	return lossesOf(f.releases[name].Objects), nil
}

// lossesOf takes an object's kind for its UID.
func lossesOf(objects []kube.Object) (losses []kube.Loss) {
	for _, object := range objects {
		if object.HoldsData() {
			losses = append(losses, kube.Loss{Object: object, UID: object.Kind, Cause: object})
		}
	}
	return losses
}

func (f *fakeCluster) UninstallRelease(_ context.Context, _, name string, approval kube.Approval) error {
	defer f.lock()()
	if err := approval.Check(lossesOf(f.releases[name].Objects)); err != nil {
		return err
	}
	delete(f.releases, name)
	delete(f.requests, name)
	return f.write("uninstall " + name)
}

func (f *fakeCluster) ForgetRelease(_ context.Context, _, name string) error {
	defer f.lock()()
	delete(f.releases, name)
	return f.write("forget " + name)
}

// ApplyManifest takes each word for the kind of one object.
func (f *fakeCluster) ApplyManifest(_ context.Context, request kube.ManifestRequest) (kube.Manifest, error) {
	defer f.lock()()
	if err := f.write("apply " + request.Name); err != nil {
		return kube.Manifest{}, err
	}
	manifest, old := kube.Manifest{Name: request.Name, Fingerprint: request.Fingerprint}, f.manifests[request.Name]
	for kind := range strings.FieldsSeq(string(request.YAML)) {
		manifest.Objects = append(manifest.Objects, kube.Object{Kind: kind, Name: "x"})
	}
	for _, object := range slices.Concat(old.Objects, old.Kept) {
		if object.HoldsData() && !slices.Contains(request.Approval, object.Kind) && !slices.Contains(manifest.Objects, object) {
			manifest.Kept = append(manifest.Kept, object)
		}
	}
	f.manifests[request.Name] = manifest
	return manifest, request.Approval.Check(lossesOf(manifest.Kept))
}

func (f *fakeCluster) ManifestLosses(_ context.Context, wanted []kube.ManifestRequest) (losses []kube.Loss, err error) {
	defer f.lock()()
	for _, m := range f.manifests {
		losses = append(losses, lossesOf(slices.Concat(m.Objects, m.Kept))...)
	}
	return slices.DeleteFunc(losses, func(l kube.Loss) bool {
		return slices.ContainsFunc(wanted, func(m kube.ManifestRequest) bool { return strings.Contains(string(m.YAML), l.Kind) })
	}), nil
}

func (f *fakeCluster) ListManifests(context.Context) ([]kube.Manifest, error) {
	defer f.lock()()
	return slices.Collect(maps.Values(f.manifests)), f.down
}

func (f *fakeCluster) DeleteManifest(_ context.Context, name string, approval kube.Approval) error {
	defer f.lock()()
	own := slices.Clone(f.manifests[name].Objects)
	for other, m := range f.manifests {
		own = slices.DeleteFunc(own, func(o kube.Object) bool { return other != name && slices.Contains(m.Objects, o) })
	}
	if err := approval.Check(lossesOf(own)); err != nil {
		return err
	}
	delete(f.manifests, name)
	return f.write("delete " + name)
}

func (f *fakeCluster) ForgetManifest(_ context.Context, name string) error {
	defer f.lock()()
	delete(f.manifests, name)
	return nil
}

func (f *fakeCluster) Health(_ context.Context, objects []kube.Object) (health kube.Health, err error) {
	defer f.lock()()
	for _, object := range objects {
		if object.Kind != "Deployment" {
			continue
		}
		if _, installed := f.requests[object.Name]; !installed && object.Name != "coredns" || f.missing[object.Name] {
			health.Missing = append(health.Missing, object)
			continue
		}
		workload := kube.Workload{Object: object, Desired: 1, Ready: 1}
		if pod, troubled := f.pods[object.Name]; troubled {
			pod.Namespace, pod.Name = object.Namespace, fmt.Sprint(object.Name, "-abc")
			workload.Ready, workload.Pods = 0, []kube.Pod{pod}
		}
		health.Workloads = append(health.Workloads, workload)
		if pod, troubled := f.pods[object.Name+"-helper"]; troubled {
			helper := object
			helper.Name += "-helper"
			pod.Namespace, pod.Name = helper.Namespace, helper.Name+"-abc"
			health.Workloads = append(health.Workloads, kube.Workload{Object: helper, Desired: 1, Pods: []kube.Pod{pod}})
		}
		if service, found := f.services[object.Name]; found {
			health.LoadBalancers = append(health.LoadBalancers, service)
		}
	}
	return health, f.down
}

func (f *fakeCluster) DeleteAbandonedServices(context.Context, kube.Approval) error { return nil }
