package pools

import (
	"context"
	"fmt"
	"slices"
	"time"

	"github.com/hkctl/hkctl/controller/internal/adapter/clusterstate"
	"github.com/hkctl/hkctl/controller/internal/adapter/provision"
	"github.com/hkctl/hkctl/controller/internal/model/finding"
	"github.com/hkctl/hkctl/controller/internal/model/firewall"
	"github.com/hkctl/hkctl/controller/internal/model/node"
	"github.com/hkctl/hkctl/controller/internal/model/observed"
	"github.com/hkctl/hkctl/controller/internal/model/taskqueue"
	"github.com/hkctl/hkctl/controller/kube"
	hkctlv1 "github.com/hkctl/hkctl/proto/hkctl/v1"
)

// BalancersSource names the report of WatchBalancers.
const BalancersSource observed.Source = "balancers"

const (
	servicesEvery = 5 * time.Second
	claimEvery    = time.Minute
	// The add-ons look at the ingress's load balancer, and only this at the API's.
	apiBalancerEvery = 2 * time.Minute
	// An edit of the ingress's shows only in such a look. Unless something monitors the cluster, it waits for a question.
	ingressBalancerEvery = 3 * time.Minute
)

// WatchBalancers looks after the load balancers that the CCM makes for the user's own Services.
// It labels them, so that destroy finds them in a dead cluster, and says why a Service has none.
func (f Workflow) WatchBalancers(ctx context.Context) {
	jobs := f.NewJobs(ctx, finding.HetznerUnavailable)
	defer jobs.Wait()
	services := make(chan []kube.Service, 1)
	var known []kube.Service
	f.Reconcile(ctx, BalancersSource, func(w clusterstate.World) observed.Report {
		if w.Kubernetes.Up && !w.Spec.ServiceLB() {
			jobs.Once("list", fmt.Sprint(w.Now.Truncate(servicesEvery).Unix()), func(ctx context.Context) error {
				// A failure is left for the probe of the API server to report.
				if listed, err := w.Kubernetes.Cluster.LoadBalancers(ctx); err == nil {
					select {
					case services <- listed:
					default:
					}
				}
				return nil
			})
		}
		if every := balancersEvery(w); every > 0 {
			jobs.Once("api", fmt.Sprint(w.Now.Truncate(every).Unix()), func(ctx context.Context) error {
				f.ObserveBalancers(ctx)
				return nil
			})
		}
		select {
		case known = <-services:
		default:
		}
		report := observed.Report{Attempt: w.GetAttempt()}
		for _, service := range known {
			if len(service.Addresses) > 0 {
				// Its first addresses may still be those of ServiceLB.
				jobs.Once(service.UID, fmt.Sprint(service.Addresses, w.GetInfrastructure().GetServiceBalancers()), func(ctx context.Context) error {
					targets, err := provision.ServiceTargets(ctx, f.Hetzner(), w.Spec, w.Record, service.UID)
					if err != nil || len(targets.Addresses) == 0 {
						return err
					}
					return f.admitToHosts(ctx, w, targets.Addresses[0])
				})
			} else if complaint := withoutBalancer(service); complaint != nil && w.Kubernetes.Up {
				report.Findings = append(report.Findings, complaint)
			}
		}
		// The CCM creates a load balancer first, and may then fail for good. Each of its attempts leaves an event.
		if uids, events := withoutAddress(known); len(uids) > 0 && w.Kubernetes.Up {
			jobs.Once("claim", fmt.Sprint(uids, events, w.Now.Truncate(claimEvery).Unix()), func(ctx context.Context) error {
				return provision.ClaimBalancers(ctx, f.Hetzner(), w.Spec, w.Record, uids)
			})
		}
		jobs.Keep(func(name string) bool {
			return name == "list" || name == "api" || name == "claim" || slices.ContainsFunc(known, func(s kube.Service) bool { return s.UID == name })
		})
		return report
	})
}

// admitToHosts lets a new load balancer through the dedicated servers' firewalls. The next apply drops those that are gone.
func (f Workflow) admitToHosts(ctx context.Context, w clusterstate.World, address string) error {
	if !firewall.BalancersPassHosts(w.Spec) || address == "" || slices.Contains(w.GetInfrastructure().GetServiceBalancers(), address) {
		return nil
	}
	return f.Store.Update(ctx, func(next *hkctlv1.Record) error {
		if known := next.GetInfrastructure(); known != nil && !slices.Contains(known.GetServiceBalancers(), address) {
			known.ServiceBalancers = append(known.ServiceBalancers, address)
		}
		return nil
	})
}

// balancersEvery is how often the load balancers are looked at unasked, or zero.
func balancersEvery(w clusterstate.World) time.Duration {
	switch {
	case w.Spec.API.LoadBalancer.Enabled:
		return apiBalancerEvery
	case w.Spec.Monitored():
		return ingressBalancerEvery
	}
	return 0
}

// withoutAddress returns the UIDs of the Services that have no address, and how many events they have had.
func withoutAddress(services []kube.Service) (uids []string, events int) {
	for _, service := range services {
		if len(service.Addresses) == 0 {
			uids = append(uids, service.UID)
			for _, event := range service.Events {
				events += event.Count
			}
		}
	}
	return uids, events
}

// withoutBalancer is a warning, since the Service is not part of the cluster file.
func withoutBalancer(service kube.Service) *hkctlv1.Finding {
	// The CCM fails once or twice while nodes are still being attached.
	const repeats = 3
	for _, event := range slices.Backward(service.Events) {
		if event.Warning && event.Count >= repeats {
			f := finding.ServiceNoLoadBalancer.Newf("the Service %s/%s has no load balancer", service.Namespace, service.Name)
			f.Severity, f.Evidence = hkctlv1.Severity_SEVERITY_WARNING, []string{event.Reason + ": " + event.Message}
			return f
		}
	}
	return nil
}

// restartForNewBalancer queues the control planes when the API's load balancer was made anew.
// k3s reads the addresses for its certificate only at its start.
func restartForNewBalancer(r *hkctlv1.Record, now *hkctlv1.LoadBalancer) {
	if was := r.GetInfrastructure().GetApiLoadBalancer(); was == nil || now == nil || was.GetId() == now.GetId() {
		return
	}
	for name, n := range r.GetNodes() {
		if node.IsControlPlane(n) && node.PhaseOf(n) == node.InService {
			taskqueue.Add(r, &hkctlv1.Task{Node: name, Kind: hkctlv1.TaskKind_TASK_KIND_RESTART})
		}
	}
}
