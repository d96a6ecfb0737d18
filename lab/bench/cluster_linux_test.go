package bench

import (
	"cmp"
	"context"
	"encoding/json"
	"maps"
	"slices"

	"github.com/hkctl/hkctl/controller/kube"
)

// remoteCluster is the model of Kubernetes, seen from a controller's process. It
// has the methods that a healthy cluster needs; a call of another crashes the process.
type remoteCluster struct {
	kube.Cluster
	settings childSettings
}

func (c childSettings) Connect(ctx context.Context, kubeconfig []byte) (kube.Cluster, error) {
	_, err := ask[struct{}](ctx, c, request{Op: opConnect, Subject: string(kubeconfig)})
	return &remoteCluster{settings: c}, err
}

func call[Value any](ctx context.Context, r *remoteCluster, method string, args ...any) (value Value, err error) {
	out := request{Op: opKube, Subject: method, Args: make([]json.RawMessage, len(args))}
	for i, arg := range args {
		if out.Args[i], err = json.Marshal(arg); err != nil {
			return value, err
		}
	}
	return ask[Value](ctx, r.settings, out)
}

func (r *remoteCluster) WatchNodes(ctx context.Context, changed func([]kube.Node)) error {
	conn, _, err := r.settings.open(ctx, request{Op: opNodes})
	if err != nil {
		return err
	}
	defer conn.Close()
	defer context.AfterFunc(ctx, func() { conn.Close() })()
	for nodes := map[string]kube.Node{}; ; {
		changes, err := receive[nodeChanges](conn)
		if err != nil {
			return err
		}
		for _, node := range changes.Changed {
			nodes[node.Name] = node
		}
		for _, name := range changes.Gone {
			delete(nodes, name)
		}
		changed(slices.SortedFunc(maps.Values(nodes), func(a, b kube.Node) int { return cmp.Compare(a.Name, b.Name) }))
	}
}

func (r *remoteCluster) Identity(ctx context.Context) (string, error) {
	return call[string](ctx, r, "Identity")
}

func (r *remoteCluster) UpdateNode(ctx context.Context, name string, change kube.NodeChange) error {
	_, err := call[struct{}](ctx, r, "UpdateNode", name, change)
	return err
}

func (r *remoteCluster) GetSecret(ctx context.Context, namespace, name string) (kube.Secret, error) {
	return call[kube.Secret](ctx, r, "GetSecret", namespace, name)
}

func (r *remoteCluster) PutSecret(ctx context.Context, secret kube.Secret) (kube.Secret, error) {
	return call[kube.Secret](ctx, r, "PutSecret", secret)
}

func (r *remoteCluster) DeleteSecret(ctx context.Context, namespace, name string) error {
	_, err := call[struct{}](ctx, r, "DeleteSecret", namespace, name)
	return err
}

func (r *remoteCluster) GetLease(ctx context.Context, namespace, name string) (kube.Lease, error) {
	return call[kube.Lease](ctx, r, "GetLease", namespace, name)
}

func (r *remoteCluster) PutLease(ctx context.Context, lease kube.Lease) (kube.Lease, error) {
	return call[kube.Lease](ctx, r, "PutLease", lease)
}

func (r *remoteCluster) InstallRelease(ctx context.Context, release kube.ReleaseRequest) (kube.Release, error) {
	return call[kube.Release](ctx, r, "InstallRelease", release)
}

func (r *remoteCluster) GetRelease(ctx context.Context, namespace, name string) (kube.Release, error) {
	return call[kube.Release](ctx, r, "GetRelease", namespace, name)
}

func (r *remoteCluster) ListReleases(ctx context.Context) ([]kube.Release, error) {
	return call[[]kube.Release](ctx, r, "ListReleases")
}

func (r *remoteCluster) ListManifests(ctx context.Context) ([]kube.Manifest, error) {
	return call[[]kube.Manifest](ctx, r, "ListManifests")
}

func (r *remoteCluster) Health(ctx context.Context, objects []kube.Object) (kube.Health, error) {
	return call[kube.Health](ctx, r, "Health", objects)
}

func (r *remoteCluster) LoadBalancers(ctx context.Context) ([]kube.Service, error) {
	return call[[]kube.Service](ctx, r, "LoadBalancers")
}

func (r *remoteCluster) RestartConsumers(ctx context.Context, namespace, secret, mark string) ([]kube.Object, error) {
	return call[[]kube.Object](ctx, r, "RestartConsumers", namespace, secret, mark)
}
