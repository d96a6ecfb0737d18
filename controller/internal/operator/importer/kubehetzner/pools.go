package kubehetzner

import (
	"cmp"
	"reflect"
	"slices"
	"strconv"

	"github.com/hkctl/hkctl/controller/internal/model/config/rules"
	"github.com/hkctl/hkctl/controller/internal/model/config/yamldoc"
	"github.com/hkctl/hkctl/controller/internal/model/finding"
	"github.com/hkctl/hkctl/controller/internal/model/spec"
	"github.com/hkctl/hkctl/controller/internal/operator/importer/draft"
	"github.com/hkctl/hkctl/controller/internal/operator/importer/setting"
)

// layers are a pool and, for an entry of its nodes, that entry, whose fields win.
type layers []setting.Value

func (l layers) get(keys ...string) setting.Value {
	found := l[0].Get(keys...)
	for _, over := range l[1:] {
		if own := over.Get(keys...); own.Given() {
			found.Skip()
			found = own
		}
	}
	return found
}

func (c *converter) pools() {
	for _, pool := range c.In.Get("control_plane_nodepools").Items() {
		c.staticPool(pool.As("pool"), spec.RoleControlPlane)
	}
	for _, pool := range c.In.Get("agent_nodepools").Items() {
		c.staticPool(pool.As("pool"), spec.RoleWorker)
	}
	for _, pool := range c.In.Get("autoscaler_nodepools").Items() {
		c.autoscaledPool(pool.As("pool"))
	}
	c.ScheduleOnControlPlanes = spec.ToggleOf(c.In.Get("allow_scheduling_on_control_plane").Bool(false))
	c.ReverseDNSDomain = c.In.Get("base_domain").Lower()
	c.Node.SELinux.Enabled = draft.Off(!enabled(c.In, "enable_selinux", "disable_selinux", true))
	c.Node.Hooks = spec.Hooks{BeforeK3s: c.In.Get("preinstall_exec").Texts(), AfterK3s: c.In.Get("postinstall_exec").Texts()}
	protect := c.In.Get("enable_delete_protection")
	c.DeleteProtection = spec.DeleteProtection{
		FloatingIPs: protect.Get("floating_ip").Bool(false), LoadBalancers: protect.Get("load_balancer").Bool(false), Volumes: protect.Get("volume").Bool(false),
	}
}

// staticPool adds a pool. The entries of a nodes map that differ from each other become a pool each.
func (c *converter) staticPool(in setting.Value, role spec.Role) {
	var variants []spec.Pool
	var keys []string
	for key, node := range in.Get("nodes").Fields() {
		p := c.static(layers{in, node.As("pool")}, role)
		same := func(v spec.Pool) bool { v.Count = 0; return reflect.DeepEqual(v, p) }
		i := slices.IndexFunc(variants, same)
		if i < 0 {
			i, variants, keys = len(variants), append(variants, p), append(keys, key)
		}
		variants[i].Count++
	}
	if count := in.Get("count"); len(variants) == 0 {
		if !count.Given() && !in.Get("nodes").Given() {
			count.Note(finding.ImportInvalid, "%s has neither count nor nodes", in.Path())
		}
		if n := count.Int(0); n != 0 {
			variants = []spec.Pool{c.static(layers{in}, role)}
			variants[0].Count = n
		} else {
			draft.LeaveOut(in)
		}
	}
	for i, p := range variants {
		if i > 0 {
			p.Name += "-" + keys[i]
			in.Note(finding.ImportMended, "node %s of %s differs from the others, so it is now a pool of its own", yamldoc.Quote(keys[i]), in.Path())
		}
		c.Add(in, role, p)
	}
}

func (c *converter) static(in layers, role spec.Role) spec.Pool {
	extra := c.In.Get("agent_kubelet_args", "k3s_agent_kubelet_args")
	if role == spec.RoleControlPlane {
		extra = c.In.Get("control_plane_kubelet_args", "k3s_control_plane_kubelet_args")
	}
	p := c.common(in, role, extra)
	p.Backups, p.FloatingIP = in.get("backups").Bool(false), in.get("floating_ip").Bool(false)
	p.PlacementGroup = draft.Off(!enabled(c.In, "enable_placement_groups", "placement_group_disable", true))
	behindNAT := c.Network.NAT != nil
	p.PublicIPv4 = draft.Off(!in.get("enable_public_ipv4").Bool(!in.get("disable_ipv4").Bool(false)) || behindNAT)
	p.PublicIPv6 = draft.Off(!in.get("enable_public_ipv6").Bool(!in.get("disable_ipv6").Bool(false)) || behindNAT)
	p.Node.SELinux.Enabled = draft.Off(!in.get("selinux").Bool(true))
	if role == spec.RoleWorker && c.In.Get("exclude_agents_from_external_load_balancers").Bool(false) {
		draft.Put(&p.Labels, "node.kubernetes.io/exclude-from-external-load-balancers", "true")
	}
	c.volumes(in, &p)
	for _, layer := range in {
		for _, file := range layer.Get("extra_write_files").Items() {
			f := spec.File{Path: file.Get("path").Word(), Content: file.Get("content").Text()}
			file.Get("permissions").Parse(&f.Mode)
			p.Node.Files = append(p.Node.Files, f)
		}
		p.Node.Hooks.BeforeK3s = append(p.Node.Hooks.BeforeK3s, layer.Get("extra_runcmd").Texts()...)
	}
	return p
}

// common reads what static and autoscaled pools share.
func (c *converter) common(in layers, role spec.Role, extraKubeletArgs setting.Value) spec.Pool {
	p := spec.Pool{Name: in.get("name").Word(), Location: draft.Required(in.get("location")), OS: spec.OS(in.get("os").Lower())}
	p.Type = draft.ServerType(in.get("server_type"), p.Location)
	for _, layer := range in {
		draft.Labels(layer.Get("labels"), &p)
		draft.Taints(layer.Get("taints"), &p)
		draft.Merge(&p.Annotations, layer.Get("annotations"))
		draft.Merge(&p.ServerLabels, layer.Get("hcloud_labels", "server_labels"))
	}
	p.Node.Swap, p.Node.Zram = swapSize(in.get("swap_size")), swapSize(in.get("zram_size"))

	own := in.get("kubelet_args")
	args := own.Texts()
	if !own.Given() {
		args = []string{"kube-reserved=cpu=50m,memory=300Mi,ephemeral-storage=1Gi", "system-reserved=cpu=250m,memory=300Mi"}
		if role == spec.RoleControlPlane {
			args[0] = "kube-reserved=cpu=250m,memory=1500Mi,ephemeral-storage=1Gi"
		}
	}
	p.KubeletArgs = slices.Concat(draft.KubeletArgs(own, &p.Node, args), draft.KubeletArgs(extraKubeletArgs, &p.Node, extraKubeletArgs.Texts()))
	return p
}

func swapSize(v setting.Value) (size spec.Size) {
	if rules.SwapLacksUnit(v.Word()) {
		v.Note(finding.ImportInvalid, "%s has no unit", v.Path()).Fix = "End it with M or G."
	}
	v.Parse(&size)
	return size
}

func (c *converter) volumes(in layers, p *spec.Pool) {
	// kube-hetzner ignores a size outside Hetzner's range, and 0 is the usual way to say none.
	if size := in.get("longhorn_volume_size"); c.In.Get("enable_longhorn").Bool(false) && size.Int(0) >= 10 && size.Int(0) <= 10240 {
		p.Volumes = append(p.Volumes, spec.Volume{
			Name: "longhorn", Size: spec.Size(size.Int(0)) * spec.GiB, Mount: cmp.Or(in.get("longhorn_mount_path").Word(), "/var/longhorn"),
			Filesystem: spec.Filesystem(c.In.Get("longhorn_fstype").Lower()),
		})
	}
	for _, layer := range in {
		for _, v := range layer.Get("attached_volumes").Items() {
			p.Volumes = append(p.Volumes, spec.Volume{
				Name: cmp.Or(v.Get("name").Lower(), "data"+strconv.Itoa(len(p.Volumes)+1)), Size: spec.Size(v.Get("size").Int(0)) * spec.GiB,
				Mount: v.Get("mount_path").Word(), Filesystem: spec.Filesystem(v.Get("filesystem").Lower()),
			})
		}
	}
}

func (c *converter) autoscaledPool(in setting.Value) {
	bounds := spec.Autoscale{Max: in.Get("max_nodes").Int(0)}
	if bounds.Max == 0 {
		draft.LeaveOut(in)
		return
	}
	bounds.Min = in.Get("min_nodes").Int(0)
	p := c.common(layers{in}, spec.RoleWorker, c.In.Get("autoscaler_kubelet_args", "k3s_autoscaler_kubelet_args"))
	p.Autoscale = &bounds
	draft.Labels(c.In.Get("autoscaler_labels"), &p)
	draft.Taints(c.In.Get("autoscaler_taints"), &p)
	behindNAT := c.Network.NAT != nil
	p.PublicIPv4 = draft.Off(!enabled(c.In, "autoscaler_enable_public_ipv4", "autoscaler_disable_ipv4", true) || behindNAT)
	p.PublicIPv6 = draft.Off(!enabled(c.In, "autoscaler_enable_public_ipv6", "autoscaler_disable_ipv6", true) || behindNAT)
	c.Add(in, spec.RoleWorker, p)
}
