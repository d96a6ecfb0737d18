package virtual

import (
	"os"
	"path/filepath"
	"strings"
	"testing"

	"github.com/hkctl/hkctl/lab/labtest"
)

const shopManifest = `apiVersion: v1
kind: ConfigMap
metadata: {name: shop, namespace: default}
data: {colour: blue, motto: only-admins-read-this}
---
apiVersion: v1
kind: Secret
metadata: {name: shop, namespace: default}
stringData: {login: object-secret-1}
`

const shopSettings = `node:
  sysctls: {vm.swappiness: "10"}
  registries: {registry.example.com: {username: shop, password: {env: REGISTRY_PASSWORD}}}
  files: [{path: /etc/shop.conf, content: file-secret-1}]
addons:
  metrics-server:
    values: {replicas: 1, auth: {password: pw-1}}
    secret_values: {licence: {env: LICENCE}}
manifests: [{path: shop.yaml}]`

func (w world) setSecrets(suffix string) {
	w.Overrides["REGISTRY_PASSWORD"], w.Overrides["LICENCE"] = "registry-secret-"+suffix, "licence-secret-"+suffix
}

func (w world) applyShop() {
	w.Overrides = map[string]string{}
	w.setSecrets("1")
	w.WriteFile("shop.yaml", shopManifest)
	w.Apply(cluster(1, 1, shopSettings))
}

// editShop changes the cluster file and its manifest.
func (w world) editShop(oldAndNew ...string) {
	edit := strings.NewReplacer(oldAndNew...)
	w.WriteFile("shop.yaml", edit.Replace(shopManifest))
	w.WriteFile("cluster.yaml", edit.Replace(cluster(1, 1, shopSettings)))
}

func (w world) expectText(text string, has, lacks []string) {
	w.t.Helper()
	for _, want := range has {
		if !strings.Contains(text, want) {
			w.t.Errorf("%q is missing from:\n%s", want, text)
		}
	}
	for _, unwanted := range lacks {
		if strings.Contains(text, unwanted) {
			w.t.Errorf("%q is in:\n%s", unwanted, text)
		}
	}
}

func (w world) readPlan(name string) string {
	w.t.Helper()
	data, err := os.ReadFile(filepath.Join(w.Dir, name))
	if err != nil {
		w.t.Fatal(err)
	}
	return string(data)
}

var shopSecrets = []string{"secret-1", "secret-2", "pw-1", "pw-2"}

func TestPlanShowsOldAndNewValuesAndNoSecret(t *testing.T) {
	inWorld(t, func(w world) {
		w.applyShop()
		w.Must("plan", "--exit-code")
		w.editShop("blue", "green", `"10"`, `"20"`, "replicas: 1", "replicas: 2", "secret-1", "secret-2", "pw-1", "pw-2")
		w.setSecrets("2")
		shown := []string{"10 to 20", "colour: blue", "colour: green", "- replicas: 1", "+ replicas: 2", "node.registries.registry.example.com.password", "node.files"}
		for _, key := range []string{"login", "licence", "password", "content"} {
			shown = append(shown, key+": '[redacted] (changed)'")
		}
		for _, format := range []string{"text", "json", "markdown"} {
			w.expectText(w.Must("plan", "-o", format, "--out", "saved"), shown, shopSecrets)
		}
		w.expectText(w.readPlan("saved"), shown, shopSecrets)
	})
}

func TestViewerPlansWithNoSecretAndLearnsNone(t *testing.T) {
	inWorld(t, func(w world) {
		w.applyShop()
		viewer := w.Must("access", "grant", "ci", "--yes")
		asViewer := func(password string, args ...string) labtest.Result {
			admin := w.Overrides
			defer func() { w.Overrides = admin }()
			w.Overrides = map[string]string{"HKCTL_CREDENTIAL": viewer, "HKCTL_HOME": w.t.TempDir(), "HCLOUD_TOKEN": "", "REGISTRY_PASSWORD": password}
			return w.Hkctl(w.t.Context(), append([]string{"plan", "--exit-code"}, args...)...)
		}
		unchanged := asViewer("", "-o", "json")
		if unchanged.Status != 0 {
			w.t.Fatalf("%+v", unchanged)
		}
		w.expectText(unchanged.Stdout, []string{"secrets-not-compared", "hetzner-not-checked"}, nil)
		right := asViewer("registry-secret-1", "-o", "json")
		w.editShop("secret-1", "secret-2", "pw-1", "pw-2")
		if wrong := asViewer("registry-secret-2", "-o", "json"); right.Stdout != unchanged.Stdout || wrong.Stdout != unchanged.Stdout {
			w.t.Errorf("guesses get different answers:\n%s\n%s", right.Stdout, wrong.Stdout)
		}

		// An admin's apply does not slip in what the viewer's plan could not show.
		asViewer("", "--out", "saved")
		w.fails(2, "plan-stale", "apply", "--plan", "saved")

		w.editShop("only-admins-read-this", "other", `"10"`, `"20"`, "replicas: 1", "replicas: 2")
		changed := asViewer("", "-o", "markdown", "--out", "saved")
		w.expectText(changed.Stdout, []string{"10 to 20", "manifest shop.yaml", "+ replicas: 2", "3 live"}, append(shopSecrets, "only-admins"))
		w.Must("apply", "--plan", "saved")
		w.Must("plan", "--exit-code")

		delete(w.Overrides, "LICENCE")
		w.fails(2, "secret-unresolved", "plan")
	})
}

func TestSavedPlanAppliesExactlyThatOrNothing(t *testing.T) {
	inWorld(t, func(w world) {
		w.Overrides = map[string]string{}
		w.setSecrets("1")
		w.editShop()
		w.Must("plan", "--out", "first")
		w.Must("apply", "--plan", "first")
		w.fails(2, "plan-stale", "apply", "--plan", "first")

		w.editShop("blue", "green")
		w.Must("plan", "--out", "green")
		w.fails(2, "file-exists", "plan", "--out", "cluster.yaml")
		writes := w.API.Stats().Writes
		for _, edit := range [][]string{{"blue", "red"}, {"blue", "green", "secret-1", "secret-2"}, {"blue", "green", `"10"`, `"20"`}} {
			w.editShop(edit...)
			w.fails(2, "plan-stale", "apply", "--plan", "green")
		}
		w.editShop("blue", "green")
		w.setSecrets("2")
		w.expectText(w.fails(2, "plan-stale", "apply", "--plan", "green").Message, []string{"a secret"}, nil)
		w.setSecrets("1")
		saved := w.readPlan("green")
		for content, cause := range map[string]string{
			saved[:len(saved)/2]: "damaged", strings.Replace(saved, "green", "black", 1): "damaged",
			strings.Replace(saved, `"format": 1`, `"format": 2`, 1): "format 2", w.Must("plan", "-o", "json"): "not a plan", "": "not a plan",
		} {
			w.WriteFile("bad", content)
			w.expectText(w.fails(2, "plan-unreadable", "apply", "--plan", "bad").Message, []string{cause}, nil)
		}
		if w.API.Stats().Writes != writes {
			w.t.Error("a refused plan wrote to Hetzner")
		}
		w.WriteFile("windows", "\ufeff"+strings.ReplaceAll(saved, "\n", "\r\n"))
		w.Must("apply", "--plan", "windows")
		w.fails(2, "plan-stale", "apply", "--plan", "green")

		w.WriteFile("cluster.yaml", cluster(1, 2, shopSettings))
		w.Must("plan", "--out", "grow")
		w.Fault("power-off", "prod-general-1")
		w.fails(2, "plan-stale", "apply", "--plan", "grow")
		w.Must("apply", "--yes")

		w.WriteFile("cluster.yaml", cluster(1, 1, shopSettings))
		w.Must("plan", "--out", "shrink")
		w.fails(2, "delete-not-allowed", "apply", "--plan", "shrink")
		w.Must("apply", "--plan", "shrink", "--allow-delete")
		w.expectServers("prod-cp-1", "prod-general-1")
	})
}

func TestViewerSeesTheLossOfANamespaceButNotItsSecrets(t *testing.T) {
	inWorld(t, func(w world) {
		w.WriteFile("shop.yaml", `{apiVersion: v1, kind: Namespace, metadata: {name: shop}}
---
{apiVersion: v1, kind: Secret, metadata: {name: unlisted, namespace: shop}, stringData: {a: b}}
`)
		w.Apply(cluster(1, 1, "manifests: [{path: shop.yaml}]"))
		w.WriteFile("cluster.yaml", cluster(1, 1))
		w.expectText(w.Must("plan"), []string{"[loss: object", "unlisted"}, nil)
		w.Overrides = map[string]string{"HKCTL_CREDENTIAL": w.Must("access", "grant", "ci", "--yes"), "HCLOUD_TOKEN": ""}
		w.expectText(w.Must("plan", "--out", "saved"), []string{"[loss: object"}, []string{"unlisted"})
		w.Overrides = nil
		w.Must("apply", "--plan", "saved", "--allow-delete")
	})
}
