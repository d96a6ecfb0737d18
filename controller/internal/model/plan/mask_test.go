package plan_test

import (
	"fmt"
	"strings"
	"testing"

	"github.com/hkctl/hkctl/controller/internal/model/plan"
	"github.com/hkctl/hkctl/controller/internal/model/spec"
)

func withManifest(t *testing.T, before, after string, viewer bool) (changes int, text string) {
	with := func(fields string) *spec.Cluster {
		c := base()
		c.Manifests = []spec.Manifest{{Name: "m", Content: "apiVersion: v1\nmetadata: {name: x}\n" + fields}}
		return c
	}
	made := planned(t, func(c *spec.Cluster, in *plan.Input) {
		*c, in.Record, in.Viewer = *with(after), running(t, with(before)), viewer
	})
	return len(made.GetChanges()), made.String()
}

func TestASecretShowsOnlyAsChangedAndNotToAViewer(t *testing.T) {
	for _, fields := range []string{
		"kind: Secret\ndata: {a: GUESS}",
		"kind: List\nitems: [{kind: Secret, stringData: {a: GUESS}}]",
		"kind: Pod\nenv: [{name: DB_PASSWORD, value: GUESS}]",
		"kind: Pod\nenv: [{name: TOKEN, value: GUESS}, {name: TOKEN, value: last}]",
		"kind: Pod\nargs: [--api-token=GUESS]",
		"kind: Pod\nargs: [--password, GUESS]",
		"kind: ConfigMap\ndata: {url: 'postgres://me:GUESS@db/shop'}",
		"kind: ConfigMap\ndata: {ini: \"user = me\\npassword = GUESS\\n\"}",
		"kind: HelmChart\nvaluesContent: \"password: |\\n  GUESS\\n\"",
		"kind: ConfigMap\ndata: {pem: \"-----BEGIN PRIVATE KEY-----\\nGUESS\"}",
	} {
		before, after := strings.ReplaceAll(fields, "GUESS", "hush1"), strings.ReplaceAll(fields, "GUESS", "hush2")
		if changes, text := withManifest(t, before, after, false); changes != 1 || strings.Contains(text, "hush") || !strings.Contains(text, plan.SecretNote) {
			t.Errorf("%s: an admin gets %s", fields, text)
		}
		if changes, text := withManifest(t, before, after, true); changes != 0 {
			t.Errorf("%s: a viewer gets %s", fields, text)
		}
	}
}

func TestTheNameOfASecretIsNoSecret(t *testing.T) {
	if changes, text := withManifest(t, "kind: App\nexistingSecret: a", "kind: App\nexistingSecret: b", true); changes != 1 {
		t.Errorf("a viewer gets %s", text)
	}
}

func TestADiffIsBounded(t *testing.T) {
	var data strings.Builder
	for i := range 500 {
		fmt.Fprintf(&data, "  key%d: OLD%s\n", i, strings.Repeat("é", 400))
	}
	before := "kind: ConfigMap\ndata:\n" + data.String()
	if _, text := withManifest(t, before, strings.ReplaceAll(before, "OLD", "NEW"), false); len(text) > 100_000 || !strings.Contains(text, "more lines") {
		t.Errorf("got %d bytes", len(text))
	}
}
