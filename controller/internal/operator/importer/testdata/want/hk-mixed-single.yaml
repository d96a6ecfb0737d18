# Imported from hetzner-k3s, for a new cluster.
version: 1
name: mixed
os: ubuntu-24.04
k3s:
  version: v1.34.3+k3s1
  server_config: {embedded-registry: true}
control_planes:
  - {name: masters, type: cax11, location: nbg1, count: 1}
node:
  registries:
    '*': {}
network: {pod_cidr: 10.244.0.0/16}
firewall:
  api_sources: [192.0.2.1/32]
ingress:
  load_balancer: {enabled: true}
addons:
  metrics-server: {enabled: false}
  traefik: {enabled: false}
backup: {schedule: 0 * * * *, retention: 24}
delete_protection: {cluster: true}
# config.yaml:3 import-not-needed: not needed: public_ssh_key_path (hkctl uses no SSH).
