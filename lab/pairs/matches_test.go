package pairs

import (
	"cmp"
	"fmt"
	"maps"
	"regexp"
	"slices"
	"strings"

	"github.com/hkctl/hkctl/controller/kube"
	"github.com/hkctl/hkctl/lab/hetzner"
	"github.com/hkctl/hkctl/lab/sim/kubemodel"
)

func (c clusterFile) poolOf(server hetzner.Resource) (pool, bool) {
	for _, p := range c.pools() {
		if server.Labels["hkctl/pool"] == p.Name || strings.HasPrefix(server.Labels["hcloud/node-group"], clusterName+"-"+p.Name+"-") {
			return p, true
		}
	}
	return pool{}, false
}

func (p pool) mountsOver(path string) bool {
	for _, volume := range p.Volumes {
		if strings.HasPrefix(path, volume.Mount+"/") {
			return true
		}
	}
	return false
}

func (r *run) mismatch(format string, args ...any) {
	r.t.Helper()
	r.t.Errorf("invariant 17: "+format, args...)
}

func expect[T comparable](r *run, what string, got, want T) {
	r.t.Helper()
	if got != want {
		r.mismatch("%s: got %v, want %v", what, got, want)
	}
}

// expectEntries holds that a map has the wanted entries, and none that only the old file had.
func (r *run) expectEntries(what string, got, want, old map[string]string) {
	r.t.Helper()
	for _, key := range slices.Concat(sortedKeys(want), sortedKeys(old)) {
		expect(r, what+" "+key, got[key], want[key])
	}
}

func (r *run) byHand(v verb, id int64) bool {
	return slices.ContainsFunc(r.marks, func(m mark) bool { return m.verb == v && m.id == id })
}

func (r *run) kubernetes() *kubemodel.Cluster {
	all := r.Sim().Datastores()
	return all[len(all)-1].Kubernetes
}

// checkMatches compares Hetzner, Kubernetes and the nodes with a file. Old is the one before it.
func (r *run) checkMatches(c, old clusterFile) {
	sizes, floating := map[string]int{}, 0
	for _, server := range r.ours("server") {
		p, known := c.poolOf(server)
		if !known {
			sizes[server.Labels["hkctl/role"]]++
			continue
		}
		if sizes[p.Name]++; p.FloatingIP {
			floating++
		}
		if p.Autoscale == nil { // The autoscaler's servers come and go as the checks run.
			was, _ := old.poolOf(server)
			r.checkServer(server, c, p, was)
			r.checkKubeNode(server, p, was)
			r.checkMachine(server, c, p, old.files(was))
		}
	}
	for _, p := range c.pools() {
		if least, most := p.size(); sizes[p.Name] > most || sizes[p.Name] < least && p.Autoscale == nil {
			r.mismatch("pool %s has %d servers", p.Name, sizes[p.Name])
		}
		delete(sizes, p.Name)
	}
	if c.Network.NAT != nil {
		expect(r, "NAT servers", sizes["nat"], max(c.Network.NAT.Count, 1))
		delete(sizes, "nat")
	}
	expect(r, fmt.Sprint("servers in no pool ", sizes), len(sizes), 0)
	kept := func(ip hetzner.Resource) bool { return ip.Protected && ip.Holder == 0 }
	expect(r, "floating IPs", len(slices.DeleteFunc(r.ours("floating_ip"), kept)), floating)
	r.checkBalancers(c)
	r.checkReleases(c, old)
	r.checkObjects(c, old)
}

func (r *run) checkServer(server hetzner.Resource, c clusterFile, p, was pool) {
	ctx, client := r.t.Context(), r.API.Client()
	s := must(client.Server.GetByID(ctx, server.ID))
	if at := (placement{s.ServerType.Name, s.Location.Name}); !p.allows(at) {
		r.mismatch("%s is a %v", server.Name, at)
	}
	expect(r, "the backups of "+server.Name, server.Backups, p.Backups || r.byHand(backUp, server.ID))
	expect(r, "the protection of "+server.Name, server.Protected, p.DeleteProtection || r.byHand(protect, server.ID))
	expect(r, "the IPv4 address of "+server.Name, s.PublicNet.IPv4.ID != 0, or(p.PublicIPv4, true))
	expect(r, "the floating IP of "+server.Name, len(s.PublicNet.FloatingIPs) == 1, p.FloatingIP)
	r.expectEntries(server.Name+"'s label", server.Labels, p.ServerLabels, was.ServerLabels)
	for _, ref := range s.PublicNet.FloatingIPs {
		ip, _ := r.resource(ref.ID)
		expect(r, "the protection of "+ip.Name, ip.Protected, c.DeleteProtection.FloatingIPs || r.byHand(protect, ip.ID))
	}
	mounts, _ := r.Sim().Host(server.ID).ReadFile("/proc/self/mounts") // A machine that is off has mounted nothing.
	expect(r, "the volumes mounted on "+server.Name, strings.Count(string(mounts), "HC_Volume_"), len(p.Volumes))
	for _, want := range p.Volumes {
		mounted := false
		for _, ref := range s.Volumes {
			if v := must(client.Volume.GetByID(ctx, ref.ID)); strings.Contains(string(mounts), v.LinuxDevice+" "+want.Mount+" ") {
				mounted = true
				expect(r, "the size of "+v.Name, fmt.Sprint(v.Size, "G"), want.Size)
				expect(r, "the protection of "+v.Name, v.Protection.Delete, c.DeleteProtection.Volumes || r.byHand(protect, v.ID))
			}
		}
		expect(r, server.Name+" has a volume at "+want.Mount, mounted, true)
	}
}

func (r *run) checkKubeNode(server hetzner.Resource, p, was pool) {
	nodes := r.kubernetes().AllNodes()
	at := slices.IndexFunc(nodes, func(n kube.Node) bool { return n.ProviderID == fmt.Sprint("hcloud://", server.ID) })
	if at < 0 || !nodes[at].Ready || nodes[at].Unschedulable {
		r.mismatch("%s has no Node that is ready for pods", server.Name)
		return
	}
	node := nodes[at]
	r.expectEntries(node.Name+"'s Kubernetes label", node.Labels, p.Labels, was.Labels)
	r.expectEntries(node.Name+"'s annotation", node.Annotations, p.Annotations, was.Annotations)
	for _, taint := range slices.Concat(p.Taints, was.Taints) {
		has := slices.ContainsFunc(node.Taints, func(t kube.Taint) bool { return strings.HasPrefix(taint, t.Key) })
		expect(r, node.Name+" has the taint "+taint, has, slices.Contains(p.Taints, taint))
	}
}

func (r *run) checkMachine(server hetzner.Resource, c clusterFile, p pool, oldFiles map[string]string) {
	read := func(path string) string {
		text, _ := r.Sim().Host(server.ID).ReadFile(path) // A missing file reads as empty.
		return string(text)
	}
	want := map[string]string{}
	for path := range oldFiles {
		want[path] = r.handWritten[server.ID][path]
	}
	maps.Copy(want, c.files(p))
	for _, settings := range []nodeSettings{c.Node, p.Node} {
		for name, value := range settings.Sysctls {
			want["/proc/sys/"+strings.ReplaceAll(name, ".", "/")] = value + "\n"
		}
	}
	for path, text := range want {
		expect(r, path+" on "+server.Name, read(path), text)
	}
}

func (r *run) checkBalancers(c clusterFile) {
	wanted := map[string]balancer{}
	if or(c.API.LoadBalancer.Enabled, false) {
		wanted["api"] = c.API.LoadBalancer
	}
	for _, name := range c.ingresses() {
		if c.balanced() && or(c.Addons[name].Managed, true) {
			wanted[name] = c.Ingress.LoadBalancer
		}
	}
	for _, resource := range r.ours("load_balancer") {
		b := must(r.API.Client().LoadBalancer.GetByID(r.t.Context(), resource.ID))
		serves := cmp.Or(resource.Labels["hkctl/ingress"], resource.Labels["hkctl/role"])
		if want, ok := wanted[serves]; ok {
			delete(wanted, serves)
			expect(r, "the type of "+b.Name, b.LoadBalancerType.Name, cmp.Or(want.Type, "lb11"))
			expect(r, "the location of "+b.Name, b.Location.Name, cmp.Or(want.Location, b.Location.Name))
			expect(r, "the public interface of "+b.Name, b.PublicNet.Enabled, or(want.Public, true))
			expect(r, "the protection of "+b.Name, resource.Protected, c.DeleteProtection.LoadBalancers || r.byHand(protect, b.ID))
		} else if ofManifest := serves == "" && c.hasService(); !ofManifest && or(c.Addons[serves].Managed, true) && !r.byHand(protect, b.ID) {
			r.mismatch("the file has no use for the load balancer %s", b.Name)
		}
	}
	for _, name := range sortedKeys(wanted) {
		r.mismatch("there is no load balancer for %s", name)
	}
}

func (r *run) checkReleases(c, old clusterFile) {
	want, got := map[string]bool{}, map[string]bool{}
	for _, workload := range r.kubernetes().AllWorkloads() {
		got[workload.Namespace+"/"+workload.Name] = true
	}
	for _, chart := range old.Charts {
		want[cmp.Or(chart.Namespace, "default")+"/"+chart.Name] = false
	}
	for _, chart := range c.Charts {
		namespace := cmp.Or(chart.Namespace, "default")
		if want[namespace+"/"+chart.Name] = true; got[namespace+"/"+chart.Name] {
			expect(r, "the version of "+chart.Name, r.kubernetes().ReleaseVersion(namespace, chart.Name), chart.Version)
		}
	}
	for name, installed := range want {
		expect(r, "the chart "+name+" is installed", got[name], installed)
	}
}

var objectHeading = regexp.MustCompile(`kind: (\w+)\nmetadata: \{name: ([\w-]+)(?:, namespace: (\w+))?`)

func (c clusterFile) objects() (names []string) {
	for _, match := range objectHeading.FindAllStringSubmatch(c.manifests(), -1) {
		names = append(names, kube.Object{Kind: match[1], Name: match[2], Namespace: match[3]}.String())
	}
	return names
}

func (r *run) checkObjects(c, old clusterFile) {
	for _, object := range slices.Concat(c.objects(), old.objects()) {
		expect(r, object+" exists", r.kubernetes().UIDOf(object) != "", slices.Contains(c.objects(), object))
	}
}
