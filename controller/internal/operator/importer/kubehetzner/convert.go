// Package kubehetzner imports a call of the kube-hetzner Terraform module, from v1 to v3.
package kubehetzner

import (
	"regexp"
	"slices"
	"strconv"
	"strings"

	"github.com/hkctl/hkctl/controller/internal/model/finding"
	"github.com/hkctl/hkctl/controller/internal/model/spec"
	"github.com/hkctl/hkctl/controller/internal/operator/importer/draft"
	"github.com/hkctl/hkctl/controller/internal/operator/importer/setting"
	"github.com/hkctl/hkctl/controller/internal/operator/importer/terraform"
)

type converter struct {
	*draft.Draft
	call *terraform.Call
	// v3 changed some defaults.
	v3 bool
}

// Convert makes a draft from a call. Where kube-hetzner's default differs from hkctl's, the draft states it.
func Convert(call *terraform.Call) (*draft.Draft, error) {
	source, err := call.Settings(Table())
	if err != nil {
		return nil, err
	}
	c := &converter{Draft: draft.New(source), call: call, v3: isV3(call)}
	c.Secrets = call.Secrets()
	if distribution := c.In.Get("kubernetes_distribution"); distribution.Lower() == "rke2" {
		distribution.Note(finding.ImportUnsupported, "unsupported: kubernetes_distribution is rke2, and the new cluster runs k3s")
	}
	c.SetName(c.In.Get("cluster_name"), "k3s")
	c.OS = spec.MicroOS
	if c.v3 {
		c.OS = spec.LeapMicro
	}
	c.network()
	c.pools()
	c.robot()
	c.NoteStricterSELinux("kube-hetzner's SELinux policy allowed more than hkctl's")
	c.firewall()
	c.api()
	c.k3s()
	c.rollout()
	c.backup()
	c.addons()
	c.manifests()
	if others := call.Folder.Resources; len(others) > 0 {
		c.In.Note(finding.ImportUnsupported, "unsupported: the resources %s (only the module is imported)", strings.Join(others, ", ")).Fix = "Keep them in Terraform."
	}
	return c.Draft, call.Err()
}

var majorVersion = regexp.MustCompile(`^[^<\d]*(\d+)`)

// isV3 goes by the pinned version, or else by the names that v3 brought in.
func isV3(call *terraform.Call) bool {
	_, ref, _ := strings.Cut(call.Literal("source"), "ref=v")
	version := call.Literal("version")
	if match := majorVersion.FindStringSubmatch(version + ref); match != nil && !strings.HasPrefix(strings.TrimSpace(version), ">") {
		major, _ := strconv.Atoi(match[1])
		return major >= 3
	}
	return slices.ContainsFunc(strings.Fields(`cluster_token k3s_channel k3s_version enable_control_plane_load_balancer kubernetes_distribution
		automatically_upgrade_kubernetes enable_cni_wireguard_encryption enable_hetzner_csi enable_selinux enable_kube_proxy enable_placement_groups
		allow_inbound_icmp registries_config user_kustomizations load_balancer_hostname global_kubelet_args enabled_architectures`), call.Has)
}

// enabled reads a switch that v3 renamed and turned round.
func enabled(in setting.Value, enable, disable string, byDefault bool) bool {
	return in.Get(enable).Bool(!in.Get(disable).Bool(!byDefault))
}

// either is the first of two settings that is not empty.
func either(a, b setting.Value) setting.Value {
	if a.Set() {
		return a
	}
	return b
}
