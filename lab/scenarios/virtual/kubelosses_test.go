package virtual

import (
	"fmt"
	"slices"
	"strings"
	"testing"
	"time"

	"github.com/hetznercloud/hcloud-go/v2/hcloud"

	"github.com/hkctl/hkctl/lab/scenarios"
)

const (
	withoutIngress = "addons: {traefik: {enabled: false}}"
	shopNamespace  = "{apiVersion: v1, kind: Namespace, metadata: {name: shop}}"
	someSettings   = "{apiVersion: v1, kind: ConfigMap, metadata: {name: settings}}"
	dataClaim      = "{apiVersion: v1, kind: PersistentVolumeClaim, metadata: {name: data}}"
	thingKind      = "{apiVersion: apiextensions.k8s.io/v1, kind: CustomResourceDefinition, metadata: {name: things.example.com}, spec: {group: example.com, names: {kind: Thing}}}"
)

func frontService(serviceType string) string {
	return "{apiVersion: v1, kind: Service, metadata: {name: front, namespace: shop, annotations: {load-balancer.hetzner.cloud/name: front}}, spec: {type: " + serviceType + ", ports: [{port: 80}]}}"
}

func localVolumeOn(node string) string {
	return "{apiVersion: v1, kind: PersistentVolume, metadata: {name: disk}, spec: {local: {path: /var/disk}, claimRef: {namespace: shop, name: orders}, " +
		"nodeAffinity: {required: {nodeSelectorTerms: [{matchExpressions: [{key: kubernetes.io/hostname, operator: In, values: [" + node + "]}]}]}}}}"
}

func manifestOf(name string, objects ...string) string {
	return fmt.Sprintf("\n  - {name: %s, content: %q}", name, strings.Join(objects, "\n---\n"))
}

func manifestsOf(manifests ...string) string { return "manifests:" + strings.Join(manifests, "") }

func foreignChart(values string) string {
	return `charts: [{name: db, repo: "https://charts.example.com", version: 1.0.0, namespace: db, values: ` + values + "}]"
}

type kubeLoss struct {
	Name, Detail string
	Destructive  bool
	ID           string
	Lines        []string
}

// kubeLosses plans a file, and wants exactly the named losses.
func (w world) kubeLosses(file string, want ...string) map[string]kubeLoss {
	w.t.Helper()
	w.WriteFile("cluster.yaml", file)
	losses := map[string]kubeLoss{}
	var names []string
	for _, change := range decode[struct{ Changes []kubeLoss }](w, w.Must("plan", "-o", "json")).Changes {
		if change.Destructive {
			losses[change.Name], names = change, append(names, change.Name)
		}
	}
	slices.Sort(names)
	w.expect("the plan's losses", names, slices.Sorted(slices.Values(want))...)
	return losses
}

func (w world) kubectlCreate(objects ...string) {
	w.t.Helper()
	if err := w.etcd().Kubernetes.Create(strings.Join(objects, "\n---\n")); err != nil {
		w.t.Fatal(err)
	}
}

func (w world) kubeUID(object string) string { return w.etcd().Kubernetes.UIDOf(object) }

// awaitBalancer returns the one load balancer, which the CCM makes.
func (w world) awaitBalancer() (balancer *hcloud.LoadBalancer) {
	w.t.Helper()
	w.Eventually("there is one load balancer", func() bool {
		all, err := w.API.Client().LoadBalancer.All(w.t.Context())
		if err != nil || len(all) != 1 {
			return false
		}
		balancer = all[0]
		return true
	})
	return balancer
}

func (w world) balancerExists(id int64) bool {
	balancer, _, err := w.API.Client().LoadBalancer.GetByID(w.t.Context(), id)
	return balancer != nil || err != nil
}

func TestDroppedNamespaceAndLocalVolumeAreListedWithWhatTheyHold(t *testing.T) {
	inWorld(t, func(w world) {
		w.Apply(cluster(1, 2, withoutIngress, manifestsOf(manifestOf("app", shopNamespace, someSettings))))
		// With data on both, the shrink cannot spare it.
		w.kubectlCreate(localVolumeOn("prod-general-2"), strings.Replace(localVolumeOn("prod-general-1"), "name: disk", "name: other", 1),
			"{apiVersion: v1, kind: PersistentVolumeClaim, metadata: {name: orders, namespace: shop}}",
			"{apiVersion: v1, kind: Secret, metadata: {name: keys, namespace: shop}}")
		after := cluster(1, 1, withoutIngress, manifestsOf(manifestOf("app", someSettings)))
		losses := w.kubeLosses(after, "Namespace shop", "PersistentVolume disk", "prod-general-2")
		w.expect("the Namespace holds", losses["Namespace shop"].Lines, "PersistentVolumeClaim shop/orders", "Secret shop/keys")
		w.expect("the volume holds", losses["PersistentVolume disk"].Lines, "PersistentVolumeClaim shop/orders")
		w.Must("apply", "--yes", "--allow-delete")
		w.expectServers("prod-cp-1", "prod-general-1")
		if w.kubeUID("Secret shop/keys") != "" {
			w.t.Error("the Namespace was not deleted")
		}
		w.kubeLosses(after)
	})
}

func TestObjectThatHoldsDataGoesOnlyAsALossOfItsOwn(t *testing.T) {
	for name, test := range map[string]struct {
		before, after, object, byHand string
		holds                         []string
	}{
		"removed manifest": {before: manifestsOf(manifestOf("app", dataClaim)), object: "PersistentVolumeClaim default/data"},
		"renamed manifest": {before: manifestsOf(manifestOf("old", shopNamespace, dataClaim)), after: manifestsOf(manifestOf("new", dataClaim)), object: "Namespace shop"},
		"definition": {
			before: manifestsOf(manifestOf("app", thingKind, someSettings)), after: manifestsOf(manifestOf("app", someSettings)),
			object: "CustomResourceDefinition things.example.com", byHand: "{apiVersion: example.com/v1, kind: Thing, metadata: {name: one}}", holds: []string{"Thing default/one"},
		},
		"removed chart":  {before: foreignChart("{persistence: {enabled: true}}"), object: "PersistentVolumeClaim db/db"},
		"changed values": {before: foreignChart("{persistence: {enabled: true}}"), after: foreignChart("{}"), object: "PersistentVolumeClaim db/db"},
	} {
		t.Run(name, func(t *testing.T) {
			inWorld(t, func(w world) {
				w.Apply(cluster(1, 1, withoutIngress, test.before))
				w.kubectlCreate(test.byHand)
				after := cluster(1, 1, withoutIngress, test.after)
				lost := w.kubeLosses(after, test.object)[test.object]
				w.expect("it holds", lost.Lines, test.holds...)
				w.fails(2, "delete-not-allowed", "apply", "--yes")
				if uid := w.kubeUID(test.object); uid == "" || uid != lost.ID {
					w.t.Fatalf("the plan names %q, and the object is %q", lost.ID, uid)
				}
				w.Must("apply", "--yes", "--allow-delete")
				if w.kubeUID(test.object) != "" {
					w.t.Error("it still exists")
				}
				w.kubeLosses(after)
			})
		})
	}
}

func TestObjectThatMovesBetweenManifestsIsNoLoss(t *testing.T) {
	inWorld(t, func(w world) {
		moving := []string{shopNamespace, frontService("LoadBalancer")}
		w.Apply(cluster(1, 1, withoutIngress, manifestsOf(manifestOf("a", moving...), manifestOf("b", dataClaim))))
		uids := func() []string {
			return []string{w.kubeUID("Namespace shop"), w.kubeUID("Service shop/front"), w.kubeUID("PersistentVolumeClaim default/data")}
		}
		before := uids()
		for _, manifests := range []string{
			manifestsOf(manifestOf("a", dataClaim), manifestOf("b", moving...)),
			manifestsOf(manifestOf("c", append(moving, dataClaim)...)),
		} {
			w.kubeLosses(cluster(1, 1, withoutIngress, manifests))
			w.Must("apply", "--yes")
			w.expect("the UIDs", uids(), before...)
		}
	})
}

func TestLoadBalancerThatTheCCMWouldDeleteIsALoss(t *testing.T) {
	own := withoutIngress + "\n" + manifestsOf(manifestOf("app", someSettings, frontService("LoadBalancer")))
	for name, test := range map[string]struct{ before, after, byHand, alsoLost string }{
		"another ingress":  {after: "addons: {traefik: {enabled: false}, haproxy: {enabled: true}}"},
		"no ingress":       {after: withoutIngress},
		"ingress's values": {after: "addons: {traefik: {values: {service: {type: ClusterIP}}}}"},
		"removed manifest": {before: own, after: withoutIngress},
		"dropped Service":  {before: own, after: withoutIngress + "\n" + manifestsOf(manifestOf("app", someSettings))},
		"another type":     {before: own, after: strings.Replace(own, "LoadBalancer", "NodePort", 1)},
		"removed chart":    {before: withoutIngress + "\n" + foreignChart("{service: {type: LoadBalancer}}"), after: withoutIngress},
		"its Namespace": {
			before: withoutIngress + "\n" + manifestsOf(manifestOf("app", shopNamespace)), after: withoutIngress,
			byHand: frontService("LoadBalancer"), alsoLost: "Namespace shop",
		},
	} {
		t.Run(name, func(t *testing.T) {
			inWorld(t, func(w world) {
				w.Apply(cluster(1, 1, test.before))
				w.kubectlCreate(test.byHand)
				balancer := w.awaitBalancer()
				want := slices.DeleteFunc([]string{balancer.Name, test.alsoLost}, func(name string) bool { return name == "" })
				if lost := w.kubeLosses(cluster(1, 1, test.after), want...)[balancer.Name]; lost.ID != fmt.Sprint(balancer.ID) {
					w.t.Errorf("got %+v, want the loss of load balancer %d", lost, balancer.ID)
				}
				w.fails(2, "delete-not-allowed", "apply", "--yes")
				w.Must("apply", "--yes", "--allow-delete")
				w.Eventually("the load balancer is deleted", func() bool { return !w.balancerExists(balancer.ID) })
			})
		})
	}
}

func TestProtectedIngressCannotBeSwapped(t *testing.T) {
	inWorld(t, func(w world) {
		const protected = "delete_protection: {load_balancers: true}"
		w.Apply(cluster(1, 1, protected))
		w.WriteFile("cluster.yaml", cluster(1, 1, protected, "addons: {traefik: {enabled: false}, haproxy: {enabled: true}}"))
		w.fails(2, "resource-protected", "apply", "--yes", "--allow-delete")
	})
}

func TestLossThatKubernetesCouldNotShowWaitsForTheNextPlan(t *testing.T) {
	inWorld(t, func(w world) {
		w.Apply(cluster(1, 1, manifestsOf(manifestOf("app", shopNamespace))))
		balancer := w.awaitBalancer()
		w.Fault("k3s-failure", "prod-cp-1", "hangs")
		w.Fault("kill-unit", "prod-cp-1")
		time.Sleep(10 * time.Second)
		after := cluster(1, 1, withoutIngress)
		w.kubeLosses(after)
		if _, warned := decode[scenarios.Report](w, w.Must("plan", "-o", "json")).Find("losses-unknown"); !warned {
			w.t.Error("the plan does not say that it could not look")
		}
		w.Hkctl(w.t.Context(), "apply", "--yes", "--allow-delete", "--timeout", "20s")
		w.Fault("heal", "prod-cp-1")
		w.Fault("kill-unit", "prod-cp-1")
		w.Eventually("the losses are refused", func() bool {
			_, refused := decode[scenarios.Report](w, w.Hkctl(w.t.Context(), "doctor", "-o", "json").Stdout).Find("loss-not-approved")
			return refused
		})
		time.Sleep(time.Minute)
		w.kubeLosses(after, "Namespace shop", balancer.Name)
		w.Must("apply", "--yes", "--allow-delete")
		w.kubeLosses(after)
	})
}

func TestVolumeThatNoPlanShowedStopsARemovalBeforeItDisrupts(t *testing.T) {
	t.Run("a node that is up", func(t *testing.T) { removeWithLateVolume(t, false) })
	t.Run("a node that is down", func(t *testing.T) { removeWithLateVolume(t, true) })
}

func removeWithLateVolume(t *testing.T, down bool) {
	inWorld(t, func(w world) {
		w.Apply(cluster(1, 2, withoutIngress))
		w.Must("rollout", "pause")
		w.WriteFile("cluster.yaml", cluster(1, 1, withoutIngress))
		w.Hkctl(w.t.Context(), "apply", "--yes", "--allow-delete", "--timeout", "10s")
		w.kubectlCreate(localVolumeOn("prod-general-2"))
		if down {
			w.Fault("stop-agent", "prod-general-2")
			w.Fault("stop-unit", "prod-general-2")
			time.Sleep(2 * time.Minute)
		}
		w.Must("rollout", "resume")
		w.Eventually("the removal stops", func() bool {
			f, refused := decode[scenarios.Report](w, w.Hkctl(w.t.Context(), "doctor", "-o", "json").Stdout).Find("loss-not-approved")
			return refused && strings.Contains(f.Message, "shop/orders")
		})
		w.expect("drained", w.nodesWith("node-draining"))
		w.kubeLosses(cluster(1, 1, withoutIngress), "PersistentVolume disk", "prod-general-2")
		w.Must("apply", "--yes", "--allow-delete")
		w.expectServers("prod-cp-1", "prod-general-1")
	})
}

func TestReplacingANodeThatIsDownListsItsVolume(t *testing.T) {
	inWorld(t, func(w world) {
		w.Apply(cluster(1, 2, withoutIngress))
		w.kubectlCreate(localVolumeOn("prod-general-2"))
		w.Fault("power-off", "prod-general-2")
		time.Sleep(2 * time.Minute)
		result := w.Hkctl(w.t.Context(), "node", "replace", "prod-general-2", "--yes")
		if printed := result.Stdout + result.Stderr; result.Status != 0 || !strings.Contains(printed, "PersistentVolumeClaim shop/orders") {
			w.t.Fatalf("exit status %d:\n%s", result.Status, printed)
		}
		w.expectServers("prod-cp-1", "prod-general-1", "prod-general-3")
	})
}

func TestVolumeOfAServerThatIsGoneIsNoLoss(t *testing.T) {
	inWorld(t, func(w world) {
		w.Apply(cluster(1, 2, withoutIngress))
		w.kubectlCreate(localVolumeOn("prod-general-2"))
		server, _ := w.API.Server("prod-general-2")
		if _, _, err := w.API.Client().Server.DeleteWithResult(w.t.Context(), &hcloud.Server{ID: server.ID}); err != nil {
			w.t.Fatal(err)
		}
		time.Sleep(5 * time.Minute)
		w.kubeLosses(cluster(1, 2, withoutIngress))
		w.Must("apply", "--yes")
		w.expectServers("prod-cp-1", "prod-general-1", "prod-general-3")
	})
}
