# Imported from KubeOne, for a new cluster.
version: 1
name: bare
os: ubuntu-24.04
k3s: {version: v1.33}
control_planes:
  - {name: cp, type: cx23, location: fsn1, count: 3}
api:
  load_balancer: {enabled: true}
network: {pod_cidr: 10.244.0.0/16, service_cidr: 10.96.0.0/12}
addons:
  traefik: {enabled: false}
# kubeone.yaml:1 import-mended: Flannel, with k3s's network policies, takes the place of Canal or Weave Net.
# kubeone.yaml:1 import-choose: KubeOne does not record the server type or location of the pool "cp"; the file has cx23 in fsn1. Choose it in the new file before you apply.
# kubeone.yaml:1 import-choose: the manifest lists no servers, so the file has 3 control planes and only the workers that it names. Pass `terraform output -json` with --tfjson, or set the pools in the new file.
