module "kube-hetzner" {
  source       = "kube-hetzner/kube-hetzner/hcloud"
  version      = "3.1.0"
  cluster_name = "metal"

  control_plane_nodepools = [{ name = "cp", server_type = "cx23", location = "fsn1", labels = [], taints = [], count = 3 }]
  agent_nodepools         = [{ name = "web", server_type = "cx23", location = "fsn1", labels = [], taints = [], count = 1 }]

  enable_robot_ccm         = true
  robot_user               = "SECRET-robot-user"
  robot_password           = "SECRET-robot-password"
  vswitch_id               = 43210
  vswitch_subnet_index     = 200
  expose_routes_to_vswitch = true
  extra_robot_nodes = [
    { host = "203.0.113.10", private_ipv4 = "10.200.0.2", vlan_id = 4002, labels = ["tier=db"] },
    { host = "203.0.113.11", private_ipv4 = "10.200.0.3", vlan_id = 4002, labels = ["tier=db"], interface = "eno1" },
    { host = "203.0.113.12", private_ipv4 = "10.200.0.4", vlan_id = 4002, taints = ["gpu=true:NoSchedule"], ssh_port = 2222 },
  ]
}
