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

// resyncAnnotation means nothing to the CCM, which goes over a Service again when any annotation changes.
const resyncAnnotation = "hkctl/nodes-changed-at"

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
	if claim := o.run.workflow.options.Claim; claim != nil && !o.release.Ingress && !o.serviceLB && !slices.Contains(o.claimed, service.UID) {
		// Before it is ready, or the next plan would take it for a stranger's. After a failure the pools' watch does it.
		_ = within(ctx, readTimeout, func(ctx context.Context) error { return claim(ctx, service.UID) })
		o.claimed = append(o.claimed, service.UID)
	}
	// Until its pods are ready, one look tells where it is.
	if !o.release.Ingress || !podsReady && o.balancerSeen {
		return
	}
	targets := o.targetsOf(ctx, service.UID)
	if targets.err == nil {
		o.noteBalancer(balancer{targets.BalancerID, targets.Addresses})
		if targets.Missing {
			o.judgeMissingBalancer(ctx, v, name, service)
			return
		}
		o.balancerSeen = true
	}
	if !podsReady || targets.err == nil && !o.judgeRepairs(ctx, v, name, service, targets.Repairs) {
		return
	}
	o.resyncMissingTargets(ctx, service, targets)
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

// resyncMissingTargets has the CCM add the nodes that it missed. It drops the update for a node
// that joins while it creates the load balancer, and would not look again until the nodes change.
// Once for each change is enough: a node selector or the type's limit may leave nodes out for good.
func (o *observer) resyncMissingTargets(ctx context.Context, service kube.Service, targets targetsAt) {
	changedAt := o.nodes.balancedAt
	missing := o.nodes.balanced - targets.Healthy - len(targets.Unhealthy)
	if missing <= 0 || targets.err != nil || targets.time.Sub(changedAt) < newTargetGrace || o.resynced[service.UID].Equal(changedAt) {
		return
	}
	// After a failure, the next look tries again.
	if o.run.cluster.AnnotateService(ctx, service.Namespace, service.Name, resyncAnnotation, changedAt.UTC().Format(time.RFC3339Nano)) == nil {
		o.resynced[service.UID] = changedAt
		o.run.event("load-balancer-resynced", "the load balancer of Service %s/%s lacks %d of %d nodes, so the CCM was asked to go over it again",
			service.Namespace, service.Name, missing, o.nodes.balanced)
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
	if last.Healthy == 0 || len(last.Repairs) > 0 {
		// The answer then comes late by at most a sixth of the wait.
		pause = min(max(o.now.Sub(last.firstTime)/6, fastTargetPoll), slowTargetPoll)
	}
	if known && o.now.Sub(last.time) < pause {
		return last
	}
	if !known || last.Healthy > 0 && len(last.Repairs) == 0 {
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
