// Package provision makes a cluster's resources at Hetzner match its spec.
//
// Every function looks first and writes only what differs, and can be killed
// and run again. A resource is the cluster's if it carries the cluster's ID;
// a name alone proves nothing. Errors carry findings.
//
// A loss needs its approval. Without that the resource stays as it is, and the next plan shows the loss.
package provision

import (
	"cmp"
	"context"
	"fmt"
	"maps"
	"slices"
	"strings"
	"time"

	"github.com/hetznercloud/hcloud-go/v2/hcloud"

	"github.com/hkctl/hkctl/controller/internal/adapter/hetznerapi"
	"github.com/hkctl/hkctl/controller/internal/base/sleep"
	"github.com/hkctl/hkctl/controller/internal/model/finding"
	"github.com/hkctl/hkctl/controller/internal/model/firewall"
	"github.com/hkctl/hkctl/controller/internal/model/hetznerdata"
	"github.com/hkctl/hkctl/controller/internal/model/loss"
	"github.com/hkctl/hkctl/controller/internal/model/node"
	"github.com/hkctl/hkctl/controller/internal/model/spec"
	hkctlv1 "github.com/hkctl/hkctl/proto/hkctl/v1"
)

// Ensure makes the network, the firewall, the SSH key and the API's load
// balancer match the spec. Lock must have succeeded once before: a project that
// holds nothing of the cluster is refused, so that neither a token of another
// project nor a controller that outlives a destroy builds a second one.
func Ensure(ctx context.Context, client *hetznerapi.Client, cluster *spec.Cluster, clusterID string, approval loss.Approval) (*hkctlv1.Infrastructure, error) {
	return newPass(client, cluster, clusterID).approving(approval).ensure(ctx)
}

// EnsureForServers does the part of a first Ensure that servers cannot be ordered without. It creates
// the API's load balancer, so that a quota shows before any server is billed, but does not set it up.
func EnsureForServers(ctx context.Context, client *hetznerapi.Client, cluster *spec.Cluster, clusterID string) (*hkctlv1.Infrastructure, error) {
	p := newPass(client, cluster, clusterID)
	p.bareBalancer = true
	return p.ensure(ctx)
}

// EnsureMissing is Ensure for a spec that may be older than what Hetzner has. It creates what is missing, and leaves the rest as it is.
func EnsureMissing(ctx context.Context, client *hetznerapi.Client, cluster *spec.Cluster, clusterID string) (*hkctlv1.Infrastructure, error) {
	p := newPass(client, cluster, clusterID)
	p.created = map[string]bool{}
	return p.ensure(ctx)
}

// CreateDetail is the detail of a change that creates a resource.
const CreateDetail = "create it"

// Drift returns, with reads only, what Ensure and EnsureServer would put back.
// Give it the spec that was last applied, and the result of ListServers.
func Drift(ctx context.Context, client *hetznerapi.Client, cluster *spec.Cluster, clusterID string, record *hkctlv1.Record, servers []*hetznerapi.Server) ([]*hkctlv1.Change, error) {
	p := newPass(client, cluster, clusterID)
	p.dry = true
	if _, err := p.ensure(ctx); err != nil {
		return nil, err
	}
	listed := map[int64]*hetznerapi.Server{}
	for _, server := range servers {
		listed[server.GetId()] = server
	}
	sorted := slices.SortedFunc(maps.Values(record.GetNodes()), node.Compare)
	holders := node.Holders(sorted)
	holds := func(n *hkctlv1.NodeRecord) bool { return holders[node.SlotIDOf(n)] == n }
	for _, n := range sorted {
		pool, ok := hetznerdata.Pool(cluster, n.GetPool())
		// A server that has yet to join is still being set up, which is not drift.
		if server := listed[n.GetServer().GetId()]; ok && server != nil && node.HasJoined(n) && !node.IsLeaving(n) {
			if _, err := p.ensureServer(ctx, record.GetInfrastructure(), pool, server, n, Tenancy{Slot: node.SlotOf(record, n), Waits: !holds(n)}); err != nil {
				return nil, err
			}
		}
	}
	return p.changes, nil
}

// pass is one look at the project. A dry one notes its changes and makes none,
// so that a plan and an apply cannot disagree.
type pass struct {
	client   *hetznerapi.Client
	api      *hcloud.Client
	cluster  *spec.Cluster
	id       string
	approval loss.Approval
	dry      bool
	changes  []*hkctlv1.Change
	// bareBalancer is set by EnsureForServers.
	bareBalancer bool
	// created, if not nil, names the resources that the pass has made, and it changes no other.
	created map[string]bool
}

func newPass(client *hetznerapi.Client, cluster *spec.Cluster, clusterID string) *pass {
	return &pass{client: client, api: client.API, cluster: cluster, id: clusterID}
}

func (p *pass) approving(approval loss.Approval) *pass {
	p.approval = approval
	return p
}

// step is a write that may be needed. Its detail is a command, such as "attach it".
type step struct {
	needed bool
	detail string
	do     func() error
}

func (p *pass) run(kind, name string, steps ...step) error {
	for _, s := range steps {
		if s.needed && s.detail == CreateDetail && p.created != nil {
			p.created[kind+" "+name] = true
		}
		switch {
		case !s.needed, p.created != nil && !p.created[kind+" "+name]:
		case p.dry:
			p.changes = append(p.changes, &hkctlv1.Change{Disruption: hkctlv1.Disruption_DISRUPTION_LIVE, Kind: kind, Name: name, Detail: s.detail, Drift: true})
		default:
			if err := s.do(); err != nil {
				return hetznerapi.Explain(err, "%s %q: %s", strings.TrimSuffix(kind, "-setting"), name, s.detail)
			}
		}
	}
	return nil
}

func (p *pass) ensure(ctx context.Context) (*hkctlv1.Infrastructure, error) {
	network, err := p.findNetwork(ctx)
	if err != nil {
		return nil, err
	}
	wall, err := p.findFirewall(ctx)
	if err != nil {
		return nil, err
	}
	if wall == nil && (network == nil || !hetznerdata.OwnsNetwork(p.cluster)) {
		// A second look, because one empty listing proves nothing.
		if id, err := Find(ctx, p.client, p.cluster.Name); err != nil {
			return nil, err
		} else if id != p.id {
			return nil, finding.WrongProject.Errorf("the token's project has no network or firewall of cluster %q (ID %s)", p.cluster.Name, p.id)
		}
	}
	result := &hkctlv1.Infrastructure{}
	if network, err = p.ensureNetwork(ctx, network, result); err != nil {
		return nil, err
	}
	balancers, err := listBalancers(ctx, p.client, hetznerdata.Selector(p.id))
	if err != nil {
		return nil, err
	}
	if result.FirewallId, err = p.ensureFirewall(ctx, wall, balancers); err != nil {
		return nil, err
	}
	if result.SshKeyId, err = p.ensureKey(ctx); err != nil {
		return nil, err
	}
	if result.ApiLoadBalancer, err = p.ensureBalancer(ctx, balancers, network); err != nil {
		return nil, err
	}
	if result.OtherMembers, err = p.otherMembers(ctx, network, result.GetApiLoadBalancer()); err != nil {
		return nil, err
	}
	for _, balancer := range balancers {
		if most := uint32(balancer.LoadBalancerType.MaxTargets); !isAPIBalancer(balancer) {
			result.MaxTargets = min(cmp.Or(result.MaxTargets, most), most)
		}
		if address := hetznerapi.Address(balancer.PublicNet.IPv4.IP); address != "" && !isAPIBalancer(balancer) && firewall.BalancersPassHosts(p.cluster) {
			result.ServiceBalancers = append(result.ServiceBalancers, address)
		}
		if addon, isIngress := balancerOf(balancer).IngressOf(p.cluster.Name, p.id); isIngress {
			if err := p.ensureIngressBalancer(ctx, balancer, addon, balancer.Labels[hetznerdata.LabelServiceUID]); err != nil {
				return nil, err
			}
			if err := cmp.Or(p.ensureIngressType(ctx, balancer, addon), p.planIngressRepairs(balancer, addon)); err != nil {
				return nil, err
			}
		}
	}
	return result, p.ensureProtections(ctx)
}

// labels returns the cluster's labels over the given ones.
func (p *pass) labels(extras ...map[string]string) map[string]string {
	labels := map[string]string{}
	for _, extra := range extras {
		maps.Copy(labels, extra)
	}
	labels[hetznerdata.LabelCluster], labels[hetznerdata.LabelName] = p.id, p.cluster.Name
	return labels
}

// createAttempts bounds the repeats of a create whose outcome is unknown.
const createAttempts = 3

// creation makes a resource whose name is unique in the project.
type creation[T any] struct {
	kind, name string
	create     func() (*T, error)
	byName     func(context.Context, string) (*T, *hcloud.Response, error)
	labels     func(*T) map[string]string
}

// run creates the resource, or adopts the one that an earlier attempt made.
// After an unknown outcome it looks before it tries again.
func (c creation[T]) run(ctx context.Context, clusterID string) (*T, error) {
	for attempt := 1; ; attempt++ {
		made, err := c.create()
		if err == nil {
			return made, nil
		}
		taken := hetznerapi.Code(err) == hcloud.ErrorCodeUniquenessError
		failure := hetznerapi.Explain(err, "create %s %q", c.kind, c.name)
		if !taken && !hetznerapi.Uncertain(err) || ctx.Err() != nil {
			return nil, failure
		}
		found, _, err := c.byName(ctx, c.name)
		switch {
		case err != nil:
			return nil, hetznerapi.Explain(err, "look for %s %q", c.kind, c.name)
		case found != nil && hetznerdata.Owned(c.labels(found), clusterID):
			return found, nil
		case found != nil:
			return nil, nameTaken(c.kind, c.name, c.labels(found))
		case attempt == createAttempts && taken:
			return nil, finding.HetznerUnavailable.Errorf("Hetzner says that the name of %s %q is in use, but does not list it", c.kind, c.name)
		case attempt == createAttempts:
			return nil, failure
		}
		if err := sleep.OrFail(ctx, time.Duration(attempt)*time.Second); err != nil {
			return nil, fmt.Errorf("create %s %q: %w", c.kind, c.name, err)
		}
	}
}

func nameTaken(kind, name string, labels map[string]string) error {
	if other := labels[hetznerdata.LabelCluster]; other != "" {
		return finding.NameTaken.Errorf("%s %q belongs to another cluster (%q, ID %s)", kind, name, labels[hetznerdata.LabelName], other)
	}
	return finding.NameTaken.Errorf("the project already has a %s named %q that hkctl did not make", kind, name)
}

// first returns the first resource of a listing, or nil.
func first[T any](listed []*T) *T {
	if len(listed) == 0 {
		return nil
	}
	return listed[0]
}
