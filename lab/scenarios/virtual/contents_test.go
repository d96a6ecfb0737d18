package virtual

import (
	"context"
	"encoding/base64"
	"fmt"
	"math/rand/v2"
	"slices"
	"strings"
	"testing"
	"time"

	"github.com/hkctl/hkctl/controller/kube"
	"github.com/hkctl/hkctl/lab/scenarios"
	"github.com/hkctl/hkctl/lab/sim/kubemodel"
)

// noise is ConfigMaps that do not compress, of exactly a size.
func noise(seed byte, size int) string {
	source := rand.NewChaCha8([32]byte{seed})
	var out strings.Builder
	for i := 0; out.Len() < size; i++ {
		head := fmt.Sprintf("---\napiVersion: v1\nkind: ConfigMap\nmetadata: {name: noise-%d-%d}\ndata:\n  text: x", seed, i)
		length := min(size-out.Len(), 512<<10) - len(head) - 1
		raw := make([]byte, length)
		_, _ = source.Read(raw) // It cannot fail.
		out.WriteString(head + base64.StdEncoding.EncodeToString(raw)[:length] + "\n")
	}
	return out.String()
}

const withNoise = "manifests: [noise.yaml]"

type listedRevision struct {
	Revision        int
	Author, Summary string
	Time            time.Time
}

func (w world) history() []listedRevision {
	w.t.Helper()
	return decode[struct{ Revisions []listedRevision }](w, w.Must("history", "-o", "json")).Revisions
}

// expectExported checks that a revision's file has the end of a manifest.
func (w world) expectExported(revision int, manifest string) {
	w.t.Helper()
	if file := w.Must("config", "export", "--revision", fmt.Sprint(revision)); len(file) < len(manifest) || !strings.Contains(file, manifest[len(manifest)-100:]) {
		w.t.Fatalf("revision %d lacks its manifest: it has %d bytes", revision, len(file))
	}
}

func (w world) expectNothingPlanned() {
	w.t.Helper()
	if changes := w.planned(); len(changes) > 0 {
		w.t.Fatalf("planned: %+v", changes)
	}
}

func TestTheLargestManifestsSurviveEverything(t *testing.T) {
	scenarios.Long(t)
	inWorld(t, func(w world) {
		first, second := noise(1, 2<<20), noise(2, 16<<20)
		w.WriteFile("noise.yaml", first)
		w.Apply(cluster(3, 1, withNoise))
		w.WriteFile("noise.yaml", second)
		w.Apply(cluster(3, 1, withNoise, "k3s: {kubelet_args: [max-pods=90]}"), "--allow-delete")
		w.Must("rotate", "k3s-tokens", "--yes")

		w.Fault("power-off", "prod-cp-1")
		time.Sleep(time.Minute)
		w.expectExported(1, first)
		w.Fault("power-on", "prod-cp-1")
		w.awaitReady()

		name := w.backUpAndMoveOn()
		w.Must("restore", name, "--yes")
		time.Sleep(5 * time.Second)
		w.faultOn("delete-server", "prod-cp-1", "prod-cp-2")
		w.Must("recover", "--yes")
		w.expectRecovered("then", "prod-cp-3", "prod-cp-4", "prod-cp-5")

		// Only control planes that joined after revision 1 are left.
		time.Sleep(5 * time.Second)
		w.Fault("power-off", "prod-cp-3")
		time.Sleep(time.Minute)
		w.expectExported(1, first)

		w.faultOn("delete-server", "prod-cp-3", "prod-cp-4", "prod-cp-5")
		w.Must("restore", name, "--yes")
		w.expectExported(1, first)
		w.expectExported(3, second)
		if all := w.history(); len(all) != 3 || all[2].Summary != "rotated the k3s tokens" {
			w.t.Errorf("history: %+v", all)
		}
	})
}

func TestSoleControlPlaneTakesTheLargestManifestsAndNoMore(t *testing.T) {
	inWorld(t, func(w world) {
		w.WriteFile("noise.yaml", noise(1, 16<<20))
		w.Apply(cluster(1, 0, withNoise))
		w.powerCycle("prod-cp-1")
		w.WriteFile("cluster.yaml", w.Must("config", "export"))
		w.expectNothingPlanned()

		w.WriteFile("more.yaml", noise(2, 1<<10))
		w.WriteFile("cluster.yaml", cluster(1, 0, "manifests: [noise.yaml, more.yaml]"))
		w.fails(2, "file-too-large", "validate")
		w.WriteFile("noise.yaml", noise(1, 16<<20)+"\n")
		w.WriteFile("cluster.yaml", cluster(1, 0, withNoise))
		w.fails(2, "file-too-large", "validate")
	})
}

func TestHistoryKeepsItsRevisionsAndDeletesTheRest(t *testing.T) {
	inWorld(t, func(w world) {
		file := func(n int) string {
			return cluster(3, 0, fmt.Sprintf("backup: {retention: %d}", 100+n))
		}
		for n := 1; n <= 67; n++ {
			w.Apply(file(n))
		}
		w.Fault("power-off", "prod-cp-1")
		time.Sleep(2 * time.Minute)
		all := w.history()
		if last := all[len(all)-1]; len(all) != 64 || last.Revision != 67 || last.Author == "" || last.Time.IsZero() || !strings.Contains(last.Summary, "backup.retention") {
			w.t.Fatalf("%d revisions, the last of them %+v", len(all), last)
		}
		for _, unknown := range []string{"0", "3", "68"} {
			if f := w.fails(2, "revision-unknown", "config", "export", "--revision", unknown); !strings.Contains(f.Message, "4 to 67") {
				w.t.Errorf("revision %s: %s", unknown, f.Message)
			}
		}
		client := &kubemodel.Client{Reach: func(context.Context) (*kubemodel.Cluster, error) { return w.etcd().Kubernetes, nil }}
		if parts, err := client.SecretNames(w.t.Context(), kube.SystemNamespace, "hkctl/content"); err != nil || len(parts) != 64 {
			w.t.Errorf("Kubernetes has %d parts, want 64: %v", len(parts), err)
		}

		w.Fault("power-on", "prod-cp-1")
		w.awaitReady()
		w.Apply(w.Must("config", "export", "--revision", "4"))
		w.WriteFile("cluster.yaml", file(4))
		w.expectNothingPlanned()
	})
}

func TestExportHasReferencesForSecretsAndPlansNoChange(t *testing.T) {
	inWorld(t, func(w world) {
		w.Overrides["MOTD"] = "secret-from-a-variable"
		w.WriteFile("app.yaml", "apiVersion: v1\nkind: Secret\nmetadata: {name: app}\nstringData: {key: secret-in-a-manifest}\n")
		w.WriteFile("notes.txt", "secret-in-a-file \n\twith a tab\n")
		w.Apply(cluster(1, 1, `manifests: [app.yaml]
charts: []
k3s: {kubelet_args: []}
firewall: {rules: []}
node:
  sysctls: {}
  registries: {registry.example.test: {username: me, password: secret-as-a-literal}}
  files:
    - {path: /etc/motd.d/one, secret: {env: MOTD}}
    - {path: /etc/notes.txt, source: notes.txt}
  hooks: {before_k3s: ["true secret-in-a-hook"]}
addons:
  hcloud-csi: {values: {}}
  traefik:
    values:
      hub: {token: secret-in-values}
      env: [{name: API_TOKEN, value: secret-in-a-list}]`))

		viewer := w.elsewhere(w.grant("reader", "--role", "viewer"))
		if seen := viewer.Must("config", "export") + viewer.Must("history"); strings.Contains(seen, "secret-") || strings.Contains(seen, "[redacted]") {
			w.t.Errorf("a viewer sees:\n%s", seen)
		}

		mate := w.elsewhere(w.grant("mate", "--role", "admin"))
		mate.WriteFile("cluster.yaml", "") // As the shell leaves it.
		file := mate.Must("config", "export")
		holds := func(text string) bool { return strings.Contains(file, text) }
		if slices.ContainsFunc([]string{"[redacted]", "secret-from-a-variable", "secret-as-a-literal", "secret-in-values"}, holds) || !holds("{env: MOTD}") {
			w.t.Fatalf("the export is:\n%s", file)
		}
		mate.WriteFile("cluster.yaml", file)
		mate.Overrides["NODE_REGISTRIES_REGISTRY_EXAMPLE_TEST_PASSWORD"], mate.Overrides["TRAEFIK_HUB_TOKEN"] = "secret-as-a-literal", "secret-in-values"
		mate.expectNothingPlanned()
		viewer.WriteFile("cluster.yaml", file)
		viewer.expectNothingPlanned()
		mate.Overrides["TRAEFIK_HUB_TOKEN"] = "another-token"
		if len(mate.planned()) == 0 {
			w.t.Error("a new token plans no change")
		}
	})
}

func TestStandInForAHiddenValueIsRefused(t *testing.T) {
	inWorld(t, func(w world) {
		for _, setting := range []string{
			`node: {registries: {registry.example.test: {username: me, password: "[redacted]"}}}`,
			`node: {files: [{path: /etc/notes.txt, content: "[redacted]"}]}`,
			`node: {hooks: {after_k3s: ["[redacted]"]}}`,
			`manifests: [{name: app, content: "[redacted]"}]`,
			`addons: {traefik: {values: {hub: {token: "[redacted]"}}}}`,
		} {
			w.WriteFile("cluster.yaml", cluster(1, 0, setting))
			if result := w.Hkctl(w.t.Context(), "validate"); result.Status != 2 || !strings.Contains(result.Stderr, "only stands in") {
				w.t.Errorf("%s: %+v", setting, result)
			}
		}
	})
}

func TestPoolThatCouldOutgrowTheRecordIsRefused(t *testing.T) {
	inWorld(t, func(w world) {
		pools := cluster(3, 0)
		for i := range 6 {
			pools += fmt.Sprintf("  - {name: burst%d, type: cx33, location: fsn1, autoscale: {min: 0, max: 900}}\n", i)
		}
		w.WriteFile("cluster.yaml", pools+"network: {private: false, pod_cidr: 10.128.0.0/11}\n")
		w.fails(2, "record-too-large", "plan")
	})
}

func TestSoleControlPlaneHandsItsHistoryToItsSuccessors(t *testing.T) {
	inWorld(t, func(w world) {
		first := noise(1, 1<<20)
		w.WriteFile("noise.yaml", first)
		w.Apply(cluster(1, 1, withNoise))
		w.WriteFile("noise.yaml", noise(2, 1<<20))
		w.Apply(cluster(1, 1, withNoise))
		w.Apply(cluster(3, 1, withNoise))
		w.Must("node", "replace", "prod-cp-1", "--yes")
		w.Apply(cluster(1, 1, withNoise), "--allow-delete")
		w.expectExported(1, first)

		name := w.backUp()
		w.Must("restore", name, "--yes")
		w.faultOn("delete-server", w.newestEtcd().Members...)
		w.Must("restore", name, "--yes")
		w.expectExported(1, first)
		w.expectNothingPlanned()
	})
}
