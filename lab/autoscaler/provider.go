package autoscaler

import (
	"cmp"
	"context"
	"errors"
	"fmt"
	"math/rand/v2"
	"net"
	"net/http"
	"slices"
	"sync"
	"time"

	"github.com/hetznercloud/hcloud-go/v2/hcloud"

	"github.com/hkctl/hkctl/lab/hetzner"
)

const (
	groupLabel      = "hcloud/node-group"
	creationTimeout = 5 * time.Minute
	maxGroupServers = 10
)

// Provider is one start of the autoscaler: it reads its environment once.
type Provider struct {
	// Groups are the node groups, in the order of their flags.
	Groups []Group
	// Quotas are for the caller to keep current.
	Quotas []Quota
	// Nodes are the names that Kubernetes knows, likewise.
	Nodes []string

	client     *hcloud.Client
	config     clusterConfig
	placements map[string]*hcloud.PlacementGroup
	// template has what every server gets.
	template hcloud.ServerCreateOpts
	// attach, if set, takes the place of the template's network.
	attach *hcloud.ServerAttachToNetworkOpts
}

// Start reads the environment, and fails where the provider would exit. Every
// request goes through api, and never to Hetzner's own endpoint.
func Start(ctx context.Context, env Environment, api http.RoundTripper) (*Provider, error) {
	if env.get("HCLOUD_TOKEN") == "" {
		return nil, errors.New("HCLOUD_TOKEN is not specified")
	}
	p := &Provider{placements: map[string]*hcloud.PlacementGroup{}, client: hcloud.NewClient(
		hcloud.WithToken(env.get("HCLOUD_TOKEN")), hcloud.WithEndpoint(cmp.Or(env.get("HCLOUD_ENDPOINT"), hetzner.Endpoint)),
		hcloud.WithHTTPClient(&http.Client{Transport: api}), hcloud.WithApplication(hetzner.UserAgent+"-autoscaler", ""),
		hcloud.WithPollOpts(hcloud.PollOpts{BackoffFunc: hcloud.ExponentialBackoff(2, 500*time.Millisecond)}),
	)}
	var public hcloud.ServerCreatePublicNet
	var errs [4]error
	p.config, errs[0] = env.config()
	p.Groups, errs[1] = env.Groups()
	public.EnableIPv4, errs[2] = env.toggle("HCLOUD_PUBLIC_IPV4")
	public.EnableIPv6, errs[3] = env.toggle("HCLOUD_PUBLIC_IPV6")
	if err := errors.Join(errs[:]...); err != nil {
		return nil, err
	}
	p.template.PublicNet = &public
	if err := errors.Join(p.findShared(ctx, env), p.findSubnet(), p.findPlacements(ctx)); err != nil {
		return nil, err
	}
	return p, nil
}

// optional looks up what a variable names. As in the provider, one that does
// not exist is silently left out.
func optional[T any](ctx context.Context, name string, get func(context.Context, string) (*T, *hcloud.Response, error)) ([]*T, error) {
	if name == "" {
		return nil, nil
	}
	found, _, err := get(ctx, name)
	if found == nil {
		return nil, err
	}
	return []*T{found}, nil
}

func (p *Provider) findShared(ctx context.Context, env Environment) error {
	keys, keyErr := optional(ctx, env.get("HCLOUD_SSH_KEY"), p.client.SSHKey.Get)
	networks, networkErr := optional(ctx, env.get("HCLOUD_NETWORK"), p.client.Network.Get)
	firewalls, firewallErr := optional(ctx, env.get("HCLOUD_FIREWALL"), p.client.Firewall.Get)
	p.template.SSHKeys, p.template.Networks = keys, networks
	for _, f := range firewalls {
		p.template.Firewalls = append(p.template.Firewalls, &hcloud.ServerCreateFirewall{Firewall: *f})
	}
	return errors.Join(keyErr, networkErr, firewallErr)
}

// findSubnet compares only first addresses, as the provider does.
func (p *Provider) findSubnet() error {
	if p.config.Subnet == "" || len(p.template.Networks) == 0 {
		return nil
	}
	network := p.template.Networks[0]
	_, subnet, err := net.ParseCIDR(p.config.Subnet)
	if err != nil || !slices.ContainsFunc(network.Subnets, func(s hcloud.NetworkSubnet) bool { return s.IPRange.IP.Equal(subnet.IP) }) {
		return errors.Join(fmt.Errorf("network %s has no subnet %s", network.Name, p.config.Subnet), err)
	}
	p.template.Networks, p.attach = nil, &hcloud.ServerAttachToNetworkOpts{Network: network, IPRange: subnet}
	return nil
}

func (p *Provider) findPlacements(ctx context.Context) error {
	most := map[int64]int{}
	for _, g := range p.Groups {
		node, ok := p.config.Nodes[g.Name]
		if !ok {
			return fmt.Errorf("no node config present for node group %s", g.Name)
		}
		if node.PlacementGroup == "" {
			continue
		}
		found, _, err := p.client.PlacementGroup.Get(ctx, node.PlacementGroup)
		if found == nil {
			return errors.Join(fmt.Errorf("placement group %s not found", node.PlacementGroup), err)
		}
		p.placements[g.Name] = found
		if most[found.ID] += g.Max; most[found.ID] > maxGroupServers {
			return fmt.Errorf("the node groups in placement group %s may hold more than %d servers", found.Name, maxGroupServers)
		}
	}
	return nil
}

// Servers lists a group's servers, oldest first. Like the provider, it matches
// one label across the whole project.
func (p *Provider) Servers(ctx context.Context, g Group) ([]*hcloud.Server, error) {
	all, err := p.client.Server.All(ctx)
	return slices.DeleteFunc(all, func(s *hcloud.Server) bool {
		return s.Labels[groupLabel] != g.Name || s.Status == hcloud.ServerStatusDeleting
	}), err
}

// Resize creates servers, or deletes the newest, until the group has size of
// them. It returns the names of those that it created or deleted.
func (p *Provider) Resize(ctx context.Context, g Group, size int) ([]string, error) {
	if size < g.Min || size > g.Max {
		return nil, fmt.Errorf("node group %s may have %d to %d servers, not %d", g.Name, g.Min, g.Max, size)
	}
	servers, err := p.Servers(ctx, g)
	if err != nil {
		return nil, fmt.Errorf("list servers: %w", err)
	}
	if size > len(servers) {
		return p.grow(ctx, g, size-len(servers))
	}
	var names []string
	for _, s := range servers[size:] {
		// No shutdown and no wait, and the Node is left to the CCM.
		if _, _, err := p.client.Server.DeleteWithResult(ctx, s); err != nil {
			return names, fmt.Errorf("delete server %s: %w", s.Name, err)
		}
		names = append(names, s.Name)
	}
	return names, nil
}

func (p *Provider) grow(ctx context.Context, g Group, count int) ([]string, error) {
	if err := p.checkQuotas(ctx, g, count); err != nil {
		return nil, err
	}
	opts := p.template
	serverType, _, err := p.client.ServerType.Get(ctx, g.Type)
	// A price is the provider's only test of stock.
	priced := func(price hcloud.ServerTypeLocationPricing) bool { return price.Location.Name == g.Location }
	if serverType == nil || !slices.ContainsFunc(serverType.Pricings, priced) {
		return nil, errors.Join(fmt.Errorf("server type %s not available in region %s", g.Type, g.Location), err)
	}
	if opts.Image, err = p.findImage(ctx, g, serverType.Architecture); err != nil {
		return nil, err
	}
	opts.ServerType, opts.Location, opts.PlacementGroup = serverType, &hcloud.Location{Name: g.Location}, p.placements[g.Name]
	opts.UserData, opts.Labels = p.config.Nodes[g.Name].CloudInit, map[string]string{groupLabel: g.Name}
	opts.StartAfterCreate = new(len(opts.Networks) > 0)

	names, errs := make([]string, count), make([]error, count)
	var creates sync.WaitGroup
	for i := range count {
		creates.Go(func() {
			own := opts
			own.Name = fmt.Sprintf("%s-%x", g.Name, rand.Int64())
			if errs[i] = p.create(ctx, own); errs[i] == nil {
				names[i] = own.Name
			}
		})
	}
	creates.Wait()
	return slices.DeleteFunc(names, func(name string) bool { return name == "" }), errors.Join(errs...)
}

func (p *Provider) create(ctx context.Context, opts hcloud.ServerCreateOpts) error {
	limited, cancel := context.WithTimeout(ctx, creationTimeout)
	defer cancel()
	made, _, err := p.client.Server.Create(limited, opts)
	if err != nil {
		return fmt.Errorf("create server %s: %w", opts.Name, err)
	}
	err = p.client.Action.WaitFor(limited, append(made.NextActions, made.Action)...)
	if err == nil && p.attach != nil {
		var attach *hcloud.Action
		if attach, _, err = p.client.Server.AttachToNetwork(limited, made.Server, *p.attach); err == nil {
			err = p.client.Action.WaitFor(limited, attach)
		}
	}
	if err == nil && !*opts.StartAfterCreate {
		var start *hcloud.Action
		if start, _, err = p.client.Server.Poweron(limited, made.Server); err == nil {
			err = p.client.Action.WaitFor(limited, start)
		}
	}
	if err != nil {
		_, _, deleteErr := p.client.Server.DeleteWithResult(ctx, made.Server)
		return errors.Join(fmt.Errorf("start server %s: %w", opts.Name, err), deleteErr)
	}
	return nil
}

// findImage takes the setting as an ID or a name, and else as a selector of snapshots.
func (p *Provider) findImage(ctx context.Context, g Group, arch hcloud.Architecture) (*hcloud.Image, error) {
	choices := p.config.Images
	if own := p.config.Nodes[g.Name].Images; own != nil {
		choices = *own
	}
	setting := choices.AMD64
	if arch == hcloud.ArchitectureARM {
		setting = choices.ARM64
	}
	if image, _, err := p.client.Image.GetForArchitecture(ctx, setting, arch); image != nil || err != nil {
		return image, err
	}
	snapshots, err := p.client.Image.AllWithOpts(ctx, hcloud.ImageListOpts{
		ListOpts: hcloud.ListOpts{LabelSelector: setting}, Sort: []string{"created:desc"}, Architecture: []hcloud.Architecture{arch},
		Type: []hcloud.ImageType{hcloud.ImageTypeSnapshot}, Status: []hcloud.ImageStatus{hcloud.ImageStatusAvailable},
	})
	if len(snapshots) == 0 {
		return nil, errors.Join(fmt.Errorf("unable to find image %q with architecture %s", setting, arch), err)
	}
	return snapshots[0], nil
}
