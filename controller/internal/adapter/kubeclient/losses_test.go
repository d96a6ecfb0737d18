package kubeclient_test

import (
	"errors"
	"fmt"
	"strings"
	"testing"

	"github.com/hkctl/hkctl/controller/kube"
	"github.com/hkctl/hkctl/lab/charts"
)

func (w *world) uidOf(t *testing.T, object string) string {
	t.Helper()
	return w.run(t, "k3s kubectl get --ignore-not-found -o jsonpath={.metadata.uid} "+object)
}

func expectLosses(t *testing.T, losses []kube.Loss, want ...string) (approval kube.Approval) {
	t.Helper()
	var got []string
	for _, l := range losses {
		got, approval = append(got, l.String()), append(approval, l.UID)
	}
	if fmt.Sprint(got) != fmt.Sprint(want) {
		t.Fatalf("got the losses %q, want %q", got, want)
	}
	return approval
}

func expectRefused(t *testing.T, err error, want ...string) {
	t.Helper()
	refused, ok := errors.AsType[*kube.UnapprovedError](err)
	if !ok {
		t.Fatalf("got %v, want %q refused", err, want)
	}
	expectLosses(t, refused.Losses, want...)
}

func (w *world) testReleaseLosses(t *testing.T) {
	ctx, c := t.Context(), w.cluster
	request := func(values string) kube.ReleaseRequest {
		return kube.ReleaseRequest{
			Namespace: "apps", Name: "db", Values: []byte(values), Fingerprint: fmt.Sprint(len(values)),
			Chart: kube.Chart{Repository: w.mirror, Name: charts.Example, Version: charts.ExampleVersion},
		}
	}
	const claim, service = "PersistentVolumeClaim apps/db", "Service apps/db"
	must(c.InstallRelease(ctx, request(`{"persistence": {"enabled": true}, "service": {"type": "LoadBalancer"}}`)))
	must(c.InstallRelease(ctx, request(`{"persistence": {"enabled": true}, "service": {"type": "LoadBalancer"}, "replicaCount": 0}`)))
	expectLosses(t, must(c.UninstallLosses(ctx, "apps", "db")), claim, service)
	expectRefused(t, c.UninstallRelease(ctx, "apps", "db", nil), claim, service)

	// After a failed upgrade, Helm still compares with the revision before it.
	expectError(t, "a bad upgrade", second(c.InstallRelease(ctx, request(`{"persistence": {"enabled": true}, "service": {"type": "LoadBalancer"}, "replicaCount": -1}`))), kube.ErrRejected)
	const revisions = "k3s kubectl -n apps get secrets -l name=db -o name"
	before, upgrade := w.run(t, revisions), request(`{"service": {"type": "ClusterIP"}}`)
	approval := expectLosses(t, must(c.InstallLosses(ctx, upgrade)), claim, service)
	upgrade.Approval = approval[:1]
	expectRefused(t, second(c.InstallRelease(ctx, upgrade)), service)
	if w.run(t, revisions) != before {
		t.Error("a preview or a refusal began an upgrade")
	}
	upgrade.Approval = approval
	must(c.InstallRelease(ctx, upgrade))
	check(t, c.UninstallRelease(ctx, "apps", "db", nil))
}

func (w *world) testManifestLosses(t *testing.T) {
	const (
		namespace = "{apiVersion: v1, kind: Namespace, metadata: {name: depot}}"
		service   = "{apiVersion: v1, kind: Service, metadata: {name: front}, spec: {type: LoadBalancer, ports: [{port: 80}]}}"
		owner     = "{apiVersion: v1, kind: ConfigMap, metadata: {name: owner}}"
		kind      = `{apiVersion: apiextensions.k8s.io/v1, kind: CustomResourceDefinition, metadata: {name: crates.example.org}, spec: {group: example.org, scope: Namespaced,
  names: {kind: Crate, plural: crates}, versions: [{name: v1, served: true, storage: true, schema: {openAPIV3Schema: {type: object}}}]}}`
	)
	ctx, c := t.Context(), w.cluster
	manifest := func(name string, objects ...string) kube.ManifestRequest {
		text := strings.Join(objects, "\n---\n")
		return kube.ManifestRequest{Name: name, YAML: []byte(text), Fingerprint: fmt.Sprint(len(text))}
	}
	losses := func(wanted ...kube.ManifestRequest) []kube.Loss { return must(c.ManifestLosses(ctx, wanted)) }
	must(c.ApplyManifest(ctx, manifest("depot", namespace, service, owner, kind)))
	w.run(t, `k3s kubectl wait --for condition=Established crd/crates.example.org
k3s kubectl -n depot create service loadbalancer side --tcp 80
for n in $(seq 42); do echo "---"; echo "{apiVersion: example.org/v1, kind: Crate, metadata: {name: c$n}}"; done | k3s kubectl create -f -
k3s kubectl create -f - <<END
apiVersion: v1
kind: PersistentVolumeClaim
metadata: {name: owned, ownerReferences: [{apiVersion: v1, kind: ConfigMap, name: owner, uid: `+w.uidOf(t, "configmap owner")+`}]}
spec: {accessModes: [ReadWriteOnce], resources: {requests: {storage: 1Gi}}}
END`)

	expectLosses(t, losses(manifest("a", namespace, service), manifest("b", owner, kind)))
	expectLosses(t, losses(manifest("depot", service, owner, kind)), "Namespace depot", "Service depot/side")
	expectLosses(t, losses(manifest("depot", namespace, service, kind)), "PersistentVolumeClaim default/owned")
	definition := losses(manifest("depot", namespace, service, owner))
	expectLosses(t, definition, "CustomResourceDefinition crates.example.org")
	if lines := must(c.Contents(ctx, definition[0].Object)); lines[0] != "Crate default/c1" || lines[len(lines)-1] != "and 2 more" {
		t.Errorf("the definition holds %q", lines)
	}

	untyped := manifest("depot", namespace, strings.Replace(service, "type: LoadBalancer, ", "", 1), owner, kind)
	expectRefused(t, second(c.ApplyManifest(ctx, untyped)), "Service default/front")
	untyped.Approval = expectLosses(t, losses(untyped), "Service default/front")
	must(c.ApplyManifest(ctx, untyped))
	expectLosses(t, losses(untyped))
	check(t, c.ForgetManifest(ctx, "depot"))
}
