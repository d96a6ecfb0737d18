# Imported from KubeOne, for a new cluster.
version: 1
name: one
os: ubuntu-24.04
k3s:
  version: v1.34
  kubelet_args: [max-pods=150]
control_planes:
  - {name: cp, type: cx23, location: nbg1, count: 3}
workers:
  - name: pool1
    type: cx33
    location: nbg1
    count: 2
    server_labels: {team: web}
node:
  kube_reserved: {cpu: 200m}
api:
  load_balancer: {enabled: true}
  tls_names: [k8s.example.com]
  oidc:
    issuer_url: https://id.example.com
    client_id: kubernetes
    username_claim: sub
    username_prefix: 'oidc:'
    groups_claim: groups
    groups_prefix: 'oidc:'
network:
  pod_cidr: 10.244.0.0/16
  service_cidr: 10.96.0.0/12
  cni: cilium
addons:
  cilium:
    values:
      hubble:
        relay: {enabled: true}
        ui: {enabled: true}
  traefik: {enabled: false}
charts:
  - name: grafana
    repo: https://charts.example.com
    version: 8.5.1
    namespace: monitoring
    values: {replicas: 2}
    secret_values:
      adminPassword: {env: CHARTS_GRAFANA_ADMINPASSWORD}
# kubeone.yaml:4 import-not-needed: not needed: cloudProvider.external (hkctl or k3s sees to it).
# kubeone.yaml:1 import-mended: the servers were read from the Terraform output in tf.json. To use another, pass --tfjson.
# kubeone.yaml:9 import-unsupported: unsupported: features.nodeLocalDNS (k3s may have a flag for it; see `k3s.server_config` and `k3s.kubelet_args`). Check that the new cluster can do without it.
# kubeone.yaml:1 import-secret: charts.grafana.values.adminPassword is a secret, and is now read from CHARTS_GRAFANA_ADMINPASSWORD. Set CHARTS_GRAFANA_ADMINPASSWORD before you plan or apply.
# kubeone.yaml:1 import-choose: KubeOne does not record the server type or location of the pool "cp"; the file has cx23 in nbg1. Choose it in the new file before you apply.
