package kubemodel

import (
	"cmp"
	"context"
	"errors"
	"fmt"
	"slices"
	"time"

	"golang.org/x/sync/errgroup"

	"github.com/hkctl/hkctl/controller/kube"
	"github.com/hkctl/hkctl/lab/ccm"
	"github.com/hkctl/hkctl/lab/internal/broadcast"
)

const (
	// ccmRetry is how soon the CCM asks Hetzner the same question again.
	ccmRetry = 5 * time.Second
	// addressRefresh is how often it reads its nodes' addresses again.
	addressRefresh = 5 * time.Minute
	ccmParallel    = 16
	excludedLabel  = "node.kubernetes.io/exclude-from-external-load-balancers"
)

// cloudController is the CCM's pod.
type cloudController struct {
	cluster *Cluster
	run     program
	cloud   *ccm.Cloud
	// asked is when each node or Service was last looked at.
	asked map[string]time.Time
	// synced is the state that each Service's load balancer was brought to.
	synced map[string]string
	// refreshed is when it last read addresses.
	refreshed time.Time
}

func (cc *cloudController) step(ctx context.Context) {
	run, ok := cc.cluster.findProgram(roleCCM)
	if !ok || !run.sameRun(cc.run) && !cc.start(ctx, run) {
		return
	}
	cc.syncNodes(ctx)
	cc.syncServices(ctx)
	cc.refreshAddresses(ctx)
}

// refreshAddresses asks about the CCM's own node only. A failure is logged, and ends nothing.
func (cc *cloudController) refreshAddresses(ctx context.Context) {
	if time.Since(cc.refreshed) < addressRefresh {
		return
	}
	cc.refreshed = time.Now()
	var name string
	cc.cluster.read(func() { name = cc.run.pod.Node })
	if _, err := cc.cloud.Instance(ctx, name, ""); err != nil {
		line := fmt.Sprintf("E%s       1 node_controller.go:285] Error getting instance metadata for node addresses: %v", time.Now().Format("0102 15:04:05.000000"), err)
		cc.cluster.read(func() { cc.run.pod.Log = []string{line} })
	}
}

func (cc *cloudController) start(ctx context.Context, run program) bool {
	cloud, err := ccm.Connect(ctx, func(name string) string {
		switch {
		case name == "HCLOUD_TOKEN":
			return string(run.secret["token"])
		case name == "HCLOUD_NETWORK" && run.template.HostNetwork:
			return string(run.secret["network"])
		}
		return run.template.Env[name]
	}, run.machine.Transport())
	if !cc.cluster.started(run, err, ccm.StartFailure) {
		return false
	}
	cc.run, cc.cloud, cc.asked, cc.synced = run, cloud, map[string]time.Time{}, map[string]string{}
	cc.refreshed = time.Now()
	return true
}

func (cc *cloudController) due(subject string) bool {
	if time.Since(cc.asked[subject]) < ccmRetry {
		return false
	}
	cc.asked[subject] = time.Now()
	return true
}

func isUninitialized(t kube.Taint) bool { return t.Key == kube.TaintUninitialized }

// syncNodes initialises new nodes, and deletes those whose servers are gone.
func (cc *cloudController) syncNodes(ctx context.Context) {
	var pending []node
	cc.cluster.read(func() {
		for name, n := range cc.cluster.Nodes {
			if (!n.Down.IsZero() || slices.ContainsFunc(n.Node.Taints, isUninitialized)) && cc.due(name+n.Node.Created.String()) {
				pending = append(pending, *n)
			}
		}
	})
	var lookups errgroup.Group
	lookups.SetLimit(ccmParallel)
	for _, n := range pending {
		lookups.Go(func() error {
			instance, err := cc.cloud.Instance(ctx, n.Node.Name, n.Node.ProviderID)
			switch {
			case errors.Is(err, ccm.ErrNoServer) && !n.Down.IsZero():
				cc.cluster.RemoveNode(n.Node.Name)
			case err == nil && instance.CheckNodeIP(n.IP) == nil:
				cc.cluster.initialise(n.Node.Name, instance)
			}
			return nil
		})
	}
	_ = lookups.Wait() // A failed lookup is repeated when it is due again.
}

func (c *Cluster) initialise(name string, instance ccm.Instance) {
	c.read(func() {
		if n := c.Nodes[name]; n != nil && slices.ContainsFunc(n.Node.Taints, isUninitialized) {
			next := kube.NodeChange{SetLabels: instance.Labels, RemoveTaints: []kube.Taint{{Key: kube.TaintUninitialized, Effect: noSchedule}}}.Apply(n.Node)
			next.ProviderID = instance.ProviderID
			c.replace(n, next)
		}
	})
}

func (cc *cloudController) syncServices(ctx context.Context) {
	c := cc.cluster
	var services []service
	var targets []string
	c.read(func() {
		for _, s := range c.Services {
			services = append(services, *s)
		}
		for _, n := range c.Nodes {
			if _, excluded := n.Node.Labels[excludedLabel]; !excluded && n.Node.Initialised() {
				targets = append(targets, n.Node.ProviderID)
			}
		}
	})
	slices.Sort(targets)
	for _, s := range services {
		want := fmt.Sprint(s.Deleted, s.Balanced, s.Annotations, s.Ports, s.FirstNodePort, targets)
		if !cc.cloud.BalancersEnabled() || cc.synced[s.UID] == want || s.Failure != "" && !cc.due(s.UID) {
			continue
		}
		addresses, err := cc.syncService(ctx, s, targets)
		c.write(func() {
			switch now := c.Services[s.Object.String()]; {
			case err != nil:
				now.Failure = err.Error()
			case s.Deleted && now.Deleted:
				delete(c.Services, s.Object.String())
			default:
				cc.synced[s.UID], now.Addresses, now.Failure = want, addresses, ""
			}
		})
		// Nodes that join together share one update, which spares the rate limit.
		broadcast.Sleep(ctx, min(time.Duration(len(targets))*settle, ccmRetry))
	}
}

func (cc *cloudController) syncService(ctx context.Context, s service, targets []string) (addresses []string, err error) {
	if s.Deleted || !s.Balanced {
		return nil, cc.cloud.DeleteBalancer(ctx, s.forCCM())
	}
	ingress, err := cc.cloud.EnsureBalancer(ctx, s.forCCM(), targets)
	for _, i := range ingress {
		addresses = append(addresses, cmp.Or(i.IP, i.Hostname))
	}
	return addresses, err
}
