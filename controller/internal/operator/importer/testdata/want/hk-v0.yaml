# Imported from hetzner-k3s, for a new cluster.
version: 1
name: legacy
os: ubuntu-24.04
k3s: {version: v1.21.3+k3s1}
control_planes:
  - {name: masters, type: cpx21, location: nbg1, count: 3}
workers:
  - name: small
    type: cx21
    location: nbg1
    count: 4
    labels: {purpose: worker}
  - name: gpu
    type: ccx22
    location: nbg1
    count: 1
    taints: ['gpu=only:NoSchedule']
node:
  hooks:
    before_k3s: [apt update]
api:
  load_balancer: {enabled: true}
network: {pod_cidr: 10.244.0.0/16}
addons:
  metrics-server: {enabled: false}
  traefik: {enabled: false}
# config.yaml:2 import-not-needed: not needed: hetzner_token (hkctl reads the token from HCLOUD_TOKEN).
# config.yaml:4 import-not-needed: not needed: kubeconfig_path (`hkctl kubeconfig` prints one).
# config.yaml:6 import-not-needed: not needed: public_ssh_key_path (hkctl uses no SSH).
# config.yaml:20 import-mended: a reboot in post_create_commands would cut the hook short, and was left out. Set `rollout.os_updates`, or use `hkctl node reboot`.
# config.yaml:5 import-choose: k3s v1.21.3+k3s1 is past its end of life; its successor is the stable channel, or v1.34 at the least. Set `k3s.version: stable`, once your workloads are known to run on it.
# config.yaml:9 import-choose: the server type cpx21 has been withdrawn; its successor is cpx32. Replace cpx21 with cpx32, or with another type that `hkctl plan` accepts.
# config.yaml:13 import-choose: the server type cx21 has been withdrawn; its successor is cx23. Replace cx21 with cx23, or with another type that `hkctl plan` accepts.
# config.yaml:17 import-choose: the server type ccx22 has been withdrawn; its successor is ccx23. Replace ccx22 with ccx23, or with another type that `hkctl plan` accepts.
