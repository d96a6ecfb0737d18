package addons

import (
	"context"
	"fmt"
	"maps"
	"slices"
	"strings"
	"time"

	"github.com/hkctl/hkctl/controller/internal/base/sleep"
	"github.com/hkctl/hkctl/controller/internal/model/catalogue"
	"github.com/hkctl/hkctl/controller/internal/model/finding"
	"github.com/hkctl/hkctl/controller/kube"
	hkctlv1 "github.com/hkctl/hkctl/proto/hkctl/v1"
)

// observer turns one job's health into its state, and remembers for how long each thing has been wrong.
type observer struct {
	run *run
	// release is empty for a manifest.
	release   catalogue.Release
	serviceLB bool
	installed
	// replacing is set if it was there before this run installed it.
	replacing bool
	// doubtUntil is when pods that were crashing or being replaced may be believed to be ready.
	doubtUntil time.Time
	crashes    finding.List

	// progressAt is when it was last ready or came closer to it.
	progressAt time.Time
	mostReady  int
	// since holds when each current symptom began, and seen those of the look under way.
	since, seen map[string]time.Time
	targets     map[string]targetsAt
	// resynced holds, by a Service's UID, the change of nodes that the CCM was last reminded of.
	resynced map[string]time.Time
	// balancerSeen is set once this run has found its load balancer, and balancerAsked once it has asked the CCM for a new one.
	balancerSeen, balancerAsked bool
	// balancerSound is set once this run has seen it need no repair, and repairAsked once it has asked the CCM for one.
	balancerSound, repairAsked bool
	// claimed are the UIDs of the Services whose load balancers have been labelled.
	claimed []string

	// These are set for each look.
	now      time.Time
	nodes    nodeSummary
	wasReady bool
}

func newObserver(r *run, release catalogue.Release, serviceLB bool) *observer {
	o := &observer{run: r, release: release, serviceLB: serviceLB, resynced: map[string]time.Time{}}
	o.restart(installed{})
	return o
}

func (o *observer) restart(have installed) {
	o.installed, o.progressAt, o.mostReady = have, time.Now(), 0
	o.since, o.crashes, o.targets = nil, nil, map[string]targetsAt{}
}

// lasted notes that a symptom is present, and returns for how long it has been.
func (o *observer) lasted(symptom string) time.Duration {
	began, known := o.since[symptom]
	if !known {
		began = o.now
	}
	o.seen[symptom] = began
	return o.now.Sub(began)
}

// watch reports the job's state until the context ends or one of its objects is missing.
func (r *run) watch(ctx context.Context, o *observer) (missing kube.Object) {
	for {
		nodesChanged := r.workflow.nodesChanged.Next()
		s, gone := o.observe(ctx, slices.Concat(o.objects, o.release.Indirect))
		if ctx.Err() != nil {
			return kube.Object{}
		}
		r.report(s)
		if len(gone) > 0 {
			return gone[0]
		}
		// A new node brings new pods of every DaemonSet.
		expectsChange := !s.ready && !s.findings.HasError() || o.now.Before(o.doubtUntil) || o.now.Sub(o.nodes.changedAt) < faultGrace
		if !sleep.For(ctx, fastPoll) || !expectsChange && !sleep.Until(ctx, slowPoll-fastPoll, nodesChanged) {
			return kube.Object{}
		}
	}
}

func (o *observer) observe(ctx context.Context, objects []kube.Object) (s state, missing []kube.Object) {
	ctx, cancel := context.WithTimeout(ctx, readTimeout)
	defer cancel()
	health, err := o.run.cluster.Health(ctx, objects)
	o.now, o.seen = time.Now(), map[string]time.Time{}
	defer func() { o.since = o.seen }()
	o.run.locked(func() { o.nodes, o.wasReady = o.run.workflow.nodes, !o.run.task.readyAt.IsZero() })

	var v verdict
	if err != nil {
		v.waitFor("its state cannot be read: %v", err)
	}
	readyPods := 0
	for _, workload := range health.Workloads {
		o.judgeWorkload(&v, workload)
		readyPods += workload.Ready
	}
	o.doubt(&v, health.Workloads)
	o.judgeToken(ctx, &v, health.Workloads)
	// Targets are not healthy without pods, and asking costs a request.
	podsReady := len(v.waiting) == 0
	if err == nil && (!o.release.Ingress || len(health.LoadBalancers) == 0) {
		o.noteBalancer(balancer{})
	}
	for _, service := range health.LoadBalancers {
		o.judgeService(ctx, &v, service, podsReady)
	}
	for _, gateway := range health.Gateways {
		o.judgeGateway(&v, gateway, health.Missing, podsReady)
	}
	for _, object := range health.Missing {
		if slices.Contains(o.objects, object) {
			missing = append(missing, object)
			v.waitFor("%s does not exist", object)
		} else if o.byK3s() {
			v.waitFor("%s does not exist", object)
			v.add(o.notDeployed(object))
		}
	}

	if len(v.waiting) == 0 || readyPods > o.mostReady {
		o.progressAt, o.mostReady = o.now, readyPods
	}
	if len(v.waiting) == 0 {
		// A later rollout is measured from its own start.
		o.mostReady = 0
		return state{ready: true, findings: v.findings}, nil
	}
	// k3s's own workloads have small images, and wait for nothing but a node.
	stalled := o.now.Sub(o.progressAt)
	if overdue := o.byK3s() && err == nil && stalled >= bootGrace && o.nodes.settledFor(o.now, bootGrace); (overdue || stalled >= deadline) && !v.findings.HasError() {
		f := finding.AddonNotReady.Newf("%s is still not ready: %s", o.run.job.name, v.waiting[0])
		f.Evidence = slices.Concat(v.waiting, v.pods)
		// A node or the API server being down is the cause then, and an apply may be about to mend that.
		f.Blocking = stalled >= deadline && err == nil && o.nodes.settledFor(o.now, bootGrace)
		v.add(f)
	}
	if o.byK3s() {
		adviseWithoutValues(v.findings)
	}
	return state{detail: strings.Join(v.waiting[:min(len(v.waiting), 2)], "; "), findings: v.findings}, missing
}

// byK3s reports whether k3s deploys what the job watches.
func (o *observer) byK3s() bool { return o.release.Name != "" && o.release.BuiltIn() }

// adviseWithoutValues replaces the fixes that point to an add-on's values, which k3s's own workloads lack.
func adviseWithoutValues(findings finding.List) {
	for _, f := range findings {
		switch {
		case finding.AddonUnschedulable.Is(f):
			f.Fix = "Add a node that has room for it, and no taint but CriticalAddonsOnly or that of the control planes."
		case finding.AddonImageInvalid.Is(f):
			f.Fix = "Check the mirrors under node.registries, and any system-default-registry. If its Deployment was edited, put its image back with `kubectl set image`."
		case finding.AddonCrashing.Is(f), finding.AddonMisconfigured.Is(f):
			f.Fix = "Mend what the evidence names. k3s deploys it, so look at its ConfigMaps in kube-system, such as coredns-custom, and at node.dns_servers."
		}
	}
}

func (o *observer) notDeployed(object kube.Object) *hkctlv1.Finding {
	lasted := o.lasted(object.String() + " missing")
	// A server deploys it only at the end of its start, and its Node comes later still.
	if lasted < faultGrace || !o.wasReady && (lasted < bootGrace || !o.nodes.settledFor(o.now, bootGrace)) {
		return nil
	}
	f := finding.AddonNotDeployed.Newf("%s does not exist, though k3s should deploy it", object)
	f.Blocking = lasted >= bootGrace+persistentAfter && o.nodes.settledFor(o.now, bootGrace+persistentAfter)
	return f
}

// doubt holds back readiness, and keeps a crash named, until the pods have stayed up for a moment.
func (o *observer) doubt(v *verdict, workloads []kube.Workload) {
	if len(v.waiting) == 0 {
		if o.now.Before(o.doubtUntil) {
			v.waitFor("checking that its pods stay up")
			v.findings = append(v.findings, cloned(o.crashes)...)
			maps.Copy(o.seen, o.since)
		}
		return
	}
	o.crashes = slices.DeleteFunc(cloned(v.findings), func(f *hkctlv1.Finding) bool {
		return !finding.AddonCrashing.Is(f) && !finding.AddonTokenRefused.Is(f)
	})
	for _, w := range workloads {
		crashing := slices.ContainsFunc(w.Pods, func(p kube.Pod) bool { return p.Reason == kube.PodCrashing })
		replaced := w.RollingOut && (o.replacing || o.wasReady)
		if crashing || replaced || o.now.Before(o.doubtUntil) {
			o.doubtUntil = o.now.Add(dwell + fastPoll)
		}
	}
}

// verdict collects the results of one look.
type verdict struct {
	waiting  []string
	pods     []string
	findings finding.List
}

func (v *verdict) waitFor(format string, args ...any) {
	v.waiting = append(v.waiting, fmt.Sprintf(format, args...))
}
