apiVersion: kubeone.k8c.io/v1beta2
kind: KubeOneCluster
name: bare
versions: {kubernetes: v1.33.4}
cloudProvider:
  hetzner: {}
