cluster_name: metal
k3s_version: v1.34.3+k3s1
networking:
  private_network: {enabled: false}
  public_network: {use_local_firewall: true}
masters_pool: {instance_type: cx23, instance_count: 3, locations: [fsn1]}
worker_node_pools:
- name: db
  instance_type: external
  instance_count: 1
  labels: [{key: tier, value: db}]
  additional_packages: [nvme-cli]
  external:
    provider: robot
    robot_user: "SECRET-robot-user"
    robot_password: SECRET-robot-password
    nodes:
    - {host: 203.0.113.10, ssh_user: root, ssh_private_key_path: ~/.ssh/id_ed25519, index: 1, robot_server_number: 321}
- name: gpu
  instance_type: external
  instance_count: 1
  taints: [{key: gpu, value: "true:NoSchedule"}]
  external:
    nodes:
    - {host: 198.51.100.7, ssh_user: ubuntu, ssh_private_key_path: ~/.ssh/id_ed25519, index: 1}
