package virtual

import (
	"context"
	"fmt"
	"io"
	"net"
	"net/http"
	"strings"
	"testing"
)

// scrape returns a controller's metrics as a worker gets them, or "" if the port is closed.
func (w world) scrape(server string, port int) string {
	w.t.Helper()
	client := http.Client{Transport: &http.Transport{DisableKeepAlives: true, DialContext: func(ctx context.Context, _, address string) (net.Conn, error) {
		return w.Sim().DialFrom(ctx, w.server("prod-general-1").ID, address)
	}}}
	address := decode[struct {
		Nodes []struct {
			Name      string
			PrivateIP string `json:"private_ip"`
		}
	}](w, w.Hkctl(w.t.Context(), "status", "-o", "json").Stdout)
	for _, node := range address.Nodes {
		if node.Name != server {
			continue
		}
		reply, err := client.Get(fmt.Sprintf("http://%s:%d/metrics", node.PrivateIP, port))
		if err != nil {
			return ""
		}
		defer reply.Body.Close()
		body, err := io.ReadAll(reply.Body)
		if err != nil || reply.StatusCode != http.StatusOK {
			w.t.Fatalf("%s: %v\n%s", reply.Status, err, body)
		}
		return string(body)
	}
	w.t.Fatalf("there is no node %s", server)
	return ""
}

func (w world) expectMetrics(got string, lines ...string) {
	w.t.Helper()
	for _, line := range lines {
		if !strings.Contains(got, "\n"+line) {
			w.t.Fatalf("no %q in:\n%s", line, got)
		}
	}
}

func TestMetricsFollowTheClusterFile(t *testing.T) {
	inWorld(t, func(w world) {
		w.Apply(cluster(3, 2))
		if w.scrape("prod-cp-1", 7445) != "" {
			w.t.Fatal("metrics are served unasked")
		}
		w.Apply(cluster(3, 2, "controller: {metrics: {enabled: true}}"))
		w.expectMetrics(w.scrape("prod-cp-1", 7445), "hkctl_controller_active 1", "hkctl_revision 2", "hkctl_cluster_ready 1", `hkctl_nodes{phase="ready",pool="general"} 2`,
			"hkctl_hetzner_requests_total ", "hkctl_journal_dropped_lines 0", `hkctl_rollout_tasks{state="pending"} 0`, "hkctl_rollout_halted 0")
		w.Eventually("a standby serves them too", func() bool { return strings.Contains(w.scrape("prod-cp-2", 7445), "\nhkctl_controller_active 0") })
		if strings.Contains(w.scrape("prod-cp-2", 7445), "hkctl_nodes") {
			w.t.Error("a standby counts nodes that do not report to it")
		}

		w.Apply(cluster(3, 2, "controller: {metrics: {enabled: true, port: 9100}}"))
		w.Fault("partition", "prod-general-2")
		w.Eventually("the fault is counted", func() bool {
			return strings.Contains(w.scrape("prod-cp-1", 9100), `hkctl_findings{code="node-unreachable",severity="error"} 1`)
		})
		got := w.scrape("prod-cp-1", 9100)
		w.expectMetrics(got, "hkctl_cluster_ready 0", `hkctl_nodes{phase="down",pool="general"} 1`)
		if passwords := w.passwords("prod-cp-1"); strings.Contains(got, w.API.Token()) || strings.Contains(got, passwords[0][1:]) {
			w.t.Error("the metrics hold a secret")
		}
		w.Fault("heal", "prod-general-2")
		w.awaitReady()
		w.Apply(cluster(3, 2))
		if w.scrape("prod-cp-1", 7445)+w.scrape("prod-cp-1", 9100) != "" {
			w.t.Error("a port is still open")
		}
	})
}
