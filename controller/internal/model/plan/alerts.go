package plan

import (
	"fmt"

	"github.com/hkctl/hkctl/controller/internal/model/catalogue"
)

func (p *planner) metricsService() {
	had := p.old != nil && catalogue.HasMetricsService(p.old, p.view.Current())
	switch has := p.wanted.Controller.Metrics.Enabled; {
	case has && !had:
		p.add(create, kindManifest, catalogue.MetricsService, "a Service in kube-system, to scrape the controllers")
	case had && !has:
		p.add(remove, kindManifest, catalogue.MetricsService, "delete its objects")
	}
}

// firstAlerts says where a new cluster reports to. For a running one, the settings' own changes do.
func (p *planner) firstAlerts() {
	if p.old != nil {
		return
	}
	for i, hook := range p.wanted.Notify {
		p.add(create, kindSetting, fmt.Sprintf("notify[%d]", i), "tell a webhook of findings and rollouts, from %s up", hook.Severity)
	}
	if heartbeat := p.wanted.Heartbeat; heartbeat != nil {
		p.add(create, kindSetting, "heartbeat", "call a URL every %s while the cluster is well", heartbeat.Interval)
	}
}
