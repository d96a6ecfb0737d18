package addons

import (
	"context"
	"slices"
	"time"

	"github.com/hkctl/hkctl/controller/internal/model/finding"
	"github.com/hkctl/hkctl/controller/internal/model/spec"
	"github.com/hkctl/hkctl/controller/kube"
	hkctlv1 "github.com/hkctl/hkctl/proto/hkctl/v1"
)

// targetsAt is Hetzner's last answer about a load balancer.
type targetsAt struct {
	Targets
	err       error
	firstTime time.Time
	time      time.Time
}

func (o *observer) judgeService(ctx context.Context, v *verdict, service kube.Service, podsReady bool) {
	name := "Service " + service.Namespace + "/" + service.Name
	if len(service.Addresses) == 0 {
		v.waitFor("%s has no address yet", name)
		if podsReady || !o.serviceLB {
			v.add(o.noAddress(name, service))
		}
		return
	}
	if !o.release.Ingress || !podsReady {
		return
	}
	targets := o.targetsOf(ctx, service.UID)
	switch {
	case targets.err != nil:
		v.waitFor("the load balancer of %s cannot be read: %v", name, targets.err)
	case targets.Healthy == 0:
		v.waitFor("the load balancer of %s has no healthy target yet", name)
		if lasted := o.lasted(name + " no targets"); lasted >= targetGrace || o.wasReady && lasted >= faultGrace && o.nodes.settledFor(o.now, targetGrace) {
			f := finding.LoadBalancerUnhealthy.Newf("%s: the load balancer of %s has no healthy target", o.run.job.name, name)
			f.Evidence, f.Blocking = slices.Clone(targets.Unhealthy), lasted >= addressGrace
			v.add(f)
		}
	case len(targets.Unhealthy) > 0 && o.lasted(name+" some targets") >= targetGrace:
		f := finding.LoadBalancerUnhealthy.Newf("%s: %d targets of the load balancer of %s are unhealthy", o.run.job.name, len(targets.Unhealthy), name)
		f.Evidence = slices.Clone(targets.Unhealthy)
		v.add(warning(f))
	}
}

func (o *observer) noAddress(name string, service kube.Service) *hkctlv1.Finding {
	f := finding.ServiceNoLoadBalancer.Newf("%s: %s has no load balancer", o.run.job.name, name)
	if o.serviceLB {
		f.Fix = "k3s's ServiceLB needs the Service's ports free on a node. Use other ports, or set ingress.load_balancer.enabled to true."
	}
	complaint := ""
	for _, event := range service.Events {
		f.Evidence = append(f.Evidence, event.Reason+": "+event.Message)
		if event.Warning {
			complaint = event.Message
		}
	}
	lasted := o.lasted(name + " address")
	if complaint == "" {
		if f.Blocking = true; lasted < addressGrace {
			return nil
		}
		return f
	}
	f.Message += ": " + complaint
	// The CCM fails and tries again while nodes are still being attached.
	complained := o.lasted(name + " complaint")
	if complained < faultGrace || !o.wasReady && !o.nodes.settledFor(o.now, schedulerGrace) && complained < addressGrace {
		return nil
	}
	f.Blocking = complained >= persistentAfter
	return f
}

// targetsOf asks often only while a new load balancer is expected to turn healthy.
func (o *observer) targetsOf(ctx context.Context, uid string) targetsAt {
	last, known := o.targets[uid]
	pause := slowTargetPoll
	if last.Healthy == 0 {
		// The answer then comes late by at most a sixth of the wait.
		pause = min(max(o.now.Sub(last.firstTime)/6, fastTargetPoll), slowTargetPoll)
	}
	if known && o.now.Sub(last.time) < pause {
		return last
	}
	if !known || last.Healthy > 0 {
		last.firstTime = o.now
	}
	last.time = o.now
	// That Hetzner's API is down, or refuses the token, says nothing against a load balancer that was healthy.
	if targets, err := o.run.workflow.options.Targets(ctx, spec.AddonName(o.release.Name), uid); err == nil {
		last.Targets, last.err = targets, nil
	} else if last.Healthy == 0 {
		last.err = err
	}
	o.targets[uid] = last
	return last
}
