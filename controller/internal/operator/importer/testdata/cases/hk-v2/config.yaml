hetzner_token: SECRET-hetzner-token
cluster_name: second
k3s_version: v1.34.3+k3s1
networking:
  ssh: {port: 22, use_agent: false}
  allowed_networks:
    ssh: [0.0.0.0/0]
    api: [198.51.100.0/24]
    custom_firewall_rules:
      - {description: Web, port: 443, source_ips: [0.0.0.0/0]}
  private_network: {enabled: true, subnet: 10.0.0.0/16, existing_network_name: ""}
  cni:
    enabled: true
    mode: cilium
    cilium: {chart_version: v1.19.3, helm_values_path: cilium.txt, hubble_metrics: "{dns,drop}", routing_mode: native}
datastore:
  mode: etcd
  etcd: {s3_enabled: true, s3_endpoint: "https://s3.example.com", s3_bucket: etcd, s3_access_key: SECRET-access, s3_secret_key: SECRET-key}
addons:
  traefik: {enabled: true}
  system_upgrade_controller: {enabled: true}
  cluster_autoscaler: {scan_interval: 20s}
masters_pool: {instance_type: cx23, instance_count: 3, locations: [fsn1, nbg1, hel1]}
worker_node_pools:
  - {name: app, instance_type: cx33, instance_count: 3, location: fsn1, image: debian-12, additional_packages: [nfs-common]}
  - {name: burst, instance_type: cx33, location: fsn1, autoscaling: {enabled: true, min_instances: 1, max_instances: 9}}
  - {name: off, instance_type: gone, instance_count: 0}
additional_packages: [htop]
additional_post_k3s_commands: ["tailscale up --authkey SECRET-tailscale"]
kubelet_args: [max-pods=200, cloud-provider=external]
kube_api_server_args: [--audit-log-maxage=7]
