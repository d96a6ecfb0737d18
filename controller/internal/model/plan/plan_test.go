package plan_test

import (
	"fmt"
	"net/netip"
	"slices"
	"strings"
	"testing"

	"google.golang.org/protobuf/types/known/timestamppb"

	"github.com/hkctl/hkctl/controller/internal/model/finding"
	"github.com/hkctl/hkctl/controller/internal/model/hetznerdata"
	"github.com/hkctl/hkctl/controller/internal/model/nodespec"
	"github.com/hkctl/hkctl/controller/internal/model/plan"
	"github.com/hkctl/hkctl/controller/internal/model/record"
	"github.com/hkctl/hkctl/controller/internal/model/spec"
	hkctlv1 "github.com/hkctl/hkctl/proto/hkctl/v1"
)

func base() *spec.Cluster {
	return &spec.Cluster{
		Name: "prod", K3s: spec.K3s{Version: "v1.33.4+k3s1"},
		ControlPlanes: []spec.Pool{{Name: "cp", Type: "cx23", Location: "fsn1", Count: 1}},
		Workers: []spec.Pool{
			{Name: "web", Type: "cx23", Location: "fsn1", Count: 3, Fallback: []spec.Placement{{Type: "cx33"}}},
			{Name: "db", Type: "cx23", Location: "fsn1", Count: 1, Volumes: []spec.Volume{{Name: "data", Size: 100 * spec.GiB, Mount: "/var/data"}}},
			{Name: "burst", Type: "cx23", Location: "fsn1", Autoscale: &spec.Autoscale{Min: 0, Max: 2}},
		},
		Addons: map[spec.AddonName]spec.Addon{spec.AddonLonghorn: {Enabled: spec.On}},
	}
}

func prices() *hetznerdata.Prices {
	type table = map[hetznerdata.Placed]hetznerdata.Money
	at := func(name string) hetznerdata.Placed { return hetznerdata.Placed{Type: name, Location: "fsn1"} }
	return &hetznerdata.Prices{
		Currency: "EUR", VolumeGB: 50_000, BackupPercent: 20,
		Servers: table{at("cx23"): 4e6, at("cx33"): 7e6}, LoadBalancers: table{at("lb11"): 5e6}, PrimaryIPs: table{at("ipv4"): 0.5e6},
	}
}

func revision(t *testing.T, c *spec.Cluster) *hkctlv1.Revision {
	c.Defaults()
	data, err := spec.Marshal(c)
	if err != nil {
		t.Fatal(err)
	}
	return &hkctlv1.Revision{Number: 1, Spec: data, PlannedBy: "v1.2.0", K3S: &hkctlv1.K3SRelease{Version: c.K3s.Version}, Images: []*hkctlv1.Image{
		{Name: "microos", Arch: hkctlv1.Arch_ARCH_AMD64, Id: 1}, {Name: "debian-13", Arch: hkctlv1.Arch_ARCH_AMD64, Id: 2},
	}}
}

// running returns the record of a cluster that matches its spec.
func running(t *testing.T, c *spec.Cluster) *hkctlv1.Record {
	r := &hkctlv1.Record{Format: record.Format, Revisions: []*hkctlv1.Revision{revision(t, c)}, Nodes: map[string]*hkctlv1.NodeRecord{}, LastIndex: map[string]uint32{}}
	for _, pool := range c.Pools() {
		role := hkctlv1.Role_ROLE_WORKER
		if pool.Role == spec.RoleControlPlane {
			role = hkctlv1.Role_ROLE_CONTROL_PLANE
		}
		for n := 1; n <= pool.Count; n++ {
			name := spec.ServerName(c.Name, pool.Name, n)
			r.LastIndex[pool.Name] = uint32(n)
			r.Nodes[name] = &hkctlv1.NodeRecord{Name: name, Pool: pool.Name, Role: role, Revision: 1, JoinedAt: &timestamppb.Timestamp{}, Server: &hkctlv1.Server{
				Id: int64(len(r.Nodes) + 1), Type: pool.Type, Location: pool.Location, Arch: hkctlv1.Arch_ARCH_AMD64, ImageId: 1, PublicIpv4: "192.0.2.1", PublicIpv6: "2001:db8::/64",
			}}
			for _, volume := range pool.Volumes {
				r.Nodes[name].Server.Volumes = []*hkctlv1.Volume{{Id: 1, Name: volume.Name, SizeGb: uint32(volume.Size.GB())}}
			}
		}
	}
	return r
}

// planned applies a change to the base cluster, or to the input that holds its record.
func planned(t *testing.T, change func(*spec.Cluster, *plan.Input)) *hkctlv1.Plan {
	wanted, in := base(), plan.Input{Record: running(t, base()), Prices: prices(), Restarts: nodespec.Restarts}
	in.Holdings = hetznerdata.Holdings{
		Volumes: []hetznerdata.Volume{{SizeGB: 100, Resource: hetznerdata.Resource{ID: 1, Labels: map[string]string{
			hetznerdata.LabelNode: spec.ServerName("prod", wanted.Workers[1].Name, 1), hetznerdata.LabelVolume: wanted.Workers[1].Volumes[0].Name,
		}}}},
		Balancers: []hetznerdata.Balancer{{
			Resource: hetznerdata.Resource{ID: 2, Name: "ingress", Labels: map[string]string{hetznerdata.LabelIngress: "traefik"}},
			Placed:   hetznerdata.Placed{Type: "lb11", Location: "fsn1"},
		}},
	}
	if change(wanted, &in); in.Record == nil {
		in.Holdings = hetznerdata.Holdings{}
	}
	in.Wanted = revision(t, wanted)
	made, err := plan.Make(in)
	if err != nil {
		t.Fatal(err)
	}
	return made
}

// summary gives "class name" for each change, with ! if destructive and ~ if drift.
func summary(p *hkctlv1.Plan) string {
	var lines []string
	for _, c := range p.GetChanges() {
		line := strings.ToLower(strings.TrimPrefix(c.GetDisruption().String(), "DISRUPTION_")) + " " + c.GetName()
		if c.GetDestructive() {
			line += "!"
		}
		if c.GetDrift() {
			line += "~"
		}
		lines = append(lines, line)
	}
	return strings.Join(lines, ", ")
}

func TestChangesAreClassed(t *testing.T) {
	type change = func(*spec.Cluster, *plan.Input)
	for name, c := range map[string]struct {
		change change
		want   string
	}{
		"nothing":    {func(*spec.Cluster, *plan.Input) {}, ""},
		"reordering": {func(c *spec.Cluster, _ *plan.Input) { slices.Reverse(c.Workers) }, ""},
		"a fallback in use": {func(_ *spec.Cluster, in *plan.Input) {
			in.Record.Nodes["prod-web-2"].Server.Type = "cx33"
		}, ""},
		"a server from an older snapshot": {func(_ *spec.Cluster, in *plan.Input) { in.Record.Nodes["prod-web-2"].Server.ImageId = 77 }, ""},
		"growth never reuses a name": {func(c *spec.Cluster, in *plan.Input) {
			c.Workers[0].Count, in.Record.LastIndex["web"] = 4, 7
		}, "create prod-web-8"},
		"a create that has not happened": {func(_ *spec.Cluster, in *plan.Input) { in.Record.Nodes["prod-web-3"].Server = nil }, "create prod-web-3"},
		"labels":                         {func(c *spec.Cluster, _ *plan.Input) { c.Workers[1].Labels = spec.Labels{"tier": "db"} }, "live workers.db.labels.tier"},
		"kubelet arguments": {func(c *spec.Cluster, _ *plan.Input) { c.Workers[1].KubeletArgs = []string{"max-pods=200"} },
			"live workers.db.kubelet_args, restart prod-db-1"},
		"the next minor": {func(c *spec.Cluster, _ *plan.Input) { c.K3s.Version = "v1.34.3+k3s1" },
			"live k3s.version, live v1.34.3+k3s1, restart prod-cp-1, restart prod-db-1, restart prod-web-1, restart prod-web-2, restart prod-web-3, live cluster-autoscaler"},
		"a sole control plane's type": {func(c *spec.Cluster, _ *plan.Input) { c.ControlPlanes[0].Type = "cx33" }, "live control_planes.cp.type, reboot prod-cp-1"},
		"type":                        {func(c *spec.Cluster, _ *plan.Input) { c.Workers[1].Type = "cx33" }, "live workers.db.type, reboot prod-db-1"},
		"location":                    {func(c *spec.Cluster, _ *plan.Input) { c.Workers[1].Location = "hel1" }, "live workers.db.location, replace prod-db-1!, replace db/1:data!"},
		"system":                      {func(c *spec.Cluster, _ *plan.Input) { c.Workers[1].OS = spec.Debian13 }, "live workers.db.os, replace prod-db-1!"},
		"addresses":                   {func(c *spec.Cluster, _ *plan.Input) { c.Workers[1].PublicIPv6 = spec.Off }, "live workers.db.public_ipv6, replace prod-db-1!"},
		"a server that is gone":       {func(_ *spec.Cluster, in *plan.Input) { in.Record.Nodes["prod-web-2"].Gone = true }, "replace prod-web-2~"},
		"an empty listing":            {func(_ *spec.Cluster, in *plan.Input) { in.Servers = []*hetznerdata.Server{} }, ""},
		"a server that is off": {func(_ *spec.Cluster, in *plan.Input) {
			in.Servers = []*hetznerdata.Server{{Server: in.Record.Nodes["prod-web-2"].Server, Status: hetznerdata.StatusOff}}
		}, "live prod-web-2~"},
		"scale-down takes the unhealthy, then the highest": {func(c *spec.Cluster, in *plan.Input) {
			c.Workers[0].Count, in.Unhealthy = 1, map[string]bool{"prod-web-1": true}
		}, "delete prod-web-1!, delete prod-web-3!, live traefik, live longhorn"},
		"scale-down holds to its choice": {func(c *spec.Cluster, in *plan.Input) {
			c.Workers[0].Count, in.Unhealthy, in.Record.Revisions[0].DeletableNodes = 2, map[string]bool{"prod-web-1": true}, []string{"prod-web-2"}
		}, "delete prod-web-2!"},
		"a renamed pool": {func(c *spec.Cluster, _ *plan.Input) { c.Workers[1].Name = "sql" }, "live workers.db, live workers.sql, create prod-sql-1, delete prod-db-1!"},
		"a firewall rule": {func(c *spec.Cluster, _ *plan.Input) {
			c.Firewall.Rules = []spec.FirewallRule{{Port: "443", CIDRs: spec.Anywhere()}}
		}, "live prod, live firewall.rules"},
		"an add-on with data": {func(c *spec.Cluster, _ *plan.Input) { c.Addons = nil }, "delete longhorn, delete longhorn-system/longhorn!"},
		"an add-on handed over": {func(c *spec.Cluster, _ *plan.Input) {
			c.Addons[spec.AddonLonghorn] = spec.Addon{Managed: spec.Off}
		}, "live longhorn"},
		"an add-on without data": {func(c *spec.Cluster, _ *plan.Input) {
			c.Addons[spec.AddonMetricsServer] = spec.Addon{Enabled: spec.Off}
		}, "delete metrics-server"},
	} {
		if got := planned(t, c.change); summary(got) != c.want || len(got.GetFindings()) > 0 {
			t.Errorf("%s:\n got %s %v\nwant %s", name, summary(got), got.GetFindings(), c.want)
		}
	}
}

func TestRefusals(t *testing.T) {
	for name, c := range map[string]struct {
		change func(*spec.Cluster)
		want   finding.Kind
	}{
		"name":               {func(c *spec.Cluster) { c.Name = "live" }, finding.SettingFixed},
		"pod range":          {func(c *spec.Cluster) { c.Network.PodCIDR = netip.MustParsePrefix("10.50.0.0/16") }, finding.SettingFixed},
		"private":            {func(c *spec.Cluster) { c.Network.Private = spec.Off }, finding.SettingFixed},
		"CNI":                {func(c *spec.Cluster) { c.Network.CNI = spec.Cilium }, finding.SettingFixed},
		"domain":             {func(c *spec.Cluster) { c.Network.ClusterDomain = "k8s.local" }, finding.SettingFixed},
		"smaller volume":     {func(c *spec.Cluster) { c.Workers[1].Volumes[0].Size /= 2 }, finding.SettingFixed},
		"sole control plane": {func(c *spec.Cluster) { c.ControlPlanes[0].OS = spec.Debian13 }, finding.SettingFixed},
		"skipped minor":      {func(c *spec.Cluster) { c.K3s.Version = "v1.35.1+k3s1" }, finding.VersionStep},
		"lowered minor":      {func(c *spec.Cluster) { c.K3s.Version = "v1.32.9+k3s1" }, finding.VersionStep},
		"full network":       {func(c *spec.Cluster) { c.Workers[2].Autoscale.Max = 95 }, finding.NetworkFull},
		"protected server":   {func(c *spec.Cluster) { c.Workers[0].Count, c.Workers[0].DeleteProtection = 2, true }, finding.ResourceProtected},
	} {
		found := finding.List(planned(t, func(cluster *spec.Cluster, _ *plan.Input) { c.change(cluster) }).GetFindings())
		if len(found) != 1 || !found.Has(c.want) || !found.HasError() {
			t.Errorf("%s: got %v, want %s", name, found, c.want.Code)
		}
	}
}

func TestCost(t *testing.T) {
	// Five servers at 4.50, 100 GB at 0.05, and the ingress's load balancer at 5. The autoscaler may add two servers.
	const now, headroom = 5*450 + 500 + 500, 2 * 450
	for name, c := range map[string]struct {
		change        func(*spec.Cluster, *plan.Input)
		before, after int64
	}{
		"first apply": {func(_ *spec.Cluster, in *plan.Input) { in.Record = nil }, 0, now},
		"a fallback":  {func(_ *spec.Cluster, in *plan.Input) { in.Record.Nodes["prod-web-1"].Server.Type = "cx33" }, now + 300, now + 300},
		"backups":     {func(c *spec.Cluster, _ *plan.Input) { c.Workers[0].Backups = true }, now, now + 3*80},
		"kept volume": {func(c *spec.Cluster, _ *plan.Input) { c.Workers[1].Count = 0 }, now, now - 450},
	} {
		if got := planned(t, c.change).GetCost(); got.GetBeforeCents() != c.before || got.GetAfterCents() != c.after || got.GetAfterMaxCents() != c.after+headroom {
			t.Errorf("%s: got %v, want %d to %d", name, got, c.before, c.after)
		}
	}
}

func TestAFirstApplyOnlyCreates(t *testing.T) {
	got := planned(t, func(_ *spec.Cluster, in *plan.Input) { in.Record = nil })
	other := slices.ContainsFunc(got.GetChanges(), func(c *hkctlv1.Change) bool { return c.GetDisruption() != hkctlv1.Disruption_DISRUPTION_CREATE })
	if text := summary(got); other || !strings.Contains(text, "prod-cp-1, create prod-web-1") || !strings.Contains(text, "longhorn") || len(plan.Deletable(got)) > 0 {
		t.Errorf("got %s", text)
	}
}

func TestSecretsChangeAPlanButNeverShow(t *testing.T) {
	const secret = "hunter2hunter2"
	for i, change := range []func(*spec.Cluster){
		func(c *spec.Cluster) {
			c.Node.Registries = map[string]spec.Registry{"type": {Password: spec.Literal(secret)}}
		},
		func(c *spec.Cluster) { c.Node.Files = []spec.File{{Path: "/etc/a", Content: secret}} },
		func(c *spec.Cluster) { c.Workers[0].Node.Hooks.BeforeK3s = []string{"login " + secret} },
		func(c *spec.Cluster) { c.K3s.ServerConfig = spec.K3sConfig{"etcd-s3-secret-key": spec.K3sText(secret)} },
		func(c *spec.Cluster) { c.Backup.S3 = &spec.S3{SecretKey: spec.Literal(secret)} },
		func(c *spec.Cluster) { c.Addons[spec.AddonTraefik] = spec.Addon{Values: spec.Values{"token": secret}} },
		func(c *spec.Cluster) {
			c.Addons[spec.AddonTraefik] = spec.Addon{Values: spec.Values{"copy": secret}, SecretValues: spec.SecretValues{"plain": spec.Literal(secret)}}
		},
		func(c *spec.Cluster) {
			c.Charts = []spec.Chart{{Name: "app", Repo: "https://me:" + secret + "@example.com"}}
		},
		func(c *spec.Cluster) {
			c.Manifests = []spec.Manifest{{Name: "app", Content: "kind: Secret\ndata: {a: " + secret + "}"}}
		},
	} {
		if got := planned(t, func(c *spec.Cluster, _ *plan.Input) { change(c) }); len(got.GetChanges()) == 0 || strings.Contains(fmt.Sprint(got), secret) {
			t.Errorf("case %d: %v", i, got)
		}
	}
}

func TestANodeWhoseGroupEndsIsDeleted(t *testing.T) {
	for want, fallback := range map[bool][]spec.Placement{false: {{Type: "cx43"}, {Type: "cx33"}}, true: {{Type: "cx33"}}} {
		got := summary(planned(t, func(c *spec.Cluster, in *plan.Input) {
			node := in.Record.Nodes["prod-web-3"]
			node.Pool, node.NodeGroup, node.Server.Type = "burst", spec.NodeGroupName("prod", "burst", "", 2), "cx33"
			c.Workers[2].Fallback = fallback
		}))
		if strings.Contains(got, "delete prod-web-3!") != want {
			t.Errorf("with %v: %s", fallback, got)
		}
	}
}

func TestServiceLBEndsTheIngressBalancer(t *testing.T) {
	got := summary(planned(t, func(c *spec.Cluster, in *plan.Input) {
		c.Ingress.LoadBalancer.Enabled, in.Record.ClusterId = spec.Off, "0123456789"
	}))
	if !strings.Contains(got, "delete ingress!") {
		t.Errorf("got %s", got)
	}
}
