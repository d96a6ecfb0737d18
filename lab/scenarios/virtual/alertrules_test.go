package virtual

import (
	"crypto/rand"
	"crypto/x509"
	"encoding/pem"
	"os"
	"os/exec"
	"regexp"
	"strconv"
	"strings"
	"testing"
	"time"

	"github.com/hkctl/hkctl/proto/layout"
)

const rulesDir = "../../../examples/prometheus/"

func TestAlertRulesPassTheirOwnTests(t *testing.T) {
	t.Parallel()
	if _, err := exec.LookPath("promtool"); err != nil && os.Getenv("HKCTL_REQUIRE_TIERS") == "" {
		t.Skip("promtool is not on the PATH")
	}
	cmd := exec.CommandContext(t.Context(), "promtool", "test", "rules", "rules_test.yaml")
	cmd.Dir = rulesDir
	if output, err := cmd.CombinedOutput(); err != nil {
		t.Fatalf("%v\n%s", err, output)
	}
	tests := readRules(t, "rules_test.yaml")
	for _, rule := range regexp.MustCompile(`alert: (\w+)`).FindAllStringSubmatch(readRules(t, "rules.yaml"), -1) {
		if !strings.Contains(tests, "- alertname: "+rule[1]+"\n") {
			t.Errorf("no test fires %s", rule[1])
		}
	}
}

func readRules(t *testing.T, name string) string {
	t.Helper()
	text, err := os.ReadFile(rulesDir + name)
	if err != nil {
		t.Fatal(err)
	}
	return string(text)
}

func (w world) metric(scraped, series string) float64 {
	w.t.Helper()
	_, rest, _ := strings.Cut(scraped, "\n"+series+" ")
	text, _, _ := strings.Cut(rest, "\n")
	value, err := strconv.ParseFloat(text, 64)
	if err != nil {
		w.t.Fatalf("no %s in:\n%s", series, scraped)
	}
	return value
}

// giveK3sCertificate writes a leaf, of which the model of k3s makes none.
func (w world) giveK3sCertificate(server string, lasts time.Duration) {
	w.t.Helper()
	key, template := w.newKey(), &x509.Certificate{NotAfter: time.Now().Add(lasts)}
	der, err := x509.CreateCertificate(rand.Reader, template, template, key.Public(), key)
	if err != nil {
		w.t.Fatal(err)
	}
	w.machineOf(server).WriteFile(layout.K3sDataDir+"/agent/client-kubelet.crt", pem.EncodeToMemory(&pem.Block{Type: "CERTIFICATE", Bytes: der}), 0o600)
	w.Fault("kill-unit", server, layout.AgentUnit) // Or it would look again only in ten minutes.
}

func TestEveryMetricThatARuleUsesIsExported(t *testing.T) {
	inWorld(t, func(w world) {
		const service, day = "Service kube-system/hkctl-metrics", 24 * time.Hour
		file := cluster(1, 2, "controller: {metrics: {}}")
		w.expectText(w.planOf(file), []string{"hkctl-metrics"}, nil)
		w.Apply(file)
		if w.kubeUID(service) == "" {
			w.t.Error("there is no Service to scrape")
		}
		w.expectNoChanges()
		w.giveK3sCertificate("prod-general-1", 365*day)
		w.grant("ci", "--expires", "48h")
		w.Must("backup", "create")
		w.Fault("power-off", "prod-general-2")
		time.Sleep(time.Minute)
		got := w.scrape("prod-cp-1", 7445)
		for _, name := range regexp.MustCompile(`hkctl_\w+`).FindAllString(readRules(t, "rules.yaml"), -1) {
			w.expectMetrics(got, "# TYPE "+name+" ")
		}
		if age := w.metric(got, "hkctl_last_verified_backup_age_seconds"); age < 55 || age > 90 {
			w.t.Errorf("the backup of a minute ago is %v s old", age)
		}
		for kind, within := range map[string][2]time.Duration{"credential": {day, 2 * day}, "k3s": {300 * day, 366 * day}, "ca": {366 * day, 40000 * day}} {
			left := time.Until(time.Unix(int64(w.metric(got, `hkctl_nearest_expiry_timestamp_seconds{kind="`+kind+`"}`)), 0))
			if left < within[0] || left > within[1] {
				w.t.Errorf("%s expires in %s", kind, left)
			}
		}
		w.Apply(cluster(1, 2))
		if w.kubeUID(service) != "" {
			w.t.Error("the Service stays")
		}
	})
}
