# Imported from hetzner-k3s, for a new cluster.
version: 1
name: second
os: ubuntu-24.04
k3s:
  version: v1.34.3+k3s1
  kubelet_args: [max-pods=200]
  server_config:
    embedded-registry: true
    kube-apiserver-arg: [audit-log-maxage=7]
control_planes:
  - name: masters
    type: cx23
    locations: [fsn1, nbg1, hel1]
    count: 3
    node:
      packages: [htop]
workers:
  - name: app
    type: cx33
    location: fsn1
    count: 3
    os: debian-12
    node:
      packages: [nfs-common]
  - name: burst
    type: cx33
    location: fsn1
    autoscale: {min: 1, max: 9}
    node:
      packages: [htop]
node:
  registries:
    '*': {}
  hooks:
    after_k3s: ['tailscale up --authkey ${SECRET}']
network:
  cidr: 10.0.0.0/8
  subnet: 10.0.0.0/16
  pod_cidr: 10.244.0.0/16
  cni: cilium
  encryption: true
  native_routing: true
  kube_proxy: false
firewall:
  api_sources: [198.51.100.0/24]
  rules:
    - description: Web
      direction: in
      protocol: tcp
      port: "443"
      cidrs: [0.0.0.0/0]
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
  cilium:
    version: 1.19.3
    values:
      hubble:
        metrics:
          enabled: [dns, drop]
      operator: {replicas: 1}
  metrics-server: {enabled: false}
autoscaler:
  extra_args: [scan-interval=20s]
backup:
  schedule: 0 * * * *
  retention: 24
  s3:
    endpoint: s3.example.com
    bucket: etcd
    access_key: {env: ETCD_S3_ACCESS_KEY}
    secret_key: {env: ETCD_S3_SECRET_KEY}
delete_protection: {cluster: true}
# config.yaml:27 import-not-needed: not needed: the pool "off" at worker_node_pools[2] has no servers.
# config.yaml:30 import-not-needed: not needed: the kubelet's cloud-provider in kubelet_args (hkctl sets it itself).
# config.yaml:1 import-not-needed: not needed: hetzner_token (hkctl reads the token from HCLOUD_TOKEN).
# config.yaml:5 import-not-needed: not needed: networking.ssh, networking.allowed_networks.ssh (hkctl uses no SSH).
# config.yaml:21 import-not-needed: not needed: addons.system_upgrade_controller (the controller rolls out upgrades itself).
# config.yaml:18 import-secret: datastore.etcd.s3_access_key is a secret, and is now read from ETCD_S3_ACCESS_KEY. Set ETCD_S3_ACCESS_KEY before you plan or apply.
# config.yaml:18 import-secret: datastore.etcd.s3_secret_key is a secret, and is now read from ETCD_S3_SECRET_KEY. Set ETCD_S3_SECRET_KEY before you plan or apply.
# config.yaml:1 import-choose: node.hooks.after_k3s held a secret, which was replaced by a ${NAME} that nothing fills in. Keep the secret in a Kubernetes Secret or under `node.files`, and refer to that.
