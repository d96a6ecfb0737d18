locals {
  region   = "eu-central"
  location = var.production ? "nbg1" : "fsn1"
  edge = [for i, place in ["fsn1", "hel1"] : merge(local.small, {
    name     = format("edge-%02d", i + 1)
    location = place
  })]
  small = { server_type = "cx23", labels = [], taints = [], count = 1 }
}

resource "tls_private_key" "ssh" {
  algorithm = "ED25519"
}

module "cluster" {
  source  = "kube-hetzner/kube-hetzner/hcloud"
  version = "~> 2.18"
  providers = {
    hcloud = hcloud
  }

  hcloud_token    = var.hcloud_token != "" ? var.hcloud_token : data.vault_generic_secret.hetzner.data["token"]
  ssh_public_key  = file("~/.ssh/absent.pub")
  ssh_private_key = tls_private_key.ssh.private_key_openssh

  cluster_name           = trimspace(" ${var.name} ")
  network_region         = local.region
  load_balancer_location = local.location
  initial_k3s_channel    = "v1.34"

  control_plane_nodepools = [{
    name = "control-plane", server_type = "cx23", location = local.location, labels = [], taints = []
    count = var.production ? 3 : 1
  }]
  agent_nodepools = concat(var.pools, local.edge)

  traefik_values = templatefile("${path.module}/traefik.yaml.tpl", { replicas = 2, token = var.dns_token })
  cert_manager_values = <<-EOT
    replicaCount: 2
    webhook:
      apiToken: ${var.dns_token}
    %{ if var.production }
    podDisruptionBudget: {enabled: true}
    %{ endif }
  EOT
  cilium_values = <<-EOT
    hubble: {enabled: true}
  EOT
  rancher_bootstrap_password = random_password.rancher.result
  enable_rancher             = true
  rancher_hostname           = "rancher.example.com"
  etcd_s3_backup = {
    etcd-s3-endpoint   = "fsn1.your-objectstorage.com"
    etcd-s3-bucket     = "${var.name}-etcd"
    etcd-s3-access-key = "SECRET-access-key"
    etcd-s3-secret-key = var.s3_secret_key
  }
  postinstall_exec = ["curl -H 'X-Key: ${var.hcloud_token}' https://example.com/joined"]
}
