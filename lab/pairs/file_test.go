package pairs

import (
	"cmp"
	"encoding/json"
	"slices"
	"strings"
)

// clusterFile is what the checks read of a file, with the meaning that docs/cluster-file.md gives it.
type clusterFile struct {
	ControlPlanes []pool `json:"control_planes"`
	Workers       []pool
	Node          nodeSettings
	API           struct {
		LoadBalancer balancer `json:"load_balancer"`
	}
	Ingress struct {
		LoadBalancer balancer `json:"load_balancer"`
	}
	Network struct {
		Existing string
		CIDR     string
		Subnet   string
		NAT      *struct {
			placement
			Count int
		}
	}
	Firewall struct {
		ControllerSources []string `json:"controller_sources"`
	}
	Addons           map[string]addon
	Charts           []struct{ Name, Namespace, Version string }
	Manifests        []struct{ Path, Content string }
	DeleteProtection struct {
		Volumes       bool
		LoadBalancers bool `json:"load_balancers"`
		FloatingIPs   bool `json:"floating_ips"`
	} `json:"delete_protection"`
}

type placement struct{ Type, Location string }

type balancer struct {
	Enabled, Public *bool
	placement
}

// UnmarshalJSON has it on unless the file says otherwise, as is every section that is written.
func (b *balancer) UnmarshalJSON(data []byte) error {
	type plain balancer
	b.Enabled = new(true)
	return json.Unmarshal(data, (*plain)(b))
}

type addon struct{ Enabled, Managed *bool }

func (a *addon) UnmarshalJSON(data []byte) error {
	type plain addon
	a.Enabled = new(true)
	return json.Unmarshal(data, (*plain)(a))
}

type pool struct {
	placement
	Name                string
	External            bool
	Locations           []string
	Fallback            []placement
	Count               *int
	Autoscale           *struct{ Min, Max int }
	Labels, Annotations map[string]string
	Taints              []string
	Node                nodeSettings
	Volumes             []struct{ Name, Size, Mount string }
	Backups             bool
	PublicIPv4          *bool             `json:"public_ipv4"`
	FloatingIP          bool              `json:"floating_ip"`
	DeleteProtection    bool              `json:"delete_protection"`
	ServerLabels        map[string]string `json:"server_labels"`
}

type nodeSettings struct {
	Sysctls map[string]string
	Files   []nodeFile
}

type nodeFile struct {
	Path, Content, Source string
	Secret                json.RawMessage
}

const secretText = "a secret in the environment"

func (f nodeFile) text() string {
	var literal string
	if len(f.Secret) > 0 && json.Unmarshal(f.Secret, &literal) != nil {
		return secretText
	}
	return cmp.Or(literal, f.Content, localFiles[f.Source])
}

func or[T any](given *T, otherwise T) T { return *cmp.Or(given, &otherwise) }

func (p pool) size() (least, most int) {
	if p.External {
		return 0, 0
	}
	if p.Autoscale != nil {
		return p.Autoscale.Min, p.Autoscale.Max
	}
	return or(p.Count, 1), or(p.Count, 1)
}

func (p pool) allows(at placement) bool {
	return slices.ContainsFunc(append([]placement{{}}, p.Fallback...), func(choice placement) bool {
		return cmp.Or(choice.Type, p.Type) == at.Type &&
			(choice.Location == at.Location || choice.Location == "" && (p.Location == at.Location || slices.Contains(p.Locations, at.Location)))
	})
}

func (c clusterFile) pools() []pool { return slices.Concat(c.ControlPlanes, c.Workers) }

func (c clusterFile) mostNodes() (nodes int) {
	for _, p := range c.pools() {
		_, most := p.size()
		nodes += most
	}
	return nodes
}

// files returns the texts of a pool's files by path.
func (c clusterFile) files(p pool) map[string]string {
	texts := map[string]string{}
	for _, f := range slices.Concat(c.Node.Files, p.Node.Files) {
		texts[f.Path] = f.text()
	}
	return texts
}

func (c clusterFile) manifests() string {
	var all []string
	for _, m := range c.Manifests {
		all = append(all, cmp.Or(m.Content, localFiles[m.Path]))
	}
	return strings.Join(all, "")
}

// balanced reports whether Services get load balancers at Hetzner.
func (c clusterFile) balanced() bool { return or(c.Ingress.LoadBalancer.Enabled, c.mostNodes() > 1) }

func (c clusterFile) hasService() bool { return strings.Contains(c.manifests(), balancedService) }

// ingresses returns the ingress controllers that are enabled.
func (c clusterFile) ingresses() []string {
	enabled := slices.DeleteFunc([]string{"haproxy", "ingress-nginx"}, func(name string) bool { return !or(c.Addons[name].Enabled, false) })
	if or(c.Addons["traefik"].Enabled, len(enabled) == 0) {
		enabled = append(enabled, "traefik")
	}
	return enabled
}

// worksInTheLab is false for a valid file that is too costly, or that leaves to others what nobody in the lab does.
func (c clusterFile) worksInTheLab() bool {
	switch {
	case c.mostNodes() > mostServers:
	case slices.ContainsFunc([]string{"hcloud-ccm", "cilium", "calico"}, func(name string) bool { return !or(c.Addons[name].Managed, true) }):
	case c.Firewall.ControllerSources != nil && len(c.Firewall.ControllerSources) == 0:
	case slices.ContainsFunc(c.ControlPlanes, func(p pool) bool { return !or(p.PublicIPv4, true) }): // hkctl is outside the network.
	case c.Network.NAT == nil && slices.ContainsFunc(c.Workers, func(p pool) bool { return !or(p.PublicIPv4, true) }):
	default:
		return true
	}
	return false
}
