package metrics

import (
	"strings"

	"github.com/prometheus/client_golang/prometheus"

	"github.com/hkctl/hkctl/controller/internal/workflow/rollout"
	hkctlv1 "github.com/hkctl/hkctl/proto/hkctl/v1"
)

// collector reads the status at each scrape. Labels hold only names and codes,
// never a message, and none is per node, so that a thousand nodes cost no more than three.
type collector struct{ Server }

// Describe sends nothing, since which metrics exist depends on the status.
func (collector) Describe(chan<- *prometheus.Desc) {}

type output chan<- prometheus.Metric

func (out output) send(kind prometheus.ValueType, name, help string, value float64, labels prometheus.Labels) {
	out <- prometheus.MustNewConstMetric(prometheus.NewDesc("hkctl_"+name, help, nil, labels), kind, value)
}

func (out output) gauge(name, help string, value float64, labels prometheus.Labels) {
	out.send(prometheus.GaugeValue, name, help, value, labels)
}

func flag(on bool) float64 {
	if on {
		return 1
	}
	return 0
}

// word turns PHASE_READY into ready.
func word(constant string) string {
	_, rest, _ := strings.Cut(constant, "_")
	return strings.ToLower(rest)
}

func (c collector) Collect(metrics chan<- prometheus.Metric) {
	out, status := output(metrics), c.Status()
	if status == nil {
		return
	}
	out.gauge("controller_info", "The cluster, node and version of this controller.", 1,
		prometheus.Labels{"cluster": status.GetName(), "node": status.GetController(), "version": status.GetControllerVersion()})
	out.gauge("controller_active", "Whether this controller is the one that may change the cluster.", flag(status.GetControllerActive()), nil)
	out.gauge("revision", "The number of the newest revision.", float64(status.GetRevision()), nil)
	out.send(prometheus.CounterValue, "hetzner_requests_total", "Requests to Hetzner's API with the current token, retries included.", float64(c.Hetzner().Requests()), nil)
	// Agents report to the active controller, so a standby would call every node down.
	w := c.World()
	if len(w.Standing.Redirect) > 0 {
		return
	}
	out.gauge("cluster_ready", "Whether the newest revision is wholly in effect, and no finding is an error.", flag(status.GetReady()), nil)
	for number, name := range hkctlv1.Verdict_name {
		if verdict := hkctlv1.Verdict(number); verdict != hkctlv1.Verdict_VERDICT_UNSPECIFIED {
			out.gauge("cluster_verdict", "1 for the verdict that status and doctor give.", flag(verdict == status.GetVerdict()), prometheus.Labels{"verdict": word(name)})
		}
	}
	out.nodes(status.GetNodes())
	out.findings(status.GetFindings())
	out.backupAge(w)
	out.expiries(w)
	for _, addon := range status.GetAddons() {
		out.gauge("addon_ready", "Whether the add-on is available.", flag(addon.GetReady()), prometheus.Labels{"addon": addon.GetName()})
	}
	state := w.GetRollout()
	out.gauge("rollout_paused", "Whether an operator has paused the rollout.", flag(state.GetPaused()), nil)
	out.gauge("rollout_halted", "Whether a failure has stopped the rollout.", flag(state.GetHalt() != nil), nil)
	for name, count := range map[string]int{"running": len(state.GetTasks()), "pending": len(rollout.Pending(w))} {
		out.gauge("rollout_tasks", "Nodes that the rollout works on or has yet to.", float64(count), prometheus.Labels{"state": name})
	}
}

func (out output) nodes(nodes []*hkctlv1.NodeStatus) {
	counts := map[string]map[hkctlv1.Phase]int{}
	var dropped uint64
	for _, node := range nodes {
		if counts[node.GetPool()] == nil {
			counts[node.GetPool()] = map[hkctlv1.Phase]int{}
		}
		counts[node.GetPool()][node.GetPhase()]++
		dropped += node.GetJournalDropped()
	}
	for pool, byPhase := range counts {
		for number, name := range hkctlv1.Phase_name {
			if phase := hkctlv1.Phase(number); phase != hkctlv1.Phase_PHASE_UNSPECIFIED {
				out.gauge("nodes", "Nodes by pool and phase.", float64(byPhase[phase]), prometheus.Labels{"pool": pool, "phase": word(name)})
			}
		}
	}
	out.gauge("journal_dropped_lines", "Journal lines of the present nodes that were left out to keep within the limits.", float64(dropped), nil)
}

func (out output) findings(findings []*hkctlv1.Finding) {
	type key struct{ code, severity string }
	counts := map[key]int{}
	for _, f := range findings {
		counts[key{f.GetCode(), word(f.GetSeverity().String())}]++
	}
	for k, count := range counts {
		out.gauge("findings", "Current findings by code.", float64(count), prometheus.Labels{"code": k.code, "severity": k.severity})
	}
}
