package addons

import (
	"context"
	"time"

	"github.com/hkctl/hkctl/controller/internal/model/finding"
	"github.com/hkctl/hkctl/controller/kube"
)

// recreateAnnotation means nothing to the CCM. Any change of an annotation has it make a load balancer that is missing.
const recreateAnnotation = "hkctl/balancer-missed-at"

// balancer is an ingress controller's load balancer at Hetzner.
type balancer struct {
	id        int64
	addresses []string
}

func (o *observer) noteBalancer(seen balancer) { o.run.locked(func() { o.run.task.balancer = seen }) }

// judgeMissingBalancer deals with a Service whose load balancer was deleted, which the CCM does not notice.
// A new one bills and has another address, so only a run that began without it asks for one. Each apply begins a run.
func (o *observer) judgeMissingBalancer(ctx context.Context, v *verdict, name string, service kube.Service) {
	if o.balancerSeen {
		v.waitFor("the load balancer of %s no longer exists", name)
		v.add(finding.BalancerGone(o.run.job.name))
		return
	}
	// After a failure, the next look tries again.
	if !o.balancerAsked && o.run.cluster.AnnotateService(ctx, service.Namespace, service.Name, recreateAnnotation, o.now.UTC().Format(time.RFC3339Nano)) == nil {
		o.balancerAsked = true
		o.run.event("load-balancer-requested", "Hetzner has no load balancer for %s, so the CCM was asked to make one", name)
	}
	v.waitFor("%s has no load balancer yet", name)
	v.add(o.noAddress(name, service))
}
