---
hetzner_token: <your token>
cluster_name: legacy
kubeconfig_path: "./kubeconfig"
k3s_version: v1.21.3+k3s1
public_ssh_key_path: "~/.ssh/id_rsa.pub"
location: nbg1
masters:
  instance_type: cpx21
  instance_count: 3
worker_node_pools:
- name: small
  instance_type: cx21
  instance_count: 4
  labels: {purpose: worker}
- name: gpu
  instance_type: ccx22
  instance_count: 1
  taints: {gpu: "only:NoSchedule"}
post_create_commands: [apt update, shutdown -r now]
