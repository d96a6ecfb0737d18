package sim_test

import (
	"strings"
	"testing"

	"github.com/hkctl/hkctl/lab"
	"github.com/hkctl/hkctl/lab/labtest"
)

func expectApply(t *testing.T, l *labtest.Lab, file string, status int, texts ...string) {
	t.Helper()
	l.WriteFile("cluster.yaml", file)
	result := l.Hkctl(t.Context(), "apply", "--yes")
	for _, text := range texts {
		if result.Status != status || !strings.Contains(result.Stdout+result.Stderr, text) {
			t.Fatalf("got exit status %d, want %d and %q:\n%s%s", result.Status, status, text, result.Stdout, result.Stderr)
		}
	}
}

func TestApplyNamesABrokenAddonAndThenMendsIt(t *testing.T) {
	for name, test := range map[string]struct{ settings, code string }{
		"unschedulable": {"values: {nodeSelector: {example.com/disk: none}}", "addon-unschedulable"},
		"bad image":     {"values: {image: {repository: registry.invalid/typo}}", "registry.invalid/typo"},
		"bad value":     {"values: {tolerations: many}", "addon-rejected"},
	} {
		t.Run(name, func(t *testing.T) {
			inBubble(t, lab.Options{}, func(t *testing.T, l *labtest.Lab) {
				expectApply(t, l, clusterFile(1, 1, "addons: {metrics-server: {"+test.settings+"}}"), 1, test.code, "metrics-server")
				l.Apply(clusterFile(1, 1, ""))
			})
		})
	}
}

func TestAddonDataGoesOnlyWithAllowDelete(t *testing.T) {
	const claim = `manifests: [{name: db, content: "{apiVersion: v1, kind: PersistentVolumeClaim, metadata: {name: data}}"}]`
	const longhorn = "addons: {longhorn: {enabled: true}}\n"
	inBubble(t, lab.Options{}, func(t *testing.T, l *labtest.Lab) {
		l.Apply(clusterFile(1, 1, longhorn+claim))
		expectApply(t, l, clusterFile(1, 1, claim), 2, "--allow-delete")
		expectApply(t, l, clusterFile(1, 1, longhorn), 2, "--allow-delete", "PersistentVolumeClaim default/data")
		l.Apply(clusterFile(1, 1, longhorn), "--allow-delete")
		l.Apply(clusterFile(1, 1, ""), "--allow-delete")
		events := l.Must("events")
		for _, want := range []string{"deleted the objects of db", "uninstalled longhorn"} {
			if !strings.Contains(events, want) {
				t.Errorf("no event says %q:\n%s", want, events)
			}
		}
	})
}

func TestEveryAddonComesUpTogether(t *testing.T) {
	inBubble(t, lab.Options{}, func(t *testing.T, l *labtest.Lab) {
		l.Apply(clusterFile(1, 2, `addons:
  traefik: {enabled: true}
  haproxy: {enabled: true}
  ingress-nginx: {enabled: true}
  longhorn: {enabled: true}
  csi-driver-smb: {enabled: true}
  local-storage: {enabled: true}
  rancher: {enabled: true, values: {hostname: rancher.example.com}}`))
		if balancers, err := l.API.Client().LoadBalancer.All(t.Context()); err != nil || len(balancers) != 3 {
			t.Errorf("got %d load balancers (%v), want one for each ingress controller", len(balancers), err)
		}
	})
}
