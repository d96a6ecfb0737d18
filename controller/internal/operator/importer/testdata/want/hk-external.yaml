# Imported from hetzner-k3s, for a new cluster.
version: 1
name: metal
os: ubuntu-24.04
k3s:
  version: v1.34.3+k3s1
  server_config: {embedded-registry: true}
control_planes:
  - {name: masters, type: cx23, location: fsn1, count: 3}
workers:
  - name: db
    external: true
    labels: {tier: db}
    node:
      packages: [nvme-cli]
  - name: gpu
    external: true
    taints: ['gpu=true:NoSchedule']
node:
  registries:
    '*': {}
network: {private: false, pod_cidr: 10.244.0.0/16, encryption: true}
robot:
  user: {env: ROBOT_USER}
  password: {env: ROBOT_PASSWORD}
firewall:
  rules:
    - description: Node ports
      direction: in
      protocol: tcp
      port: 30000-32767
      cidrs: [0.0.0.0/0, '::/0']
    - description: Node ports
      direction: in
      protocol: udp
      port: 30000-32767
      cidrs: [0.0.0.0/0, '::/0']
addons:
  metrics-server: {enabled: false}
  traefik: {enabled: false}
backup: {schedule: 0 * * * *, retention: 24}
delete_protection: {cluster: true}
# config.yaml:5 import-not-needed: not needed: networking.public_network.use_local_firewall (hkctl sees to it by itself).
# config.yaml:17 import-not-needed: not needed: worker_node_pools[0].external.nodes, worker_node_pools[1].external.nodes (a machine joins by `hkctl node invite`, with no SSH).
# config.yaml:1 import-mended: there are no workers, so workloads and add-ons run on the control planes.
# config.yaml:15 import-secret: worker_node_pools[0].external.robot_user is a secret, and is now read from ROBOT_USER. Set ROBOT_USER before you plan or apply.
# config.yaml:16 import-secret: worker_node_pools[0].external.robot_password is a secret, and is now read from ROBOT_PASSWORD. Set ROBOT_PASSWORD before you plan or apply.
# config.yaml:8 import-choose: the pool db is external, and starts empty: hkctl uses no SSH, so each machine joins by invitation. After the apply, uninstall k3s from each machine and run `hkctl node invite db NAME`. For a Robot server, NAME is its name in Robot.
# config.yaml:19 import-choose: the pool gpu is external, and starts empty: hkctl uses no SSH, so each machine joins by invitation. After the apply, uninstall k3s from each machine and run `hkctl node invite gpu NAME`. For a Robot server, NAME is its name in Robot.
