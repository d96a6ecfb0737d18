package remote

import (
	"context"
	"encoding/json"
	"time"

	"github.com/hkctl/hkctl/controller/kube"
)

// remoteCluster is the model of Kubernetes, seen from a controller's process. The watch of
// Nodes, which is all of the shipped client that grows with them, goes through that client.
type remoteCluster struct {
	settings Settings
	shipped  kube.Cluster
}

type remoteConnector struct {
	settings Settings
	shipped  kube.Connector
}

func (c remoteConnector) Connect(ctx context.Context, kubeconfig []byte) (kube.Cluster, error) {
	url, err := ask[string](ctx, c.settings, request{Op: opConnect, Subject: string(kubeconfig)})
	if err != nil {
		return nil, err
	}
	shipped, err := c.shipped.Connect(ctx, nodesKubeconfig(url))
	return &remoteCluster{c.settings, shipped}, err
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
	return r.shipped.WatchNodes(ctx, changed)
}

func (r *remoteCluster) IssueToken(ctx context.Context, account kube.Account, lifetime time.Duration) (string, error) {
	return call[string](ctx, r, "IssueToken", account, lifetime)
}

func (r *remoteCluster) ListAccounts(ctx context.Context) ([]string, error) {
	return call[[]string](ctx, r, "ListAccounts")
}

func (r *remoteCluster) DeleteAccount(ctx context.Context, name string) error {
	_, err := call[struct{}](ctx, r, "DeleteAccount", name)
	return err
}

func (r *remoteCluster) Health(ctx context.Context, objects []kube.Object) (kube.Health, error) {
	return call[kube.Health](ctx, r, "Health", objects)
}

func (r *remoteCluster) LoadBalancers(ctx context.Context) ([]kube.Service, error) {
	return call[[]kube.Service](ctx, r, "LoadBalancers")
}

func (r *remoteCluster) AnnotateService(ctx context.Context, namespace, name, key, value string) error {
	_, err := call[struct{}](ctx, r, "AnnotateService", namespace, name, key, value)
	return err
}

func (r *remoteCluster) RunningPods(ctx context.Context, deployment kube.Object) ([]kube.Pod, error) {
	return call[[]kube.Pod](ctx, r, "RunningPods", deployment)
}

func (r *remoteCluster) RestartConsumers(ctx context.Context, namespace, secret, mark string) ([]kube.Object, error) {
	return call[[]kube.Object](ctx, r, "RestartConsumers", namespace, secret, mark)
}

func (r *remoteCluster) Identity(ctx context.Context) (string, error) {
	return call[string](ctx, r, "Identity")
}

func (r *remoteCluster) UpdateNode(ctx context.Context, name string, change kube.NodeChange) error {
	_, err := call[struct{}](ctx, r, "UpdateNode", name, change)
	return err
}

func (r *remoteCluster) DeleteNode(ctx context.Context, name string) error {
	_, err := call[struct{}](ctx, r, "DeleteNode", name)
	return err
}

func (r *remoteCluster) RequestReport(ctx context.Context, name string) error {
	_, err := call[struct{}](ctx, r, "RequestReport", name)
	return err
}

func (r *remoteCluster) Cordon(ctx context.Context, name string) error {
	_, err := call[struct{}](ctx, r, "Cordon", name)
	return err
}

func (r *remoteCluster) Uncordon(ctx context.Context, name string) error {
	_, err := call[struct{}](ctx, r, "Uncordon", name)
	return err
}

func (r *remoteCluster) Drain(ctx context.Context, name string, options kube.DrainOptions) error {
	_, err := call[struct{}](ctx, r, "Drain", name, options)
	return err
}

func (r *remoteCluster) LastReplicas(ctx context.Context, node string) ([]string, error) {
	return call[[]string](ctx, r, "LastReplicas", node)
}

func (r *remoteCluster) InstallRelease(ctx context.Context, request kube.ReleaseRequest) (kube.Release, error) {
	return call[kube.Release](ctx, r, "InstallRelease", request)
}

func (r *remoteCluster) GetRelease(ctx context.Context, namespace, name string) (kube.Release, error) {
	return call[kube.Release](ctx, r, "GetRelease", namespace, name)
}

func (r *remoteCluster) ListReleases(ctx context.Context) ([]kube.Release, error) {
	return call[[]kube.Release](ctx, r, "ListReleases")
}

func (r *remoteCluster) UninstallRelease(ctx context.Context, namespace, name string, approval kube.Approval) error {
	_, err := call[struct{}](ctx, r, "UninstallRelease", namespace, name, approval)
	return err
}

func (r *remoteCluster) ForgetRelease(ctx context.Context, namespace, name string) error {
	_, err := call[struct{}](ctx, r, "ForgetRelease", namespace, name)
	return err
}

func (r *remoteCluster) ApplyManifest(ctx context.Context, request kube.ManifestRequest) (kube.Manifest, error) {
	return call[kube.Manifest](ctx, r, "ApplyManifest", request)
}

func (r *remoteCluster) ListManifests(ctx context.Context) ([]kube.Manifest, error) {
	return call[[]kube.Manifest](ctx, r, "ListManifests")
}

func (r *remoteCluster) DeleteManifest(ctx context.Context, name string, approval kube.Approval) error {
	_, err := call[struct{}](ctx, r, "DeleteManifest", name, approval)
	return err
}

func (r *remoteCluster) ForgetManifest(ctx context.Context, name string) error {
	_, err := call[struct{}](ctx, r, "ForgetManifest", name)
	return err
}

func (r *remoteCluster) GetSecret(ctx context.Context, namespace, name string) (kube.Secret, error) {
	return call[kube.Secret](ctx, r, "GetSecret", namespace, name)
}

func (r *remoteCluster) PutSecret(ctx context.Context, secret kube.Secret) (kube.Secret, error) {
	return call[kube.Secret](ctx, r, "PutSecret", secret)
}

func (r *remoteCluster) SecretNames(ctx context.Context, namespace, label string) ([]string, error) {
	return call[[]string](ctx, r, "SecretNames", namespace, label)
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

func (r *remoteCluster) InstallLosses(ctx context.Context, request kube.ReleaseRequest) ([]kube.Loss, error) {
	return call[[]kube.Loss](ctx, r, "InstallLosses", request)
}

func (r *remoteCluster) UninstallLosses(ctx context.Context, namespace, name string) ([]kube.Loss, error) {
	return call[[]kube.Loss](ctx, r, "UninstallLosses", namespace, name)
}

func (r *remoteCluster) ManifestLosses(ctx context.Context, wanted []kube.ManifestRequest) ([]kube.Loss, error) {
	return call[[]kube.Loss](ctx, r, "ManifestLosses", wanted)
}

func (r *remoteCluster) Contents(ctx context.Context, object kube.Object) ([]string, error) {
	return call[[]string](ctx, r, "Contents", object)
}

func (r *remoteCluster) LocalVolumes(ctx context.Context) ([]kube.LocalVolume, error) {
	return call[[]kube.LocalVolume](ctx, r, "LocalVolumes")
}

func (r *remoteCluster) Separate(ctx context.Context, separation kube.Separation) error {
	_, err := call[struct{}](ctx, r, "Separate", separation)
	return err
}

func (r *remoteCluster) VolumesOpenedBy(ctx context.Context, secret string) ([]kube.DriverVolume, error) {
	return call[[]kube.DriverVolume](ctx, r, "VolumesOpenedBy", secret)
}

func (r *remoteCluster) AbandonedServices(ctx context.Context) ([]kube.Loss, error) {
	return call[[]kube.Loss](ctx, r, "AbandonedServices")
}

func (r *remoteCluster) DeleteAbandonedServices(ctx context.Context, approval kube.Approval) error {
	_, err := call[struct{}](ctx, r, "DeleteAbandonedServices", approval)
	return err
}
