// Package hetznerk3s imports a hetzner-k3s configuration, from before 1.0 to v2, or a mixture of those.
package hetznerk3s

import (
	"cmp"
	"slices"
	"strings"

	"github.com/hkctl/hkctl/controller/internal/model/config/yamldoc"
	"github.com/hkctl/hkctl/controller/internal/model/finding"
	"github.com/hkctl/hkctl/controller/internal/model/spec"
	"github.com/hkctl/hkctl/controller/internal/operator/importer/draft"
	"github.com/hkctl/hkctl/controller/internal/operator/importer/setting"
)

// Matches reports whether a document is meant for hetzner-k3s.
func Matches(root *yamldoc.Node) bool {
	return root.Get("masters_pool") != nil || root.Get("worker_node_pools") != nil || root.Get("masters").Get("instance_type") != nil
}

type converter struct {
	*draft.Draft
	// v2 changed some defaults.
	v2 bool
}

// Convert makes a draft from a file. Where hetzner-k3s's default differs from hkctl's, the draft states it.
func Convert(source *setting.Source) *draft.Draft {
	source.Table = Table()
	has := func(key string) bool { return source.Tree.Get(key) != nil }
	older := slices.ContainsFunc([]string{"masters", "public_ssh_key_path", "ssh_key_path", "ssh_allowed_networks", "api_allowed_networks"}, has)
	c := &converter{Draft: draft.New(source), v2: has("networking") || !older}
	if token := source.Tree.Get("hetzner_token"); token.Given() {
		c.Secrets[strings.TrimSpace(token.Text)] = "HCLOUD_TOKEN"
	}
	name := c.In.Get("cluster_name")
	draft.Required(name)
	c.SetName(name, "")
	version := c.In.Get("k3s_version")
	c.SetVersion(version, version.Lower())
	c.OS = c.system(c.In.Get("image"))
	c.network()
	c.pools()
	c.NoteStricterSELinux("hetzner-k3s did not confine pods with SELinux, and hkctl does on MicroOS")
	c.firewall()

	c.ScheduleOnControlPlanes = spec.ToggleOf(c.In.Get("schedule_workloads_on_masters").Bool(false))
	c.DeleteProtection.Cluster = c.In.Get("protect_against_deletion").Bool(c.v2)
	c.Rollout.MaxUnavailable = c.In.Get("k3s_upgrade_concurrency").Int(0)
	c.API.Hostname = c.In.Get("api_server_hostname").Word()
	c.API.LoadBalancer.Enabled = c.In.Get("create_load_balancer_for_the_kubernetes_api").Bool(!c.v2 && c.ControlPlaneCount() > 1)
	c.flags()
	c.backup()
	c.addons()
	return c.Draft
}

func (c *converter) flags() {
	kubelet := c.In.Get("kubelet_args")
	c.K3s.KubeletArgs = draft.KubeletArgs(kubelet, &c.Node, kubelet.Texts())
	for _, pair := range [][2]string{
		{"kube_api_server_args", "kube-apiserver-arg"}, {"kube_scheduler_args", "kube-scheduler-arg"},
		{"kube_controller_manager_args", "kube-controller-manager-arg"}, {"kube_proxy_args", "kube-proxy-arg"},
	} {
		args := c.In.Get(pair[0])
		c.K3sKey(args, spec.RoleControlPlane, pair[1], args.Texts()...)
	}
	proxy := c.In.Get("kube_proxy_args")
	c.K3sKey(proxy, spec.RoleWorker, "kube-proxy-arg", proxy.Texts()...)
}

func (c *converter) backup() {
	if mode := c.In.Get("datastore.mode"); mode.Lower() == "external" {
		mode.Note(finding.ImportUnsupported, "unsupported: datastore.mode is external, and the new cluster uses embedded etcd")
	}
	etcd := c.In.Get("datastore.etcd")
	if c.v2 {
		c.Backup.Retention = etcd.Get("snapshot_retention").Int(24)
		c.Backup.Schedule = strings.Replace(cmp.Or(etcd.Get("snapshot_schedule_cron").Word(), "0.hourly"), "0.hourly", "0 * * * *", 1)
	}
	if !etcd.Get("s3_enabled").Bool(false) {
		return
	}
	// hetzner-k3s also takes these from variables, which an import does not read.
	supplied := func(key, variable string) string {
		v := etcd.Get(key)
		value := cmp.Or(v.Word(), c.Source.Var(variable))
		if value == "" && !v.Set() && key != "s3_region" {
			v.Note(finding.ImportUnresolved, "%s is needed, but has no value", v.Path()).Fix = "Pass --var " + variable + "=VALUE."
		}
		return value
	}
	s3 := c.S3(supplied("s3_endpoint", "ETCD_S3_ENDPOINT"), supplied("s3_bucket", "ETCD_S3_BUCKET"))
	s3.Region, s3.Folder, s3.PathStyle = supplied("s3_region", "ETCD_S3_REGION"), etcd.Get("s3_folder").Word(), etcd.Get("s3_force_path_style").Bool(false)
	s3.AccessKey = c.Secret(etcd.Get("s3_access_key"), "ETCD_S3_ACCESS_KEY")
	s3.SecretKey = c.Secret(etcd.Get("s3_secret_key"), "ETCD_S3_SECRET_KEY")
}

func (c *converter) addons() {
	on := func(name string, byDefault bool) bool {
		return c.In.Get("addons."+name+".enabled", name+".enabled").Bool(byDefault)
	}
	c.Enable(spec.AddonTraefik, on("traefik", false))
	c.Enable(spec.AddonMetricsServer, on("metrics_server", false))
	c.Enable(spec.AddonLocalStorage, on("local_path_storage_class", false))
	c.Enable(spec.AddonCSI, on("csi_driver", true))
	c.Enable(spec.AddonCCM, on("cloud_controller_manager", true))
	if serviceLB := on("servicelb", false); serviceLB != c.ServiceLB() {
		c.Ingress.LoadBalancer.Enabled = spec.ToggleOf(!serviceLB)
	}
	if on("embedded_registry_mirror", c.v2) {
		c.K3sKey(c.In, spec.RoleControlPlane, "embedded-registry", "true")
		c.Registry("*", func(*spec.Registry) {})
	}
	c.Registries(c.In.Get("addons.embedded_registry_mirror.private_registry_config"))
	if len(c.AutoscaledPools()) == 0 || !c.Enable(spec.AddonAutoscaler, on("cluster_autoscaler", true)) {
		return
	}
	settings := c.In.Get("addons.cluster_autoscaler", "cluster_autoscaler")
	c.Autoscaler.Version = settings.Get("container_image_tag").Or(c.In.Get("manifests.cluster_autoscaler_container_image_tag")).Word()
	var args []string
	for key := range strings.FieldsSeq("scan_interval scale_down_delay_after_add scale_down_delay_after_delete scale_down_delay_after_failure max_node_provision_time") {
		if value := settings.Get(key).Word(); value != "" {
			args = append(args, strings.ReplaceAll(key, "_", "-")+"="+value)
		}
	}
	c.Autoscaler.ExtraArgs = draft.Flags(append(args, c.In.Get("cluster_autoscaler_args").Texts()...))
}
