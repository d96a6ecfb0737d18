package kubeone

import (
	"cmp"
	"strings"

	"github.com/hkctl/hkctl/controller/internal/model/config/yamldoc"
	"github.com/hkctl/hkctl/controller/internal/model/finding"
	"github.com/hkctl/hkctl/controller/internal/model/spec"
	"github.com/hkctl/hkctl/controller/internal/operator/importer/draft"
	"github.com/hkctl/hkctl/controller/internal/operator/importer/setting"
)

// standInType is what a pool gets when KubeOne knew its servers only by address.
const standInType = "cx23"

func (c *converter) pools() {
	for _, in := range c.In.Get("dynamicWorkers").Items() {
		c.dynamic(in, in.Get("name").Word())
	}
	for name, in := range c.output.Get("kubeone_workers.value").Fields() {
		c.dynamic(in, name)
	}
	for _, in := range c.In.Get("controlPlane.nodeSets").Items() {
		in = in.As("host")
		p := spec.Pool{Name: in.Get("name").Word(), Count: replicas(in), OS: c.system(in.Get("operatingSystem"))}
		c.server(in.Get("cloudProviderSpec"), &p)
		c.node(in.Get("nodeSettings"), &p)
		c.Add(in, spec.RoleControlPlane, p)
	}
	if len(c.ControlPlanes) == 0 {
		known := len(c.output.Get("kubeone_hosts.value.control_plane.private_address", "kubeone_hosts.value.control_plane.public_address").Items())
		if !c.hosts(c.In.Get("controlPlane.hosts"), "cp", spec.RoleControlPlane, known) {
			c.hosts(c.In.Get("controlPlane.hosts"), "cp", spec.RoleControlPlane, 3)
			c.In.Note(finding.ImportChoose, "the manifest lists no servers, so the file has 3 control planes and only the workers that it names").
				Fix = "Pass `terraform output -json` with --tfjson, or set the pools in the new file."
		}
	}
	c.hosts(c.In.Get("staticWorkers.hosts"), "static", spec.RoleWorker, 0)
	for name, in := range c.output.Get("kubeone_static_workers.value").Fields() {
		c.hosts(in.Get("hosts"), name, spec.RoleWorker, len(in.Get("private_address", "public_address").Items()))
	}
}

// replicas has no default, since KubeOne refuses a set of nodes without it.
func replicas(set setting.Value) int {
	v := set.Get("replicas")
	if !v.Set() {
		v.Note(finding.ImportInvalid, "%s has no value", v.Path()).Fix = "Give the number of servers, or 0."
	}
	return v.Int(0)
}

// hosts adds a pool for servers that KubeOne knew only by address, and reports whether there are any.
func (c *converter) hosts(list setting.Value, name string, role spec.Role, count int) bool {
	hosts := list.Items()
	p := spec.Pool{Name: name, Type: standInType, Location: "fsn1", Count: cmp.Or(len(hosts), count)}
	if p.Count == 0 {
		return false
	}
	if len(c.Workers) > 0 {
		p.Location = c.Workers[0].Location
	}
	for _, host := range hosts {
		host = host.As("host")
		p.OS = cmp.Or(c.system(host.Get("operatingSystem")), p.OS)
		c.node(host, &p)
		if taints := host.Get("taints"); role == spec.RoleControlPlane && taints.Given() && !taints.Set() {
			c.ScheduleOnControlPlanes = spec.On // An empty list is how KubeOne untaints them.
		}
	}
	list.Note(finding.ImportChoose, "KubeOne does not record the server type or location of the pool %q; the file has %s in %s", name, p.Type, p.Location)
	c.Add(list, role, p)
	return true
}

func (c *converter) node(in setting.Value, p *spec.Pool) {
	draft.Labels(in.Get("labels"), p)
	draft.Taints(in.Get("taints"), p)
	draft.Merge(&p.Annotations, in.Get("annotations"))
	if args := kubelet(in.Get("kubelet"), &p.Node); len(args) > 0 {
		p.KubeletArgs = args
	}
}

func (c *converter) dynamic(in setting.Value, name string) {
	provider := in.Get("providerSpec").As("provider")
	p := spec.Pool{Name: strings.TrimPrefix(name, c.Name+"-"), Count: replicas(in), OS: c.system(provider.Get("operatingSystem"))}
	var bounds spec.Autoscale
	for key, value := range provider.Get("annotations").Fields() {
		if strings.HasSuffix(key, "autoscaler-node-group-min-size") {
			bounds.Min = value.Int(0)
		} else if strings.HasSuffix(key, "autoscaler-node-group-max-size") {
			bounds.Max = value.Int(0)
		}
	}
	if bounds.Max > bounds.Min { // KubeOne's Terraform sets both to the count when nothing scales.
		p.Count, p.Autoscale = 0, &bounds
	}
	if p.MaxCount() == 0 {
		draft.LeaveOut(in)
		return
	}
	c.server(provider.Get("cloudProviderSpec"), &p)
	draft.Labels(provider.Get("labels"), &p)
	draft.Taints(provider.Get("taints"), &p)
	draft.Merge(&p.Annotations, provider.Get("nodeAnnotations", "machineAnnotations"))
	c.Add(in, spec.RoleWorker, p)
}

func (c *converter) server(in setting.Value, p *spec.Pool) {
	in = in.As("server")
	p.Location, _, _ = strings.Cut(draft.Required(in.Get("location", "datacenter")), "-") // A datacenter is fsn1-dc14.
	p.Type = draft.ServerType(in.Get("serverType"), p.Location)
	p.OS = cmp.Or(c.system(in.Get("image")), p.OS)
	p.PublicIPv4, p.PublicIPv6 = draft.Off(!in.Get("assignPublicIPv4").Bool(true)), draft.Off(!in.Get("assignPublicIPv6").Bool(true))
	for key, value := range in.Get("labels").Fields() {
		// KubeOne's own labels would put the new servers behind the old firewall.
		if text := value.Text(); !strings.HasPrefix(key, "kubeone_") && !strings.HasSuffix(key, "-workers") {
			draft.Put(&p.ServerLabels, key, text)
		}
	}
}

func (c *converter) system(v setting.Value) spec.OS {
	switch name := v.Lower(); {
	case name == "", name == "ubuntu", spec.OS(name).Stock() && strings.HasPrefix(name, "ubuntu"):
		return ""
	case spec.OS(name).Stock():
		return spec.OS(name)
	case strings.HasPrefix(name, "debian"):
		return spec.Debian13
	default:
		v.Note(finding.ImportMended, "hkctl does not run on %s, so the file has %s", yamldoc.Quote(name), c.OS)
		return ""
	}
}
