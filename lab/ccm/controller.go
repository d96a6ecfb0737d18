package ccm

import (
	"context"
	"errors"
	"fmt"
	"net"
	"net/http"
	"slices"
	"strings"
	"time"

	"github.com/hkctl/hkctl/lab/k3s/kube"
)

const (
	shutdownTaint    = "node.cloudprovider.kubernetes.io/shutdown"
	cleanupFinalizer = "service.kubernetes.io/load-balancer-cleanup"
	excludeLabel     = "node.kubernetes.io/exclude-from-external-load-balancers"

	// retryAfter is the life of the real CCM's cache, and so its pace against the rate limit.
	retryAfter = 10 * time.Second
)

// controller is one loop over Kubernetes. It is not safe for concurrent use.
type controller struct {
	cloud *Cloud
	api   *kube.Client
	// attempts keeps a loop that wakes at every change from calling Hetzner as often.
	attempts map[string]attempt
}

type attempt struct {
	input  string
	failed bool
	at     time.Time
}

// once runs work when its input has changed, and otherwise only to retry a failure.
func (c *controller) once(key, input string, work func() error) error {
	if last, ok := c.attempts[key]; ok && last.input == input && (!last.failed || time.Since(last.at) < retryAfter) {
		return nil
	}
	err := work()
	if kube.IsStatus(err, http.StatusConflict) { // We were behind; the change that we missed wakes the loop.
		return nil
	}
	c.attempts[key] = attempt{input, err != nil, time.Now()}
	return err
}

func (c *controller) syncNodes(ctx context.Context, clusterCIDR *net.IPNet) error {
	nodes, err := kube.List[kube.Node](ctx, c.api, kube.Nodes)
	if err != nil {
		return err
	}
	var errs []error
	var routes strings.Builder
	for _, n := range nodes {
		errs = append(errs, c.syncNode(ctx, n))
		fmt.Fprintln(&routes, n.Spec.PodCIDR, n.Spec.ProviderID)
	}
	if clusterCIDR != nil {
		errs = append(errs, c.once("routes", routes.String(), func() error { return c.cloud.SyncRoutes(ctx, clusterCIDR, nodes) }))
	}
	return errors.Join(errs...)
}

func (c *controller) syncNode(ctx context.Context, n kube.Node) error {
	var err error
	if n.HasTaint(kube.Uninitialized) {
		err = c.once("initialize "+n.Meta.UID, "", func() error { return c.initialize(ctx, n) })
	}
	switch {
	case !n.Ready():
		period := time.Now().Truncate(retryAfter).String()
		return errors.Join(err, c.once("check "+n.Meta.UID, period, func() error { return c.checkServer(ctx, n) }))
	case n.HasTaint(shutdownTaint):
		return errors.Join(err, kube.Patch(ctx, c.api, kube.NodePath(n.Meta.Name), withoutTaint(n, shutdownTaint)))
	}
	return err
}

func withoutTaint(n kube.Node, key string) kube.Node {
	taints := slices.DeleteFunc(append([]kube.Taint{}, n.Spec.Taints...), func(t kube.Taint) bool { return t.Key == key })
	return kube.Node{Meta: kube.Meta{ResourceVersion: n.Meta.ResourceVersion}, Spec: kube.NodeSpec{Taints: taints}}
}

func (c *controller) initialize(ctx context.Context, n kube.Node) error {
	name, path := n.Meta.Name, kube.NodePath(n.Meta.Name)
	instance, err := c.cloud.Instance(ctx, name, n.Spec.ProviderID)
	if err != nil {
		return fmt.Errorf("error syncing '%s': failed to get instance metadata for node %[1]s: %w, requeuing", name, err)
	}
	nodeIP, _, _ := strings.Cut(n.Meta.Annotations["alpha.kubernetes.io/provided-node-ip"], ",")
	if err := instance.CheckNodeIP(nodeIP); err != nil {
		return fmt.Errorf("error syncing '%s': failed to get node modifiers from cloud provider: provided node ip for node %[1]q is not valid: %w, requeuing", name, err)
	}
	if err := kube.Patch(ctx, c.api, path+"/status", kube.Node{Status: kube.NodeStatus{Addresses: instance.Addresses}}); err != nil {
		return err
	}
	if n, err = kube.Get[kube.Node](ctx, c.api, path); err != nil {
		return err
	}
	patch := withoutTaint(n, kube.Uninitialized)
	patch.Spec.ProviderID, patch.Meta.Labels = instance.ProviderID, instance.Labels
	if err := kube.Patch(ctx, c.api, path, patch); err != nil {
		return err
	}
	log('I', "Successfully initialized node "+name+" with cloud provider")
	return nil
}

// checkServer deletes a Node whose server is gone, and taints one whose server is off.
func (c *controller) checkServer(ctx context.Context, n kube.Node) error {
	instance, err := c.cloud.Instance(ctx, n.Meta.Name, n.Spec.ProviderID)
	switch {
	case errors.Is(err, ErrNoServer):
		log('I', "deleting node since it is no longer present in cloud provider: "+n.Meta.Name)
		return c.api.Delete(ctx, kube.NodePath(n.Meta.Name))
	case err == nil && instance.Off && !n.HasTaint(shutdownTaint):
		patch := withoutTaint(n, shutdownTaint)
		patch.Spec.Taints = append(patch.Spec.Taints, kube.Taint{Key: shutdownTaint, Effect: "NoSchedule"})
		return kube.Patch(ctx, c.api, kube.NodePath(n.Meta.Name), patch)
	}
	return err
}

func (c *controller) syncServices(ctx context.Context) error {
	nodes, nodesErr := kube.List[kube.Node](ctx, c.api, kube.Nodes)
	services, err := kube.List[kube.Service](ctx, c.api, kube.Services)
	if err = errors.Join(nodesErr, err); err != nil {
		return err
	}
	var targets []string
	for _, n := range nodes {
		if _, excluded := n.Meta.Labels[excludeLabel]; !excluded && n.Spec.ProviderID != "" && n.Meta.DeletionTimestamp == "" {
			targets = append(targets, n.Spec.ProviderID)
		}
	}
	for _, s := range services {
		input := fmt.Sprint(s.Spec, s.Meta.Annotations, s.Meta.DeletionTimestamp, targets)
		err = errors.Join(err, c.once("service "+s.Meta.UID, input, func() error { return c.syncService(ctx, s, targets) }))
	}
	return err
}

func (c *controller) syncService(ctx context.Context, s kube.Service, targets []string) error {
	wanted, held := s.WantsLoadBalancer(), slices.Contains(s.Meta.Finalizers, cleanupFinalizer)
	if held && !wanted {
		if err := c.cloud.DeleteBalancer(ctx, s); err != nil {
			return c.report(ctx, s, fmt.Errorf("failed to delete load balancer: %w", err))
		}
	}
	if held != wanted {
		if err := kube.Patch(ctx, c.api, s.Path(), kube.Service{Meta: s.Meta.SetFinalizer(cleanupFinalizer, wanted)}); err != nil {
			return err
		}
	}
	if !wanted {
		return nil
	}
	addresses, err := c.cloud.EnsureBalancer(ctx, s, targets)
	if err != nil {
		return c.report(ctx, s, fmt.Errorf("failed to ensure load balancer: %w", err))
	}
	return kube.Patch(ctx, c.api, s.Path()+"/status", kube.WithIngress(addresses))
}

type event struct {
	Meta           kube.Meta `json:"metadata"`
	InvolvedObject struct {
		kube.Meta
		Kind string `json:"kind"`
	} `json:"involvedObject"`
	Type          string `json:"type"`
	Reason        string `json:"reason"`
	Message       string `json:"message"`
	Count         int    `json:"count"`
	LastTimestamp string `json:"lastTimestamp"`
}

// report records a failure as an event of the Service, and returns it.
func (c *controller) report(ctx context.Context, s kube.Service, failure error) error {
	now := time.Now()
	e := event{
		Meta: kube.Meta{Name: fmt.Sprintf("%s.%x", s.Meta.Name, now.UnixNano())}, Count: 1, LastTimestamp: now.UTC().Format(time.RFC3339),
		Type: "Warning", Reason: "SyncLoadBalancerFailed", Message: "Error syncing load balancer: " + failure.Error(),
	}
	e.InvolvedObject.Kind, e.InvolvedObject.Meta = "Service", kube.Meta{Name: s.Meta.Name, Namespace: s.Meta.Namespace, UID: s.Meta.UID}
	return errors.Join(failure, kube.Create(ctx, c.api, "/api/v1/namespaces/"+s.Meta.Namespace+"/events", e))
}
