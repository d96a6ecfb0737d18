package kubemodel

import (
	"context"
	"fmt"
	"maps"
	"slices"
	"strconv"
	"sync/atomic"
	"time"

	"github.com/hkctl/hkctl/controller/kube"
	"github.com/hkctl/hkctl/lab/internal/broadcast"
	"github.com/hkctl/hkctl/lab/internal/latency"
)

const maxSecretBytes = 1 << 20

// These are of an API server on the same machine, which may be busy or have just started.
var (
	connectTime = latency.Range{Min: 20 * time.Millisecond, Max: time.Second}
	// legTime passes before a request's effect, and again before its answer.
	legTime = latency.Range{Min: time.Millisecond, Max: 20 * time.Millisecond}
	// listTime is for an informer to fill its cache, at its start and after an outage.
	listTime = latency.Range{Min: 500 * time.Millisecond, Max: 3 * time.Second}
)

// Client is a connection to an API server. It implements kube.Cluster.
type Client struct {
	// Reach returns the cluster that the API server serves now, or why it does not answer.
	Reach func(context.Context) (*Cluster, error)
	// Machine is where the client runs.
	Machine Machine
	// Latency may be nil.
	Latency *latency.Source

	connected atomic.Bool
}

var _ kube.Cluster = (*Client)(nil)

// send takes a request to the API server. A refusal comes at once, and the next request must connect again.
func (client *Client) send(ctx context.Context) (*Cluster, error) {
	c, err := client.Reach(ctx)
	if err == nil && client.Latency != nil {
		if !client.connected.Load() {
			client.Latency.Wait(ctx, connectTime)
		}
		client.Latency.Wait(ctx, legTime)
		c, err = client.Reach(ctx)
	}
	if ctx.Err() == nil {
		client.connected.Store(err == nil)
	}
	return c, err
}

// get runs one request under the cluster's lock.
func get[T any](ctx context.Context, client *Client, request func(*Cluster) (T, error)) (result T, err error) {
	c, err := client.send(ctx)
	if err == nil {
		c.read(func() { result, err = request(c) })
		client.Latency.Wait(ctx, legTime)
	}
	return result, err
}

// put is get for a request that writes.
func put[T any](ctx context.Context, client *Client, request func(*Cluster) (T, error)) (T, error) {
	return get(ctx, client, func(c *Cluster) (T, error) {
		defer c.changed.Notify()
		return request(c)
	})
}

func (client *Client) do(ctx context.Context, request func(*Cluster) error) error {
	_, err := put(ctx, client, func(c *Cluster) (struct{}, error) { return struct{}{}, request(c) })
	return err
}

func notFound(kind, name string) error { return fmt.Errorf("%s %q: %w", kind, name, kube.ErrNotFound) }

func (c *Cluster) nextVersion() string {
	c.Revision++
	return strconv.FormatInt(c.Revision, 10)
}

// Identity implements kube.Cluster.
func (client *Client) Identity(ctx context.Context) (string, error) {
	return get(ctx, client, func(c *Cluster) (string, error) { return c.UID, nil })
}

func cloneSecret(s kube.Secret) kube.Secret {
	s.Labels, s.Annotations, s.Data = maps.Clone(s.Labels), maps.Clone(s.Annotations), maps.Clone(s.Data)
	for name, value := range s.Data {
		s.Data[name] = slices.Clone(value)
	}
	return s
}

// GetSecret implements kube.Secrets.
func (client *Client) GetSecret(ctx context.Context, namespace, name string) (kube.Secret, error) {
	return get(ctx, client, func(c *Cluster) (kube.Secret, error) {
		s, ok := c.Secrets[key(namespace, name)]
		if !ok {
			return s, notFound("secret", name)
		}
		return cloneSecret(s), nil
	})
}

// PutSecret implements kube.Secrets.
func (client *Client) PutSecret(ctx context.Context, s kube.Secret) (kube.Secret, error) {
	return put(ctx, client, func(c *Cluster) (kube.Secret, error) {
		size := 0
		for _, value := range s.Data {
			size += len(value)
		}
		if size > maxSecretBytes {
			return kube.Secret{}, fmt.Errorf("secret %q is invalid: data: Too long: may not be more than %d bytes", s.Name, maxSecretBytes)
		}
		if c.Secrets[key(s.Namespace, s.Name)].Version != s.Version {
			return kube.Secret{}, fmt.Errorf("secret %q: %w", s.Name, kube.ErrConflict)
		}
		s.Version = c.nextVersion()
		c.Secrets[key(s.Namespace, s.Name)] = cloneSecret(s)
		return s, nil
	})
}

// SecretNames implements kube.Secrets.
func (client *Client) SecretNames(ctx context.Context, namespace, label string) ([]string, error) {
	return get(ctx, client, func(c *Cluster) (names []string, _ error) {
		for _, s := range c.Secrets {
			if _, labelled := s.Labels[label]; labelled && s.Namespace == namespace {
				names = append(names, s.Name)
			}
		}
		slices.Sort(names)
		return names, nil
	})
}

// DeleteSecret implements kube.Secrets.
func (client *Client) DeleteSecret(ctx context.Context, namespace, name string) error {
	return client.do(ctx, func(c *Cluster) error {
		delete(c.Secrets, key(namespace, name))
		return nil
	})
}

// GetLease implements kube.Leases.
func (client *Client) GetLease(ctx context.Context, namespace, name string) (kube.Lease, error) {
	return get(ctx, client, func(c *Cluster) (kube.Lease, error) {
		lease, ok := c.Leases[key(namespace, name)]
		if !ok {
			return lease, notFound("lease", name)
		}
		return lease, nil
	})
}

// PutLease implements kube.Leases.
func (client *Client) PutLease(ctx context.Context, lease kube.Lease) (kube.Lease, error) {
	return get(ctx, client, func(c *Cluster) (kube.Lease, error) {
		if c.Leases[key(lease.Namespace, lease.Name)].Version != lease.Version {
			return kube.Lease{}, fmt.Errorf("lease %q: %w", lease.Name, kube.ErrConflict)
		}
		lease.Version, lease.Duration = c.nextVersion(), lease.Duration.Truncate(time.Second)
		c.Leases[key(lease.Namespace, lease.Name)] = lease
		return lease, nil
	})
}

// WatchNodes implements kube.Nodes.
func (client *Client) WatchNodes(ctx context.Context, changed func([]kube.Node)) error {
	var told *Cluster
	var revision int64
	for running, listed := true, false; running; {
		var wake <-chan struct{}
		var nodes []kube.Node
		c, err := client.Reach(ctx)
		if err == nil && !listed {
			client.Latency.Wait(ctx, listTime)
			c, err = client.Reach(ctx)
		}
		if listed = err == nil; listed {
			c.read(func() {
				if wake = c.Changed(); c != told || c.nodeRevision != revision {
					told, revision, nodes = c, c.nodeRevision, c.sortedNodes()
				}
			})
		}
		if nodes != nil {
			changed(nodes)
		}
		running = broadcast.Sleep(ctx, 2*settle) && broadcast.Wait(ctx, tick, wake)
	}
	return ctx.Err()
}

func (client *Client) onNode(ctx context.Context, name string, request func(*Cluster, *node) error) error {
	return client.do(ctx, func(c *Cluster) error {
		if n := c.Nodes[name]; n != nil {
			return request(c, n)
		}
		return notFound("node", name)
	})
}

// UpdateNode implements kube.Nodes.
func (client *Client) UpdateNode(ctx context.Context, name string, change kube.NodeChange) error {
	return client.onNode(ctx, name, func(c *Cluster, n *node) error {
		c.change(n, change)
		return nil
	})
}

// DeleteNode implements kube.Nodes.
func (client *Client) DeleteNode(ctx context.Context, name string) error {
	c, err := client.send(ctx)
	if err == nil {
		c.read(func() { c.reportNodeDeleted(name) })
		c.RemoveNode(name)
	}
	return err
}

func (client *Client) setCordon(ctx context.Context, name string, cordoned bool) error {
	return client.onNode(ctx, name, func(c *Cluster, n *node) error {
		next := n.Node
		next.Unschedulable = cordoned
		c.replace(n, next)
		n.duty.nowhereToGo = cordoned && (n.duty.nowhereToGo || !c.podsFitElsewhere(n))
		return nil
	})
}

// RequestReport implements kube.Nodes.
func (client *Client) RequestReport(ctx context.Context, name string) error {
	return client.onNode(ctx, name, func(_ *Cluster, n *node) error {
		if due := time.Now().Add(statusSync); due.Before(n.reportDue) {
			n.reportDue = due
		}
		return nil
	})
}

// Cordon implements kube.Nodes.
func (client *Client) Cordon(ctx context.Context, name string) error {
	return client.setCordon(ctx, name, true)
}

// Uncordon implements kube.Nodes.
func (client *Client) Uncordon(ctx context.Context, name string) error {
	return client.setCordon(ctx, name, false)
}

// Drain implements kube.Nodes.
func (client *Client) Drain(ctx context.Context, name string, options kube.DrainOptions) error {
	if err := client.Cordon(ctx, name); err != nil {
		return err
	}
	for started := time.Now(); ; {
		stuck := false
		err := client.onNode(ctx, name, func(c *Cluster, n *node) error {
			for _, w := range c.Workloads {
				w.Pods = slices.DeleteFunc(w.Pods, func(p *pod) bool { return p.Node == name })
			}
			stuck = c.faults.StuckDrains[name]
			n.duty.drained = !stuck && n.Node.Unschedulable
			return nil
		})
		switch {
		case err != nil || !stuck:
			return err
		case options.Timeout > 0 && time.Since(started) >= options.Timeout:
			return &kube.DrainError{Node: name, Blockers: []kube.DrainBlocker{{Namespace: "default", Pod: "database-0", Budget: "database"}}}
		case !broadcast.Sleep(ctx, tick):
			return ctx.Err()
		}
	}
}

// LastReplicas implements kube.Nodes. The model has no Longhorn volumes.
func (client *Client) LastReplicas(ctx context.Context, _ string) ([]string, error) {
	_, err := client.send(ctx)
	return nil, err
}
