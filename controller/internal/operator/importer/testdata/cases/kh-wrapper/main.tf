variable "control_planes" { type = list(any) }
variable "agents" { type = list(any) }

module "kube-hetzner" {
  source                  = "kube-hetzner/kube-hetzner/hcloud"
  control_plane_nodepools = var.control_planes
  agent_nodepools         = var.agents
}
