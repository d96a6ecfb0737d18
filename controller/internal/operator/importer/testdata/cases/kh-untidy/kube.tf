module "kube-hetzner" {
  source = "../a-fork"

  cluster_name = "My_Cluster"
  control_plane_nodepools = [
    { name = "Control-FSN1", server_type = "CPX11", location = "FSN1", labels = [], taints = [], count = 3 },
    { name = "none", server_type = "nothing at all", location = "moon", labels = ["???"], taints = ["!"], count = 0 },
    /*
    { name = "old", server_type = "cx11", location = "hel1", labels = [], taints = [], count = 1 },
    */
  ]
  agent_nodepools = [
    { name = "Agent_Small", server_type = "cx22", location = "fsn1", labels = [], taints = [], count = 1, swap_size = "2G" },
    {
      name = "egress", server_type = "cx23", location = "fsn1", floating_ip = true
      labels = ["role=egress"], taints = ["role=egress:NoSchedule"]
      nodes = {
        "1"  = { append_index_to_node_name = false }
        "2"  = {}
        "20" = { server_type = "cx43", location = "nbg1", labels = ["size=big"] }
      }
    },
  ]
  autoscaler_nodepools = [
    { name = "egress", server_type = "cax21", location = "fsn1", min_nodes = 0, max_nodes = 5, labels = { burst = true },
    taints = [{ key = "burst", value = "true", effect = "NoExecute" }] },
  ]
  initial_k3s_channel      = "v1.27"
  enable_nginx             = true
  traefik_acme_tls         = true
  enable_klipper_metal_lb  = "true"
  load_balancer_type       = "lb11"
  use_control_plane_lb     = true
  firewall_kube_api_source = null
  dns_servers              = ["1.1.1.1", "8.8.8.8", "9.9.9.9", "2606:4700:4700::1111"]
  base_domain              = "nodes.example.com"
  made_up_setting          = 1
  extra_firewall_rules = [
    { description = "Mail", direction = "out", protocol = "tcp", port = 587, source_ips = [], destination_ips = ["0.0.0.0/0", "::/0"] },
  ]
  k3s_exec_server_args = "--kube-apiserver-arg enable-admission-plugins=NodeRestriction --secrets-encryption --etcd-expose-metrics --token=SECRET-join"
  kured_options        = { reboot-days = "sa,su", start-time = "3am", end-time = "08:00", time-zone = "Europe/Berlin", lock-ttl = "30m" }
  k3s_registries       = <<-EOT
    mirrors:
      docker.io:
        endpoint: ["mirror.example.com"]
    configs:
      mirror.example.com:
        auth: {username: pull, password: SECRET-registry}
  EOT
  extra_kustomize_parameters = { team = "web", db_password = "SECRET-database" }
}
