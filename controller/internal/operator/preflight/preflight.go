// Package preflight checks a spec against Hetzner and k3s's releases with reads
// only, reports every problem at once, and resolves what the file leaves open.
package preflight

import (
	"context"
	"slices"
	"sync"
	"time"

	"github.com/hkctl/hkctl/controller/internal/adapter/hetznerapi"
	"github.com/hkctl/hkctl/controller/internal/adapter/k3srelease"
	"github.com/hkctl/hkctl/controller/internal/model/finding"
	"github.com/hkctl/hkctl/controller/internal/model/hetznerdata"
	"github.com/hkctl/hkctl/controller/internal/model/spec"
	hkctlv1 "github.com/hkctl/hkctl/proto/hkctl/v1"
)

// Input is what Run works from.
type Input struct {
	// Client may be nil for a running cluster. Hetzner is then not asked, and the images stay.
	Client   *hetznerapi.Client
	Releases k3srelease.Source
	// CheckRobot, if set, tries Robot's credentials. It is called only when they are new.
	CheckRobot func(context.Context, spec.Robot) error
	// Cluster is valid, with its defaults applied and its secrets resolved.
	Cluster *spec.Cluster
	// Previous is the cluster's current revision, or nil before its first apply.
	// Its k3s release and its images are kept for as long as the file asks for the same.
	Previous *hkctlv1.Revision
}

// Run returns the revision to apply, with its spec, k3s release and images set.
// The revision is nil if any finding is an error. Findings carry their path in the file.
func Run(ctx context.Context, in Input) (*hkctlv1.Revision, finding.List) {
	c := &check{client: in.Client, cluster: in.Cluster.Clone(), previous: in.Previous, now: time.Now()}
	if data := in.Previous.GetSpec(); len(data) > 0 {
		var err error
		if c.old, err = spec.Unmarshal(data); err != nil {
			return nil, finding.Explain(err, finding.FileVersion)
		}
		keepDefaultLocation(c.old, c.cluster)
	}
	revision := &hkctlv1.Revision{K3S: in.Previous.GetK3S()}
	var releaseErr error
	var lookup sync.WaitGroup
	if requested := c.cluster.K3s.Version; revision.GetK3S().GetRequested() != requested {
		lookup.Go(func() { revision.K3S, releaseErr = in.Releases.Resolve(ctx, requested) })
	}
	err := c.hetzner(ctx)
	lookup.Wait()
	c.found = append(c.found, finding.Explain(err, finding.HetznerUnavailable)...)
	for _, f := range finding.Explain(releaseErr, finding.K3sReleaseUnreachable) {
		c.add("k3s.version", f)
	}
	if releaseErr == nil {
		c.release(revision.GetK3S())
	}
	if robot := c.cluster.Robot; robot != nil && in.CheckRobot != nil && (c.old == nil || c.old.Robot == nil || *c.old.Robot != *robot) {
		for _, f := range finding.Explain(in.CheckRobot(ctx, *robot), finding.RobotRefused) {
			c.add("robot", f)
		}
	}
	revision.Images = c.images
	if revision.Spec, err = spec.Marshal(c.cluster); err != nil {
		c.found = append(c.found, finding.Explain(err, finding.FileValue)...)
	}
	if c.found.HasError() {
		return nil, c.found
	}
	return revision, c.found
}

type check struct {
	client       *hetznerapi.Client
	cluster, old *spec.Cluster
	previous     *hkctlv1.Revision
	now          time.Time
	catalogue    *hetznerdata.Catalogue
	images       []*hkctlv1.Image
	found        finding.List
}

// hetzner stops at the first request that fails, since the rest would say the same.
func (c *check) hetzner(ctx context.Context) (err error) {
	if c.client == nil {
		c.images = c.previous.GetImages()
		return nil
	}
	if c.catalogue, err = c.client.Catalogue(ctx); err != nil {
		return err
	}
	c.locations()
	c.nodeGroups()
	for _, pool := range c.pools() {
		c.types(pool)
		c.capacity(pool)
	}
	for _, step := range []func(context.Context) error{c.resize, c.resolveImages, c.balancers, c.existingNetwork, c.vSwitch} {
		if err := step(ctx); err != nil {
			return err
		}
	}
	return nil
}

// add drops a finding that another pool or fallback has raised already.
func (c *check) add(path string, f *hkctlv1.Finding) *hkctlv1.Finding {
	f.Path = path
	if !slices.ContainsFunc(c.found, func(other *hkctlv1.Finding) bool { return other.GetMessage() == f.GetMessage() }) {
		c.found = append(c.found, f)
	}
	return f
}

// filePool is a pool with its path in the file.
type filePool struct {
	spec.Pool
	path string
}

func (c *check) pools() []filePool {
	paths := map[string]string{spec.NATPool: "network.nat"}
	for path, pool := range c.cluster.PoolsByPath() {
		paths[pool.Name] = path
	}
	var pools []filePool
	for _, pool := range hetznerdata.Pools(c.cluster) {
		pools = append(pools, filePool{pool, paths[pool.Name]})
	}
	return pools
}

// keepDefaultLocation stops the locations that default to the first control plane's from
// following it while another control plane is there, so that reordering pools moves nothing.
func keepDefaultLocation(old, wanted *spec.Cluster) {
	keep := func(before string, now *string) {
		used := slices.ContainsFunc(wanted.ControlPlanes, func(p spec.Pool) bool { return slices.Contains(p.AllLocations(), before) })
		if used && *now == wanted.HomeLocation() {
			*now = before
		}
	}
	keep(old.API.LoadBalancer.Location, &wanted.API.LoadBalancer.Location)
	keep(old.Ingress.LoadBalancer.Location, &wanted.Ingress.LoadBalancer.Location)
	if old.Network.NAT != nil && wanted.Network.NAT != nil {
		nat := wanted.Network.NAT
		keep(old.Network.NAT.Location, &nat.Location)
		// The standby does not follow the pools, since its address cannot leave its location.
		if was := old.NATLocations(); len(was) == 2 && nat.Servers() == 2 && nat.StandbyLocation == "" && nat.Location == was[0] && !slices.Equal(was, wanted.NATLocations()) {
			nat.StandbyLocation = was[1]
		}
	}
}
