package hetznerk3s

import (
	"cmp"
	"regexp"
	"slices"
	"strings"

	"github.com/hkctl/hkctl/controller/internal/model/config/yamldoc"
	"github.com/hkctl/hkctl/controller/internal/model/finding"
	"github.com/hkctl/hkctl/controller/internal/model/spec"
	"github.com/hkctl/hkctl/controller/internal/operator/importer/draft"
	"github.com/hkctl/hkctl/controller/internal/operator/importer/setting"
)

func (c *converter) pools() {
	if masters := c.In.Get("masters_pool", "masters"); masters.Given() {
		c.pool(masters.As("pool"), spec.RoleControlPlane)
	}
	for _, pool := range c.In.Get("worker_node_pools").Items() {
		c.pool(pool.As("pool"), spec.RoleWorker)
	}
	c.nodeSettings()
}

func (c *converter) pool(in setting.Value, role spec.Role) {
	if role == spec.RoleWorker && in.Get("external").Given() {
		c.externalPool(in)
		return
	}
	var p spec.Pool
	if scaling := in.Get("autoscaling"); role == spec.RoleWorker && scaling.Get("enabled").Bool(false) {
		p.Autoscale = &spec.Autoscale{Min: scaling.Get("min_instances").Int(0), Max: scaling.Get("max_instances").Int(0)}
	} else {
		count := in.Get("instance_count")
		if p.Count = count.Int(1); count.Null() {
			count.Note(finding.ImportChoose, "%s has no value, so the pool has one server", count.Path()).Fix = "Check the pool's `count`."
		}
	}
	if p.MaxCount() == 0 {
		draft.LeaveOut(in)
		return
	}
	p.Name = cmp.Or(in.Get("name").Word(), map[spec.Role]string{spec.RoleControlPlane: "masters", spec.RoleWorker: "workers"}[role])
	for _, location := range in.Get("locations", "location").Or(c.In.Get("location")).Words() {
		if location = strings.ToLower(location); !slices.Contains(p.Locations, location) {
			p.Locations = append(p.Locations, location)
		}
	}
	if len(p.Locations) < 2 {
		p.Location, p.Locations = append(p.Locations, "fsn1")[0], nil
	}
	p.Type = draft.ServerType(in.Get("instance_type"), p.AllLocations()[0])
	image := in.Get("image")
	if p.Autoscaled() {
		image = image.Or(c.In.Get("autoscaling_image"))
	}
	if image.Set() {
		p.OS = c.system(image)
	}
	p.PublicIPv4 = draft.Off(!c.In.Get("networking.public_network.ipv4", "enable_public_net_ipv4").Bool(true))
	p.PublicIPv6 = draft.Off(!c.In.Get("networking.public_network.ipv6", "enable_public_net_ipv6").Bool(true))
	c.onNodes(in, &p)
	c.Add(in, role, p)
}

func (c *converter) externalPool(in setting.Value) {
	for _, key := range []string{"instance_type", "instance_count", "location"} {
		in.Get(key).Skip() // They describe the list of nodes.
	}
	if external := in.Get("external"); external.Get("provider").Lower() == "robot" {
		c.SetRobot(external.Get("robot_user"), external.Get("robot_password"))
	}
	if c.Network.Private != spec.Off {
		in.Note(finding.ImportInvalid, "the pool at %s is external, which hetzner-k3s allows only with no private network", in.Path())
	}
	p := spec.Pool{Name: cmp.Or(in.Get("name").Word(), "external"), External: true}
	c.onNodes(in, &p)
	c.AddExternal(in, p)
}

// onNodes takes what a pool of any kind puts on its nodes.
func (c *converter) onNodes(in setting.Value, p *spec.Pool) {
	draft.Labels(in.Get("labels"), p)
	draft.Taints(in.Get("taints"), p)

	// A pool's list replaces the file's in hetzner-k3s, and is added to it in hkctl. So each pool gets its whole list.
	own := func(keys ...string) setting.Value { return in.Get(keys...).Or(c.In.Get(keys...)) }
	if packages := own("additional_packages"); p.External || c.OSOf(*p).Stock() {
		p.Node.Packages = strings.Fields(strings.Join(packages.Words(), " "))
	} else if packages.Set() {
		packages.Skip().Note(finding.ImportUnsupported, "unsupported: %s on MicroOS (add them to the snapshot)", packages.Path())
	}
	p.Node.Hooks.BeforeK3s = commands(own("additional_pre_k3s_commands", "post_create_commands"))
	p.Node.Hooks.AfterK3s = commands(own("additional_post_k3s_commands"))
}

var reboots = regexp.MustCompile(`^\s*(sudo +)?(reboot|systemctl reboot|shutdown -r\b.*)\s*$`)

func commands(v setting.Value) []string {
	return slices.DeleteFunc(v.Texts(), func(command string) bool {
		if reboots.MatchString(command) {
			v.Note(finding.ImportMended, "a reboot in %s would cut the hook short, and was left out", v.Path()).Fix = "Set `rollout.os_updates`, or use `hkctl node reboot`."
		}
		return reboots.MatchString(command)
	})
}

// nodeSettings moves the lists that every pool has to the cluster.
func (c *converter) nodeSettings() {
	for _, list := range []func(*spec.Node) *[]string{
		func(n *spec.Node) *[]string { return &n.Packages },
		func(n *spec.Node) *[]string { return &n.Hooks.BeforeK3s },
		func(n *spec.Node) *[]string { return &n.Hooks.AfterK3s },
	} {
		pools := c.Pools()
		if len(pools) == 0 || slices.ContainsFunc(pools, func(p spec.Pool) bool { return !slices.Equal(*list(&p.Node), *list(&pools[0].Node)) }) {
			continue
		}
		*list(&c.Node) = *list(&pools[0].Node)
		for _, p := range c.PoolsByPath() {
			*list(&p.Node) = nil
		}
	}
}

// system picks the nearest system that hkctl runs on.
func (c *converter) system(v setting.Value) spec.OS {
	image := cmp.Or(v.Lower(), string(spec.Ubuntu2404))
	nearest := spec.Ubuntu2404
	switch {
	case c.In.Get("snapshot_os").Lower() == "microos" && !spec.OS(image).Stock():
		v.Note(finding.ImportMended, "hkctl needs a MicroOS snapshot with its agent in it, in place of %s", yamldoc.Quote(image)).Fix = "Run `hkctl image build`."
		return spec.MicroOS
	case spec.OS(image).Stock():
		return spec.OS(image)
	case strings.HasPrefix(image, "debian"):
		nearest = spec.Debian13
	}
	v.Note(finding.ImportMended, "hkctl does not run on the image %s, so the file has %s", yamldoc.Quote(image), nearest).
		Fix = "If that is your own snapshot of Ubuntu 24.04 or Debian, give its ID as each pool's `image`."
	return nearest
}
