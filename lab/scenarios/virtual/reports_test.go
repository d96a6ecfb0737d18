package virtual

import (
	"regexp"
	"slices"
	"strings"
	"testing"
	"time"

	"github.com/hkctl/hkctl/lab/scenarios"
)

// The tests in the reports files each show that hkctl does not repeat a public report against another tool.
// Where a comment abbreviates, KH is kube-hetzner, HK hetzner-k3s and KO KubeOne.

// workersWith returns a file whose pool of workers has further keys.
func workersWith(workers int, keys string, more ...string) string {
	return strings.Replace(cluster(1, workers, more...), "type: cx33,", "type: cx33, "+keys+",", 1)
}

// mentions fails the test unless the finding has each text somewhere.
func (w world) mentions(f scenarios.Finding, texts ...string) {
	w.t.Helper()
	for _, text := range texts {
		if !strings.Contains(strings.Join(append([]string{f.Node, f.Message, f.Fix}, f.Evidence...), "\n"), text) {
			w.t.Errorf("want %q in %+v", text, f)
		}
	}
}

// refusesFile applies a file that must be refused before any write, and returns the finding.
func (w world) refusesFile(file, code string) scenarios.Finding {
	w.t.Helper()
	w.WriteFile("cluster.yaml", file)
	f := w.fails(2, code, "apply", "--yes")
	if writes := w.API.Stats().Writes; writes > 0 {
		w.t.Errorf("%d writes at Hetzner", writes)
	}
	return f
}

func errorsIn(report scenarios.Report) []scenarios.Finding {
	return slices.DeleteFunc(slices.Clone(report.Findings), func(f scenarios.Finding) bool { return f.Severity != "error" || f.Code == "apply-unfinished" })
}

// stops applies a file, which must stop in time with one error and an account of what it leaves.
func (w world) stops(file, code string, within time.Duration) scenarios.Finding {
	w.t.Helper()
	w.WriteFile("cluster.yaml", file)
	began := time.Now()
	result := w.Hkctl(w.t.Context(), "apply", "--yes", "-o", "json")
	report := decode[scenarios.Report](w, result.Stdout)
	f, _ := report.Find(code)
	if took := time.Since(began); result.Status != 1 || took > within || f.Code == "" ||
		slices.ContainsFunc(errorsIn(report), func(other scenarios.Finding) bool { return other.Code != code }) {
		w.t.Fatalf("want only %s within %s; apply exited %d after %s with %+v\n%s", code, within, result.Status, took, report.Findings, result.Stderr)
	}
	left, _ := report.Find("apply-unfinished")
	w.mentions(left, "server", "EUR a month", "hkctl apply")
	return f
}

// onlyError waits for a finding, which must be the only error of a cluster that is not ready.
func (w world) onlyError(code string) scenarios.Finding {
	w.t.Helper()
	var status scenarios.Status
	w.Eventually(code+" is named", func() bool { status = w.status(); _, named := status.Find(code); return named })
	found := errorsIn(status.Report)
	if len(found) != 1 || status.Ready {
		w.t.Fatalf("want only %s, and not ready: %+v", code, status)
	}
	return found[0]
}

func (w world) repairs(node string) (repairs []scenarios.Event) {
	w.t.Helper()
	return slices.DeleteFunc(w.events(), func(e scenarios.Event) bool { return e.Kind != "repaired" || e.Node != node })
}

// Reported in kube-hetzner #1148.
func TestWrongLabelIsRepairedWithItsDenial(t *testing.T) {
	inWorld(t, func(w world) {
		// The machines refuse to execute a file that has kept the label of a temp folder.
		w.Apply(cluster(1, 1) + autoscaled + "k3s: {version: v1.33}")
		w.Apply(cluster(1, 1) + autoscaled + "k3s: {version: v1.34}")
		w.awaitServing(w.autoscale("spare", 1)...)
		w.expect("repairs so far", w.nodesWith("repaired"))

		w.Fault("wrong-label", "prod-general-1")
		time.Sleep(10 * time.Second)
		repairs := w.repairs("prod-general-1")
		if !w.status().Ready || len(repairs) == 0 || !strings.Contains(strings.Join(repairs[0].Evidence, ""), "avc:  denied  { execute }") {
			w.t.Fatalf("repairs: %+v; status: %+v", repairs, w.status())
		}

		// Something that keeps breaking it is named.
		for range 3 {
			w.Fault("wrong-label", "prod-general-1")
			time.Sleep(15 * time.Second)
		}
		w.mentions(w.onlyError("repair-repeating"), "prod-general-1", "user_tmp_t")
	})
}

// Reported in kube-hetzner #1089.
func TestBadLabelsAreRefusedOrNamed(t *testing.T) {
	inWorld(t, func(w world) {
		quoted := w.refusesFile(workersWith(1, `labels: {node.longhorn.io/create-default-disk: "'config'"}`), "label-invalid")
		if w.mentions(quoted, "create-default-disk"); quoted.Line != 6 {
			w.t.Errorf("got line %d", quoted.Line)
		}
		w.mentions(w.refusesFile(workersWith(1, `labels: {node.longhorn.io/default-disks-config: '[{"path":"/var/longhorn"}]'}`), "label-invalid"), "annotations")

		// A drop-in of the user's own gets past every check.
		const dropIn = `node: {files: [{path: /etc/rancher/k3s/config.yaml.d/99-own.yaml, content: "node-label+: [\"disk='config'\"]"}]}`
		w.mentions(w.stops(cluster(1, 1, dropIn), "k3s-bad-label", 20*time.Second), "prod-cp-1", "'config'")
		w.Apply(cluster(1, 1, strings.Replace(dropIn, "'config'", "config", 1)))
	})
}

// Reported in kube-hetzner #1376.
func TestNoUserTextInUserDataAndASilentServerIsNamed(t *testing.T) {
	inWorld(t, func(w world) {
		const text = `node: {files: [{path: /etc/motd, content: "ssh-ed25519 AAAA\nmarker@laptop: [\n"}], hooks: {before_k3s: ["echo marker"]}}`
		w.Fault("never-dials", "prod-general-2")
		f := w.stops(workersWith(2, "labels: {own: marker}", text, "controller: {boot_timeout: 30s}"), "node-never-dialled", 45*time.Second)
		w.mentions(f, "running", "request-console prod-general-2")
		for _, server := range w.API.Servers() {
			if strings.Contains(server.UserData, "marker") {
				w.t.Errorf("the user data of %s:\n%s", server.Name, server.UserData)
			}
		}
		if !w.status().Node("prod-general-1").Ready {
			w.t.Errorf("the other worker is not ready: %+v", w.status())
		}
	})
}

// Reported in KubeOne #1588.
func TestStrayQuoteIsRefusedAndARevokedTokenNamesTheCCM(t *testing.T) {
	inWorld(t, func(w world) {
		w.Overrides["HCLOUD_TOKEN"] = w.API.Token() + `"`
		stray := w.refusesFile(cluster(1, 1), "token-malformed")
		if w.mentions(stray, `"`); strings.Contains(stray.Message+stray.Fix+strings.Join(stray.Evidence, ""), w.API.Token()[:16]) {
			w.t.Errorf("the token is shown: %+v", stray)
		}
		delete(w.Overrides, "HCLOUD_TOKEN")
		w.Apply(cluster(1, 1))

		const pod = "pod kube-system/hcloud-ccm-"
		w.Fault("revoke-token")
		w.onlyError("token-rejected")
		time.Sleep(5 * time.Second)
		w.mentions(w.onlyError("token-rejected"), pod, "Read & Write token", "hkctl rotate hetzner-token")
		// A running CCM logs the refusal when it next asks Hetzner, and one that starts exits with it.
		time.Sleep(8 * time.Minute)
		w.mentions(w.onlyError("token-rejected"), pod, "failed to get hcloud server", "(unauthorized")
		w.Fault("addon-crash", "prod-cp-1", "hcloud-ccm")
		time.Sleep(time.Second)
		w.Fault("heal", "prod-cp-1")
		time.Sleep(10 * time.Second)
		w.mentions(w.onlyError("token-rejected"), pod, "could not be initialized", "(unauthorized")

		w.Overrides["HCLOUD_TOKEN"] = w.Fault("second-token")
		w.Must("rotate", "hetzner-token", "--yes")
		w.awaitReady()
	})
}

// Reported in kube-hetzner #429.
func TestAnAddonThatCannotRunIsRefusedOrExplained(t *testing.T) {
	inWorld(t, func(w world) {
		w.mentions(w.refusesFile(strings.Replace(cluster(1, 1), "general", "General", 1), "name-invalid"), `"general"`)
		w.refusesFile(workersWith(1, `taints: ["db=only:NoSchedule"]`), "addon-nowhere-to-run")

		w.Apply(cluster(1, 1))
		for _, addon := range w.status().Addons {
			if !regexp.MustCompile(`^v?\d+\.\d+\.\d+`).MatchString(addon.Version) {
				w.t.Errorf("not pinned: %+v", addon)
			}
		}
		for _, c := range []struct{ values, code, cause string }{
			{"{image: {repository: registry.invalid/metrics}}", "addon-image-invalid", "registry.invalid/metrics"},
			{"{replicas: -1}", "addon-rejected", "spec.replicas"},
		} {
			w.stops(cluster(1, 1, "addons: {metrics-server: {values: "+c.values+"}}"), c.code, 10*time.Second)
			w.mentions(w.onlyError(c.code), "metrics-server", c.cause)
			w.Apply(cluster(1, 1))
		}
		w.Fault("unschedulable", "prod-cp-1", "traefik")
		w.mentions(w.onlyError("addon-unschedulable"), "pod traefik/", "nodes are available")
	})
}
