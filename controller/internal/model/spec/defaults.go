package spec

import (
	"net/netip"
	"time"
)

// Defaults fills in every setting that was left out. Running it again changes nothing.
//
// Switches whose default follows the rest of the cluster stay unset; read those through
// ControlPlanesTainted, ServiceLB, AddonEnabled, AddonManaged and NodeSettings.
func (c *Cluster) Defaults() {
	fill(&c.Version, Version)
	fill(&c.OS, MicroOS)
	fill(&c.K3s.Version, "stable")
	for _, p := range c.PoolsByPath() {
		p.defaults()
	}
	for _, node := range c.Nodes() {
		for i := range node.Files {
			node.Files[i].defaults()
		}
	}
	home := c.HomeLocation()
	c.Network.defaults(home)
	c.Firewall.defaults()
	c.Ingress.LoadBalancer.defaults(home)
	fill(&c.API.LoadBalancer.Type, "lb11")
	fill(&c.API.LoadBalancer.Location, home)
	fill(&c.API.LoadBalancer.Public, On)
	for i := range c.Charts {
		fill(&c.Charts[i].Chart, c.Charts[i].Name)
		fill(&c.Charts[i].Namespace, "default")
	}
	for i := range c.Manifests {
		fill(&c.Manifests[i].Name, c.Manifests[i].Path)
	}
	c.Rollout.defaults()
	fill(&c.Backup.Enabled, On)
	fill(&c.Backup.Schedule, "0 */12 * * *")
	fill(&c.Backup.Retention, 10)
	for i := range c.Notify {
		fill(&c.Notify[i].Severity, SeverityInfo)
	}
	if c.Heartbeat != nil {
		fill(&c.Heartbeat.Interval, Duration(time.Minute))
	}
	fill(&c.Controller.Exec, On)
	fill(&c.Controller.NodeCertificateLifetime, Duration(30*day))
	fill(&c.Controller.BootTimeout, Duration(5*time.Minute))
	fill(&c.Controller.Metrics.Port, 7445)
}

func fill[T comparable](setting *T, value T) {
	var zero T
	if *setting == zero {
		*setting = value
	}
}

func (p *Pool) defaults() {
	fill(&p.PlacementGroup, On)
	fill(&p.PublicIPv4, On)
	fill(&p.PublicIPv6, On)
	for i := range p.Volumes {
		fill(&p.Volumes[i].Filesystem, Ext4)
	}
}

func (f *File) defaults() {
	if !f.Secret.IsZero() {
		fill(&f.Mode, 0o600)
	}
	fill(&f.Mode, 0o644)
}

func (n *Network) defaults(home string) {
	fill(&n.Private, On)
	fill(&n.CIDR, netip.MustParsePrefix("10.0.0.0/16"))
	fill(&n.Subnet, n.CIDR)
	fill(&n.PodCIDR, netip.MustParsePrefix("10.42.0.0/16"))
	fill(&n.ServiceCIDR, netip.MustParsePrefix("10.43.0.0/16"))
	dns := n.ServiceCIDR.Masked().Addr()
	for range 10 {
		dns = dns.Next()
	}
	fill(&n.ClusterDNS, dns)
	fill(&n.ClusterDomain, "cluster.local")
	fill(&n.CNI, Flannel)
	fill(&n.KubeProxy, On)
	fill(&n.NetworkPolicy, On)
	if n.NAT != nil {
		fill(&n.NAT.Location, home)
	}
	if n.VSwitch != nil {
		fill(&n.VSwitch.Subnet, lastSubnet(n.CIDR))
	}
}

func (f *Firewall) defaults() {
	if f.APISources == nil {
		f.APISources = Anywhere()
	}
	if f.ControllerSources == nil {
		f.ControllerSources = Anywhere()
	}
	fill(&f.ICMP, On)
	for i := range f.Rules {
		fill(&f.Rules[i].Direction, In)
		fill(&f.Rules[i].Protocol, TCP)
	}
}

func (lb *IngressLoadBalancer) defaults(home string) {
	fill(&lb.Type, "lb11")
	fill(&lb.Location, home)
	fill(&lb.Algorithm, RoundRobin)
	fill(&lb.Public, On)
	fill(&lb.IPv6, On)
	fill(&lb.HealthCheck.Interval, Duration(15*time.Second))
	fill(&lb.HealthCheck.Timeout, Duration(10*time.Second))
	fill(&lb.HealthCheck.Retries, 3)
}

func (r *Rollout) defaults() {
	fill(&r.MaxUnavailable, 1)
	fill(&r.Drain, On)
	fill(&r.DrainTimeout, Duration(10*time.Minute))
	fill(&r.ReplaceDeadWorkers.After, Duration(10*time.Minute))
	fill(&r.ReplaceDeadWorkers.MaxPerHour, 1)
}
