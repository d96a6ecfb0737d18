package plan

import "github.com/hkctl/hkctl/controller/internal/model/catalogue"

func (p *planner) metricsService() {
	had := p.old != nil && catalogue.HasMetricsService(p.old, p.view.Current())
	switch has := p.wanted.Controller.Metrics.Enabled; {
	case has && !had:
		p.add(create, kindManifest, catalogue.MetricsService, "a Service in kube-system, to scrape the controllers")
	case had && !has:
		p.add(remove, kindManifest, catalogue.MetricsService, "delete its objects")
	}
}
