package plan

import (
	"fmt"
	"slices"

	"github.com/hkctl/hkctl/controller/internal/model/finding"
	"github.com/hkctl/hkctl/controller/internal/model/hetznerdata"
	"github.com/hkctl/hkctl/controller/internal/model/k3sversion"
	"github.com/hkctl/hkctl/controller/internal/model/node"
	"github.com/hkctl/hkctl/controller/internal/model/spec"
	hkctlv1 "github.com/hkctl/hkctl/proto/hkctl/v1"
)

func (p *planner) object(path string, f *hkctlv1.Finding) *hkctlv1.Finding {
	f.Path = path
	p.found = append(p.found, f)
	return f
}

func (p *planner) refuse() {
	servers, balancers := hetznerdata.MaxServers(p.wanted), hetznerdata.Balancers(p.wanted)
	if p.wanted.Network.Private.On() && servers+balancers > hetznerdata.NetworkLimit {
		p.object("network.private", finding.NetworkFull.Newf("the file asks for up to %d servers and %d load balancer(s), and a private network holds %d in all", servers, balancers, hetznerdata.NetworkLimit))
	}
	if p.old == nil {
		return
	}
	p.refuseFixed()
	p.refuseStranding()
	p.refuseVolumes()
	p.refuseSoleHeir()
	p.refuseVersion()
}

func (p *planner) refuseFixed() {
	fixed := func(c *spec.Cluster) [][2]string {
		n := c.Network
		return [][2]string{
			{"name", c.Name}, {"network.private", n.Private.String()}, {"network.existing", n.Existing},
			{"network.cidr", n.CIDR.String()}, {"network.subnet", n.Subnet.String()},
			{"network.pod_cidr", n.PodCIDR.String()}, {"network.service_cidr", n.ServiceCIDR.String()},
			{"network.cluster_dns", n.ClusterDNS.String()}, {"network.cluster_domain", n.ClusterDomain},
			{"network.cni", string(n.CNI)}, {"network.native_routing", fmt.Sprint(n.NativeRouting)},
		}
	}
	wanted := fixed(p.wanted)
	for i, was := range fixed(p.old) {
		if path, now := was[0], wanted[i][1]; now != was[1] && (path != "network.cidr" || !p.networkGrows()) {
			p.object(path, finding.SettingFixed.Newf("%s cannot change from %q to %q in a running cluster", path, was[1], now))
		}
	}
	if was, now := p.old.API.LoadBalancer, p.wanted.API.LoadBalancer; was.Enabled && now.Enabled && was.Location != now.Location {
		p.object("api.load_balancer.location", finding.SettingFixed.Newf("the API's load balancer cannot move from %s to %s", was.Location, now.Location)).Fix =
			"Set `api.load_balancer.location: " + was.Location + "`, or switch the load balancer off, apply, and switch it on again."
	}
}

func (p *planner) refuseVolumes() {
	for path, pool := range p.wanted.PoolsByPath() {
		old, _ := p.old.Pool(pool.Name)
		for i, now := range pool.Volumes {
			at := slices.IndexFunc(old.Volumes, func(v spec.Volume) bool { return v.Name == now.Name })
			if at < 0 || old.Count == 0 {
				continue
			}
			if was := old.Volumes[at]; now.Size < was.Size || now.Filesystem != was.Filesystem {
				p.object(fmt.Sprintf("%s.volumes[%d]", path, i), finding.SettingFixed.Newf("volume %q of pool %q is %v of %s, and can only grow", now.Name, pool.Name, was.Size, was.Filesystem)).Fix =
					"Put the old size and filesystem back, or add a volume of another name."
			}
		}
	}
}

// refuseVersion goes by what the nodes run, so that an upgrade that stopped half way can be neither skipped past nor undone unsafely.
func (p *planner) refuseVersion() {
	name := p.Wanted.GetK3S().GetVersion()
	wanted, ok := k3sversion.Parse(name)
	if !ok {
		return
	}
	for _, n := range p.nodes {
		revision, _ := p.view.Revision(n.GetRevision())
		running, ok := k3sversion.Parse(revision.GetK3S().GetVersion())
		switch {
		case !ok || !node.HasMachine(n) || !node.RunsK3s(n):
		case wanted.Major != running.Major || wanted.Minor > running.Minor+1:
			p.object("k3s.version", finding.VersionStep.Newf("k3s cannot go from %s, which %s runs, straight to %s", revision.GetK3S().GetVersion(), n.GetName(), name)).Fix =
				fmt.Sprintf("Apply `k3s.version: v%d.%d` first.", running.Major, running.Minor+1)
			return
		case wanted.Minor < running.Minor:
			p.object("k3s.version", finding.VersionStep.Newf("k3s cannot go back from %s, which %s runs, to %s", revision.GetK3S().GetVersion(), n.GetName(), name))
			return
		}
	}
}

// refuseProtected refuses to delete something. The setting is the one that protects it, if the running file does.
func (p *planner) refuseProtected(what, why string, byFile bool, setting string) *hkctlv1.Finding {
	f := finding.ResourceProtected.Newf("%s would be deleted (%s), but it has delete protection", what, why)
	if f.Fix = "hkctl did not set that protection, so it will not lift it. Switch it off in Hetzner's console first."; byFile {
		f.Fix = "First set `" + setting + "` to false, and apply that alone with `--allow-delete`."
	}
	p.found = append(p.found, f)
	return f
}
