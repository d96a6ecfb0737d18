module "kube-hetzner" {
  source  = "kube-hetzner/kube-hetzner/hcloud"
  version = "3.1.0"

  cluster_name = "solo"
  k3s_version  = "v1.34.3+k3s1"
  control_plane_nodepools = [{
    name = "cp", server_type = "cax21", location = "hel1", labels = [], taints = [], count = 1
    annotations       = { "example.com/owner" = "platform team" }
    attached_volumes  = [{ size = 50, mount_path = "/var/data" }]
    extra_write_files = [{ path = "/etc/motd", content = "hello\n", permissions = "0600" }]
  }]
  agent_nodepools       = []
  cni_plugin            = "cilium"
  cilium_routing_mode   = "native"
  cilium_hubble_enabled = true
  enable_kube_proxy     = false
  enable_selinux        = false
  enable_hetzner_csi    = false
  enable_local_storage  = true
  ingress_controller    = "haproxy"
  haproxy_version       = "*"
  vswitch_id            = 4000
  audit_policy_config   = "apiVersion: audit.k8s.io/v1\nkind: Policy\nrules: [{level: Metadata}]\n"

  embedded_registry_mirror = { enabled = true, registries = ["ghcr.io"] }
}
