cluster_name: mixed
k3s_version: v1.34.3+k3s1
public_ssh_key_path: "~/.ssh/id_rsa.pub"
api_allowed_networks: [192.0.2.1]
networking:
  cni: {encryption: false}
  node_port_firewall_enabled: false
schedule_workloads_on_masters: true
masters_pool: {instance_type: cax11, instance_count: 1, location: nbg1}
