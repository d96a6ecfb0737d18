version: 1
name: prod
os: leapmicro
k3s:
  version: v1.34
  kubelet_args: [max-pods=200]
  server_config:
    kube-apiserver-arg: [audit-log-maxage=7]
    write-kubeconfig-mode: "0640"
    embedded-registry: true
    etcd-snapshot-retention: 3
  agent_config: {debug: true}
control_planes:
  - {name: cp, type: cx23, locations: [fsn1, nbg1, hel1], count: 3, backups: true, delete_protection: true}
workers:
  - name: general
    type: cx33
    location: fsn1
    count: 3
    fallback: [{type: cpx32}, {location: nbg1}]
    os: debian-13
    image: "12345"
    labels: {tier: web, release: "1.10", empty: "", node-role.kubernetes.io/worker: "true"}
    taints: ["dedicated=web:PreferNoSchedule"]
    annotations:
      node.longhorn.io/default-disks-config: '[{"path":"/var/longhorn","allowScheduling":true}]'
    kubelet_args: [max-pods=50]
    k3s_config: {snapshotter: native}
    node: {swap: 0, packages: [htop]}
    placement_group: false
    floating_ip: true
    volumes: [{name: data, size: 100G, mount: /var/longhorn, filesystem: xfs}]
    server_labels: {team: web}
  - name: burst
    type: cax21
    location: fsn1
    autoscale: {min: 0, max: 10}
    public_ipv4: false
    public_ipv6: false
  - {name: spare, type: cx23, location: fsn1, count: 0}
schedule_on_control_planes: false
node:
  swap: 2G
  zram: 512M
  sysctls: {vm.max_map_count: "262144"}
  dns_servers: [1.1.1.1, "2606:4700:4700::1111"]
  registries:
    docker.io:
      mirrors: [https://mirror.example.com]
      rewrite: {"^library/(.*)": "hub/$1"}
    mirror.example.com: {username: pull, password: {env: MIRROR_PASSWORD}, ca_file: /etc/mirror.pem}
  files:
    - {path: /etc/motd, content: "  indented\n\ttabbed: yes # not a comment\n", mode: "0640"}
    - {path: /etc/app.key, secret: {file: app.key}}
  selinux:
    enabled: true
    modules: [{name: mine, content: "(allow container_t cert_t (dir (read)))"}]
  hooks: {before_k3s: ["echo 'a: b' > /tmp/x"], after_k3s: ["true"]}
  kube_reserved: {cpu: 250m, memory: 1Gi, ephemeral_storage: 1Gi}
  system_reserved: {memory: 300Mi}
api:
  load_balancer: {enabled: true, type: lb21, location: nbg1, public: false}
  hostname: k8s.example.com
  tls_names: [api.example.com, 192.0.2.1]
  oidc: {issuer_url: "https://id.example.com", client_id: k8s, groups_claim: groups, groups_prefix: "oidc:"}
network:
  cidr: 10.0.0.0/8
  subnet: 10.0.0.0/16
  pod_cidr: 10.128.0.0/16
  service_cidr: 10.96.0.0/16
  cluster_dns: 10.96.0.53
  cluster_domain: prod.internal
  cni: cilium
  encryption: true
  native_routing: true
  kube_proxy: false
  nat: {type: cx23, count: 2, standby_location: nbg1}
firewall:
  api_sources: []
  controller_sources: [203.0.113.0/24, "2001:db8::/32"]
  icmp: false
  restrict_outbound: true
  rules:
    - {direction: out, protocol: tcp, port: "587", cidrs: [0.0.0.0/0], description: Mail}
    - {protocol: gre, cidrs: [192.0.2.7]}
ingress:
  load_balancer: {algorithm: least_connections, hostname: lb.example.com, ipv6: false, health_check: {interval: 20s}}
  gateway_api: true
  replicas: 2
  redirect_to_https: true
  trusted_ips: [198.51.100.0/24]
addons:
  longhorn:
    enabled: true
    version: 1.12.0
    values: {persistence: {defaultClassReplicaCount: 2}, ratio: 0.5, none: null, list: [a, 1, "1", "no"], empty: {}}
  metrics-server: {managed: false}
  hcloud-csi: {enabled: false}
autoscaler: {version: v1.34.3, extra_args: [scan-interval=20s]}
charts:
  - name: app
    repo: oci://ghcr.io/example/charts
    version: 1.2.3
    namespace: apps
    secret_values: {db.password: {env: DB_PASSWORD}}
manifests:
  - name: inline
    content: |
      apiVersion: v1
      kind: Namespace
      metadata: {name: apps}
rollout:
  max_unavailable: 2
  drain: false
  drain_timeout: 1h30m
  soak: 45s
  window: {days: [sat, sun], start: "22:00", end: "04:00", timezone: Europe/Berlin}
  follow_channel: true
  os_updates: true
  replace_dead_workers: {enabled: true, after: 15m, max_per_hour: 2}
backup:
  schedule: "@daily"
  retention: 30
  s3: {endpoint: "s3.example.com:9000", bucket: backups, access_key: {env: S3_ACCESS_KEY}, secret_key: {env: S3_SECRET_KEY}, path_style: true}
controller: {exec: false, node_certificate_lifetime: 7d, metrics: {enabled: true, port: 9500}}
delete_protection: {cluster: true, volumes: true}
reverse_dns_domain: nodes.example.com
notify:
  - {webhook: {env: ALERT_URL}, format: slack, severity: error}
heartbeat: {url: {env: HEARTBEAT_URL}, interval: 5m}
