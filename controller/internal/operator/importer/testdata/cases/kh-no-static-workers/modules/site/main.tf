variable "most" { type = number }

module "k3s" {
  source                  = "git::https://github.com/kube-hetzner/terraform-hcloud-kube-hetzner.git?ref=v2.18.4"
  control_plane_nodepools = [for place in ["fsn1", "nbg1", "hel1"] : { name = "cp-${place}", server_type = "cx23", location = place, labels = [], taints = [], count = 1 }]
  autoscaler_nodepools    = [{ name = "auto", server_type = "cx33", location = "fsn1", min_nodes = 1, max_nodes = var.most }]
  nat_router              = { server_type = "cax11", location = "fsn1", enable_redundancy = true, standby_location = "nbg1" }
  use_control_plane_lb    = true
  cni_plugin              = "calico"
  calico_version          = "v3.32.1"
}
