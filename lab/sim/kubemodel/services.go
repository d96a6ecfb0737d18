package kubemodel

import (
	"cmp"
	"context"
	"maps"
	"slices"

	"github.com/hkctl/hkctl/controller/kube"
)

const (
	balancedType  = "LoadBalancer"
	syncFailed    = "SyncLoadBalancerFailed"
	firstNodePort = 30000
	// maxServiceLBAddresses keeps a large cluster's status short.
	maxServiceLBAddresses = 10
)

type service struct {
	Object      kube.Object
	UID         string
	Balanced    bool
	Annotations map[string]string
	Ports       []int
	// FirstNodePort starts a run of node ports, one for each of Ports.
	FirstNodePort int
	Addresses     []string
	Finalizers    []string
	// Failure is the CCM's last error.
	Failure string
	// Deleted is set while the CCM has yet to remove its load balancer.
	Deleted bool
}

func (c *Cluster) setService(s service) {
	s.UID, s.FirstNodePort = newUID(), firstNodePort
	for _, other := range c.Services {
		s.FirstNodePort = max(s.FirstNodePort, other.FirstNodePort+len(other.Ports))
	}
	if old := c.Services[s.Object.String()]; old != nil && !old.Deleted {
		s.UID, s.Addresses, s.Finalizers = old.UID, old.Addresses, old.Finalizers
		if len(s.Ports) <= len(old.Ports) {
			s.FirstNodePort = old.FirstNodePort
		}
	}
	c.Services[s.Object.String()] = &s
}

// LoadBalancers implements kube.Workloads.
func (client *Client) LoadBalancers(ctx context.Context) ([]kube.Service, error) {
	return get(ctx, client, func(c *Cluster) (services []kube.Service, _ error) {
		for _, name := range slices.Sorted(maps.Keys(c.Services)) {
			if s := c.Services[name]; s.Balanced && !s.Deleted {
				services = append(services, c.statusOf(s))
			}
		}
		return services, nil
	})
}

// AnnotateService implements kube.Workloads.
func (client *Client) AnnotateService(ctx context.Context, namespace, name, key, value string) error {
	return client.do(ctx, func(c *Cluster) error {
		s := c.Services[serviceObject(namespace, name).String()]
		if s == nil {
			return notFound("service", name)
		}
		annotations := map[string]string{} // The CCM still holds the old map.
		maps.Copy(annotations, s.Annotations)
		annotations[key], s.Annotations = value, annotations
		return nil
	})
}

func (c *Cluster) statusOf(s *service) kube.Service {
	status := kube.Service{Namespace: s.Object.Namespace, Name: s.Object.Name, UID: s.UID, Addresses: s.Addresses}
	if c.ServiceLB {
		status.Addresses = nil
		for _, n := range c.sortedNodes() {
			if n.Ready && len(status.Addresses) < maxServiceLBAddresses {
				status.Addresses = append(status.Addresses, cmp.Or(c.Nodes[n.Name].IP, n.Name))
			}
		}
	}
	if len(status.Addresses) == 0 && s.Failure != "" {
		status.Events = []kube.Event{{Warning: true, Reason: syncFailed, Message: s.Failure, Count: 1}}
	}
	return status
}

// ServesNodePort reports whether a port leads, on every node, to a Service with a pod behind it.
func (c *Cluster) ServesNodePort(port int) (served bool) {
	c.read(func() {
		for _, s := range c.Services {
			if !s.Deleted && port >= s.FirstNodePort && port < s.FirstNodePort+len(s.Ports) {
				w := c.Workloads[deployment(s.Object.Namespace, s.Object.Name).String()]
				served = w == nil || slices.ContainsFunc(w.Pods, func(p *pod) bool { return p.Ready })
			}
		}
	})
	return served
}
