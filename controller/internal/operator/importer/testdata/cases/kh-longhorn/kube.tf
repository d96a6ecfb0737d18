module "kube-hetzner" {
  source       = "kube-hetzner/kube-hetzner/hcloud"
  hcloud_token = "SECRET-hetzner-token"
  control_plane_nodepools = [
    { name = "control-plane", server_type = "cx23", location = "fsn1", labels = [], taints = [], count = 1 },
  ]
  agent_nodepools = [
    {
      name        = "storage",
      server_type = "cx33",
      location    = "fsn1",
      labels = [
        "node.longhorn.io/create-default-disk='config'",
        "node.longhorn.io/default-disks-config='[ { \"path\":\"/var/longhorn\",\"allowScheduling\":true, \"tags\":[ \"ssd\" ] } ]'",
      ],
      taints               = [],
      count                = 2,
      longhorn_volume_size = 20
    },
  ]
  enable_longhorn        = true
  longhorn_replica_count = 2
}
