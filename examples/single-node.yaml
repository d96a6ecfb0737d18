# One server that runs everything. k3s's ServiceLB serves ports 80 and 443 on
# its own address, so there is no load balancer to pay for.
version: 1
name: solo
os: debian-13
control_planes:
  - {name: cp, type: cx23, location: fsn1}
addons:
  cert-manager: {enabled: true}
