package kubeclient_test

import (
	"context"
	"errors"
	"fmt"
	"slices"
	"strings"
	"sync/atomic"
	"testing"
	"time"

	"github.com/hkctl/hkctl/controller/kube"
	"github.com/hkctl/hkctl/lab/charts"
)

// The parts share one machine, and the first makes its node usable for the rest.
func TestOnRealKubernetes(t *testing.T) {
	w := newWorld(t)
	if !t.Run("add-ons", w.testAddons) {
		t.Log(w.run(t, "k3s kubectl get nodes,pods,services -A -o wide"))
	}
	t.Run("compare and swap", w.testCompareAndSwap)
	t.Run("releases", w.testReleases)
	t.Run("manifests", w.testManifests)
	t.Run("losses of releases", w.testReleaseLosses)
	t.Run("losses of manifests", w.testManifestLosses)
	t.Run("nodes", w.testNodes)
}

func expectError(t *testing.T, what string, got, want error) {
	t.Helper()
	if !errors.Is(got, want) {
		t.Errorf("%s: got %v, want %v", what, got, want)
	}
}

func second[T any](_ T, err error) error { return err }

func (w *world) testCompareAndSwap(t *testing.T) {
	ctx, c := t.Context(), w.cluster
	if uid := w.run(t, "k3s kubectl get namespace kube-system -o jsonpath={.metadata.uid}"); must(c.Identity(ctx)) != uid {
		t.Errorf("the identity is not %s", uid)
	}
	expectError(t, "read a missing Secret", second(c.GetSecret(ctx, "default", "s")), kube.ErrNotFound)
	fresh := kube.Secret{Namespace: "default", Name: "s", Data: map[string][]byte{"k": []byte("1")}}
	first := must(c.PutSecret(ctx, fresh))
	expectError(t, "create a Secret twice", second(c.PutSecret(ctx, fresh)), kube.ErrConflict)
	must(c.PutSecret(ctx, kube.Secret{Namespace: "default", Name: "labelled", Labels: map[string]string{"hkctl/content": "part"}}))
	if names := must(c.SecretNames(ctx, "default", "hkctl/content")); len(names) != 1 || names[0] != "labelled" {
		t.Errorf("the labelled Secrets are %v", names)
	}
	first.Data["k"] = []byte("2")
	latest := must(c.PutSecret(ctx, first))
	expectError(t, "replace an old Secret", second(c.PutSecret(ctx, first)), kube.ErrConflict)
	check(t, errors.Join(c.DeleteSecret(ctx, "default", "s"), c.DeleteSecret(ctx, "default", "s")))
	expectError(t, "replace a deleted Secret", second(c.PutSecret(ctx, latest)), kube.ErrConflict)

	lease := must(c.PutLease(ctx, kube.Lease{Namespace: "default", Name: "l", Holder: "a", Duration: 15 * time.Second, Renewed: time.Now()}))
	lease.Holder = "b"
	renewed := must(c.PutLease(ctx, lease))
	expectError(t, "replace an old Lease", second(c.PutLease(ctx, lease)), kube.ErrConflict)
	if got := must(c.GetLease(ctx, "default", "l")); got.Holder != "b" || got.Duration != 15*time.Second {
		t.Errorf("got %+v", got)
	}
	w.run(t, "k3s kubectl delete lease l")
	expectError(t, "replace a deleted Lease", second(c.PutLease(ctx, renewed)), kube.ErrConflict)
}

func (w *world) testReleases(t *testing.T) {
	ctx, c := t.Context(), w.cluster
	install := func(ctx context.Context, values string) (kube.Release, error) {
		return c.InstallRelease(ctx, kube.ReleaseRequest{
			Namespace: "apps", Name: "web", Values: []byte(values), Fingerprint: fmt.Sprint(len(values)),
			Chart: kube.Chart{Repository: w.mirror, Name: charts.Example, Version: charts.ExampleVersion},
		})
	}
	expectError(t, "a field of the wrong type", second(install(ctx, `{"replicaCount": "many"}`)), kube.ErrRejected)
	expectError(t, "an invalid field", second(install(ctx, `{"replicaCount": -1}`)), kube.ErrRejected)
	expectError(t, "a template that fails", second(install(ctx, `{"podLabels": 3}`)), kube.ErrRejected)
	if got := must(install(ctx, `{}`)); !got.Deployed || len(got.Objects) != 1 || got.Objects[0].String() != "Deployment apps/web" {
		t.Fatalf("after failed installs: %+v", got)
	}
	const uid = "k3s kubectl -n apps get deployment web -o jsonpath={.metadata.uid}"
	before := w.run(t, uid)
	expectError(t, "a bad upgrade", second(install(ctx, `{"replicaCount": -1}`)), kube.ErrRejected)

	// Stopping an upgrade once it has recorded its revision is what a crash does.
	for limit := 5 * time.Millisecond; w.run(t, "k3s kubectl -n apps get secrets -l status=pending-upgrade -o name") == ""; limit += limit / 8 {
		if limit > time.Minute {
			t.Fatal("no interrupted upgrade was left pending")
		}
		short, cancel := context.WithTimeout(ctx, limit)
		if _, err := install(short, fmt.Sprintf(`{"podAnnotations": {"try": %q}}`, limit)); err == nil {
			limit /= 2
		}
		cancel()
	}
	if got := must(install(ctx, `{"replicaCount": 2}`)); !got.Deployed || w.run(t, uid) != before {
		t.Errorf("after a failed and an interrupted upgrade: %+v, or the Deployment was replaced", got)
	}

	check(t, c.ForgetRelease(ctx, "apps", "web"))
	check(t, c.UninstallRelease(ctx, "apps", "web", nil))
	if slices.ContainsFunc(must(c.ListReleases(ctx)), func(r kube.Release) bool { return r.Name == "web" }) || w.run(t, uid) != before {
		t.Error("a forgotten release is still listed, or was touched")
	}
	must(install(ctx, `{}`))
	check(t, c.UninstallRelease(ctx, "apps", "web", nil))
	if left := w.run(t, "k3s kubectl -n apps get deployments,secrets -o name"); left != "" {
		t.Errorf("after uninstalling: %s", left)
	}
}

func (w *world) testManifests(t *testing.T) {
	const (
		namespace = "{apiVersion: v1, kind: Namespace, metadata: {name: shop}}\n---\n"
		settings  = "{apiVersion: v1, kind: ConfigMap, metadata: {name: settings, namespace: shop}}\n---\n"
		shared    = "{apiVersion: v1, kind: ConfigMap, metadata: {name: shared}}\n---\n"
		claim     = "{apiVersion: v1, kind: PersistentVolumeClaim, metadata: {name: data}, spec: {accessModes: [ReadWriteOnce], resources: {requests: {storage: 1Gi}}}}\n---\n"
	)
	ctx, c := t.Context(), w.cluster
	apply := func(name, objects string, approval ...string) (kube.Manifest, error) {
		return c.ApplyManifest(ctx, kube.ManifestRequest{Name: name, YAML: []byte(objects), Fingerprint: "f", Approval: approval})
	}
	exists := func(object string) bool {
		return w.run(t, "k3s kubectl get --ignore-not-found -o jsonpath={.metadata.name}{.metadata.deletionTimestamp} "+object) == object[strings.LastIndex(object, " ")+1:]
	}
	must(apply("apps/shop.yaml", settings+namespace+shared+claim))
	must(apply("other", shared))
	expectError(t, "an unknown kind", second(apply("apps/shop.yaml", "{apiVersion: example.com/v1, kind: Thing, metadata: {name: a}}")), kube.ErrUnknownKind)
	expectError(t, "an unknown field", second(apply("apps/shop.yaml", "{apiVersion: v1, kind: ConfigMap, metadata: {name: a}, dtaa: {}}")), kube.ErrRejected)
	if !exists("-n shop configmap settings") {
		t.Error("a failed apply pruned")
	}
	got, err := apply("apps/shop.yaml", namespace)
	expectRefused(t, err, "PersistentVolumeClaim default/data")
	if len(got.Kept) != 1 || !exists("pvc data") || exists("-n shop configmap settings") || !exists("configmap shared") {
		t.Errorf("pruning must delete only what is neither data nor another manifest's: %+v", got)
	}
	if got := must(apply("apps/shop.yaml", namespace, w.uidOf(t, "pvc data"))); len(got.Kept) != 0 || exists("pvc data") {
		t.Errorf("data was not pruned when that was allowed: %+v", got)
	}
	w.run(t, "k3s kubectl -n shop create secret generic keys; k3s kubectl -n shop create configmap notes")
	if got := fmt.Sprint(must(c.Contents(ctx, must(c.ManifestLosses(ctx, nil))[0].Object))); got != "[Secret shop/keys ConfigMap shop/notes]" {
		t.Errorf("the Namespace holds %s", got)
	}
	expectRefused(t, c.DeleteManifest(ctx, "apps/shop.yaml", nil), "Namespace shop")
	check(t, errors.Join(c.DeleteManifest(ctx, "apps/shop.yaml", kube.Approval{w.uidOf(t, "namespace shop")}), c.ForgetManifest(ctx, "other")))
	if left := must(c.ListManifests(ctx)); len(left) != 0 || exists("namespace shop") || !exists("configmap shared") {
		t.Errorf("after deleting one manifest and forgetting the other: %+v", left)
	}
}

const guarded = `
apiVersion: v1
kind: List
items:
- {apiVersion: policy/v1, kind: PodDisruptionBudget, metadata: {name: keep-one}, spec: {minAvailable: 1, selector: {matchLabels: {app: db}}}}
- apiVersion: v1
  kind: PersistentVolume
  metadata: {name: disk}
  spec: {storageClassName: "", accessModes: [ReadWriteOnce], capacity: {storage: 1Gi}, hostPath: {path: /var/tmp}}
- apiVersion: v1
  kind: PersistentVolumeClaim
  metadata: {name: files}
  spec: {storageClassName: "", volumeName: disk, accessModes: [ReadWriteOnce], resources: {requests: {storage: 1Gi}}}
- apiVersion: apps/v1
  kind: Deployment
  metadata: {name: db}
  spec:
    selector: {matchLabels: {app: db}}
    template:
      metadata: {labels: {app: db}}
      spec:
        terminationGracePeriodSeconds: 1
        containers: [{name: db, image: "localhost/pause:lab"}]
        volumes: [{name: files, persistentVolumeClaim: {claimName: files}}]
`

func (w *world) testNodes(t *testing.T) {
	ctx, c := t.Context(), w.cluster
	var node atomic.Pointer[kube.Node]
	go c.WatchNodes(ctx, func(nodes []kube.Node) { node.Store(&nodes[0]) }) //nolint:errcheck // It ends with the test.
	awaitNode := func(what string, holds func(kube.Node) bool) {
		eventually(t, what, func() error {
			if n := node.Load(); n == nil || !holds(*n) {
				return fmt.Errorf("got %+v", n)
			}
			return nil
		})
	}
	taint := kube.Taint{Key: "dedicated", Value: "web", Effect: "PreferNoSchedule"}
	check(t, c.UpdateNode(ctx, nodeName, kube.NodeChange{SetLabels: map[string]string{"tier": "web"}, SetTaints: []kube.Taint{taint}}))
	awaitNode("the node is labelled", func(n kube.Node) bool {
		return n.Ready && n.Initialised() && n.Labels["tier"] == "web" && slices.Contains(n.Taints, taint)
	})
	check(t, c.UpdateNode(ctx, nodeName, kube.NodeChange{RemoveLabels: []string{"tier"}, RemoveTaints: []kube.Taint{taint}}))
	awaitNode("the label is removed", func(n kube.Node) bool { return n.Labels["tier"] == "" && len(n.Taints) == 0 })
	expectError(t, "cordon a missing node", c.Cordon(ctx, "nobody"), kube.ErrNotFound)
	if volumes := must(c.LastReplicas(ctx, nodeName)); len(volumes) > 0 {
		t.Errorf("last replicas without Longhorn: %v", volumes)
	}

	must(c.ApplyManifest(ctx, kube.ManifestRequest{Name: "db", YAML: []byte(guarded)}))
	w.run(t, "k3s kubectl rollout status deployment db")
	for want, options := range map[string]kube.DrainOptions{
		"keeps the volume files":                 {Timeout: time.Minute},
		"held by the disruption budget keep-one": {Timeout: 3 * time.Second, NodeStays: true},
	} {
		err := c.Drain(ctx, nodeName, options)
		if _, ok := errors.AsType[*kube.DrainError](err); !ok || !strings.Contains(err.Error(), want) {
			t.Errorf("got %v, want a DrainError that says %q", err, want)
		}
	}
	w.run(t, "k3s kubectl delete pdb --all -A")
	disk := w.uidOf(t, "pv disk")
	if got := must(c.LocalVolumes(ctx)); len(got) != 1 || got[0].UID != disk || got[0].Claim != "default/files" || got[0].Nodes[0] != nodeName {
		t.Errorf("got the local volumes %+v", got)
	}
	check(t, c.Drain(ctx, nodeName, kube.DrainOptions{Timeout: 2 * time.Minute, Approval: kube.Approval{disk}}))
	awaitNode("the node is cordoned", func(n kube.Node) bool { return n.Unschedulable })
	check(t, c.Uncordon(ctx, nodeName))
	awaitNode("the node is uncordoned", func(n kube.Node) bool { return !n.Unschedulable })
}
