apiVersion: kubeone.k8c.io/v1beta2
kind: KubeOneCluster
versions: {kubernetes: "1.34.2"}
cloudProvider: {hetzner: {}, external: true}
clusterNetwork:
  cni: {cilium: {enableHubble: true}}
kubeletConfig: {maxPods: 150, kubeReserved: {cpu: 200m}}
features:
  nodeLocalDNS: {deploy: true}
  openidConnect:
    enable: true
    config: {issuerUrl: "https://id.example.com"}
helmReleases:
  - chart: grafana
    repoURL: https://charts.example.com
    version: 8.5.1
    namespace: monitoring
    values:
      - inline: {adminPassword: SECRET-grafana, replicas: 2}
