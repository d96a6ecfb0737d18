# Imported from hetzner-k3s, for a new cluster.
version: 1
name: first
os: ubuntu-24.04
k3s: {version: v1.33.4+k3s1}
control_planes:
  - {name: masters, type: cx23, location: hel1, count: 1}
workers:
  - {name: static, type: cx33, location: hel1, count: 2}
  - name: auto
    type: cx43
    location: hel1
    autoscale: {min: 0, max: 3}
    labels: {size: "1.10"}
    taints: ['a=b:NoExecute', 'c=d:PreferNoSchedule', 'e=f:NoSchedule']
node:
  packages: [open-iscsi]
network: {cidr: 10.1.0.0/16, pod_cidr: 10.244.0.0/16, encryption: true}
firewall:
  api_sources: [203.0.113.7/32]
addons:
  metrics-server: {enabled: false}
  traefik: {enabled: false}
# config.yaml:1 import-not-needed: not needed: hetzner_token (hkctl reads the token from HCLOUD_TOKEN).
# config.yaml:4 import-not-needed: not needed: ssh_allowed_networks (hkctl uses no SSH).
# config.yaml:15 import-not-needed: not needed: worker_node_pools[1].instance_count (no effect beside the other settings).
# config.yaml:8 import-mended: hkctl does not run on the image "ubuntu-22.04", so the file has ubuntu-24.04. If that is your own snapshot of Ubuntu 24.04 or Debian, give its ID as each pool's `image`.
# config.yaml:19 import-mended: the taint e has no effect of its own, so it is NoSchedule.
# config.yaml:13 import-mended: the pool name "Auto" is now "auto", since it must be unique and fit into a node's name.
