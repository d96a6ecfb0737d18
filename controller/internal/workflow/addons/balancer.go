package addons

import (
	"context"
	"slices"
	"strings"
	"time"

	"github.com/hkctl/hkctl/controller/internal/model/finding"
	"github.com/hkctl/hkctl/controller/kube"
)

// recreateAnnotation means nothing to the CCM. Any change of an annotation has it make a load balancer that is missing.
const recreateAnnotation = "hkctl/balancer-missed-at"

// repairAnnotation does the same for one that was changed.
const repairAnnotation = "hkctl/balancer-changed-at"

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

// judgeRepairs deals with a load balancer that differs from its Service, which the CCM does not notice either, and reports whether it is sound.
// As with a missing one, only a run that began so asks the CCM: the change may be someone's answer to an emergency.
func (o *observer) judgeRepairs(ctx context.Context, v *verdict, name string, service kube.Service, repairs []string) bool {
	if len(repairs) == 0 {
		o.balancerSound = true
		return true
	}
	v.waitFor("the CCM has yet to mend the load balancer of %s: %s", name, strings.Join(repairs, ", "))
	if o.balancerSound {
		v.add(finding.BalancerChanged(o.run.job.name, repairs))
		return false
	}
	// The CCM may be at it already, after a change of the file. After a failure, the next look tries again.
	lasted := o.lasted(name + " repairs")
	if lasted >= faultGrace && !o.repairAsked && o.run.cluster.AnnotateService(ctx, service.Namespace, service.Name, repairAnnotation, o.now.UTC().Format(time.RFC3339Nano)) == nil {
		o.repairAsked = true
		o.run.event("load-balancer-resynced", "the load balancer of %s differs from the cluster file, so the CCM was asked to go over it again", name)
	}
	if lasted >= addressGrace {
		f := finding.BalancerChanged(o.run.job.name, repairs)
		f.Evidence, f.Blocking = slices.Clone(repairs), true
		f.Fix = "The CCM has not done this. `kubectl describe service -n " + service.Namespace + " " + service.Name + "` shows why."
		v.add(f)
	}
	return false
}
