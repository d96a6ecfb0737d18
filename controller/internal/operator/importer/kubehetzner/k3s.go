package kubehetzner

import (
	"cmp"
	"slices"
	"strconv"

	"github.com/hkctl/hkctl/controller/internal/model/finding"
	"github.com/hkctl/hkctl/controller/internal/model/spec"
	"github.com/hkctl/hkctl/controller/internal/operator/importer/draft"
	"github.com/hkctl/hkctl/controller/internal/operator/importer/setting"
)

func (c *converter) k3s() {
	version := either(c.In.Get("k3s_version", "install_k3s_version"), c.In.Get("k3s_channel", "initial_k3s_channel"))
	c.SetVersion(version, version.Lower())
	if !version.Set() && !c.v3 {
		version.Note(finding.ImportMended, "no k3s version is given, and kube-hetzner's default channel is past its end of life; the file uses stable")
	}
	global := c.In.Get("global_kubelet_args", "k3s_global_kubelet_args")
	c.K3s.KubeletArgs = draft.KubeletArgs(global, nil, global.Texts())
	c.K3sConfig(c.In.Get("control_planes_custom_config"), spec.RoleControlPlane)
	c.K3sConfig(c.In.Get("agent_nodes_custom_config"), spec.RoleWorker)
	c.K3sCommandLine(c.In.Get("control_plane_exec_args", "k3s_exec_server_args"), spec.RoleControlPlane)
	c.K3sCommandLine(c.In.Get("agent_exec_args", "k3s_exec_agent_args"), spec.RoleWorker)
	c.onBothRoles(c.In.Get("prefer_bundled_bin", "k3s_prefer_bundled_bin"), "prefer-bundled-bin")
	c.apiServer()

	if text := c.In.Get("kubelet_config", "k3s_kubelet_config"); text.Set() {
		const dropIn = "/var/lib/rancher/k3s/agent/etc/kubelet.conf.d/50-imported.conf"
		c.Node.Files = append(c.Node.Files, spec.File{Path: dropIn, Content: text.Text()})
	}
	c.Registries(c.In.Get("registries_config", "k3s_registries"))
	if mirror := c.In.Get("embedded_registry_mirror"); mirror.Get("enabled").Bool(false) {
		c.K3sKey(mirror, spec.RoleControlPlane, "embedded-registry", "true")
		c.onBothRoles(mirror.Get("disable_default_endpoint"), "disable-default-registry-endpoint")
		hosts := mirror.Get("registries").Words()
		if hosts == nil {
			hosts = []string{"docker.io", "registry.k8s.io", "ghcr.io", "quay.io"}
		}
		for _, host := range hosts {
			c.Registry(host, func(*spec.Registry) {})
		}
	}
}

func (c *converter) onBothRoles(v setting.Value, key string) {
	if v.Bool(false) {
		c.K3sKey(v, spec.RoleControlPlane, key, "true")
		c.K3sKey(v, spec.RoleWorker, key, "true")
	}
}

func (c *converter) apiServer() {
	args := c.In.Get("kube_apiserver_args").Texts()
	withFile := func(text setting.Value, flag, path string) bool {
		if text.Set() {
			for i := range c.ControlPlanes {
				c.ControlPlanes[i].Node.Files = append(c.ControlPlanes[i].Node.Files, spec.File{Path: path, Content: text.Text(), Mode: 0o600})
			}
			args = append(args, flag+"="+path)
		}
		return text.Set()
	}
	withFile(c.In.Get("authentication_config"), "authentication-config", "/etc/rancher/k3s/authentication_config.yaml")
	if withFile(c.In.Get("audit_policy_config", "k3s_audit_policy_config"), "audit-policy-file", "/etc/rancher/k3s/audit-policy.yaml") {
		args = append(args,
			"audit-log-path="+cmp.Or(c.In.Get("audit_log_path", "k3s_audit_log_path").Word(), "/var/log/k3s-audit/audit.log"),
			"audit-log-maxage="+strconv.Itoa(c.In.Get("audit_log_max_age", "k3s_audit_log_maxage").Int(30)),
			"audit-log-maxbackup="+strconv.Itoa(c.In.Get("audit_log_max_backups", "k3s_audit_log_maxbackup").Int(10)),
			"audit-log-maxsize="+strconv.Itoa(c.In.Get("audit_log_max_size", "k3s_audit_log_maxsize").Int(100)))
	}
	c.K3sKey(c.In, spec.RoleControlPlane, "kube-apiserver-arg", args...)
}

func (c *converter) backup() {
	in := c.In.Get("etcd_s3_backup")
	c.Backup.Schedule = in.Get("etcd-snapshot-schedule-cron").Word()
	c.Backup.Retention = in.Get("etcd-snapshot-retention", "etcd-s3-retention").Int(0)
	if !slices.ContainsFunc([]string{"etcd-s3-bucket", "etcd-s3-endpoint"}, func(key string) bool { return in.Get(key).Set() }) {
		return
	}
	in.Get("etcd-s3").Skip()
	s3 := c.S3(in.Get("etcd-s3-endpoint").Word(), in.Get("etcd-s3-bucket").Word())
	s3.Region, s3.Folder = in.Get("etcd-s3-region").Word(), in.Get("etcd-s3-folder").Word()
	s3.Insecure = in.Get("etcd-s3-insecure").Bool(s3.Insecure)
	s3.PathStyle = in.Get("etcd-s3-bucket-lookup-type").Lower() == "path"
	s3.AccessKey = c.Secret(in.Get("etcd-s3-access-key"), "ETCD_S3_ACCESS_KEY")
	s3.SecretKey = c.Secret(in.Get("etcd-s3-secret-key"), "ETCD_S3_SECRET_KEY")
}
