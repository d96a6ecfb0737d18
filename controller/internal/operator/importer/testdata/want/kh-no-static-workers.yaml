# Imported from kube-hetzner, for a new cluster.
version: 1
name: k3s
os: microos
k3s: {version: stable}
control_planes:
  - name: cp-fsn1
    type: cx23
    location: fsn1
    count: 1
    node:
      kube_reserved: {cpu: 250m, memory: 1500Mi, ephemeral_storage: 1Gi}
    public_ipv4: false
    public_ipv6: false
  - name: cp-nbg1
    type: cx23
    location: nbg1
    count: 1
    node:
      kube_reserved: {cpu: 250m, memory: 1500Mi, ephemeral_storage: 1Gi}
    public_ipv4: false
    public_ipv6: false
  - name: cp-hel1
    type: cx23
    location: hel1
    count: 1
    node:
      kube_reserved: {cpu: 250m, memory: 1500Mi, ephemeral_storage: 1Gi}
    public_ipv4: false
    public_ipv6: false
workers:
  - name: auto
    type: cx33
    location: fsn1
    autoscale: {min: 1, max: 4}
    node:
      kube_reserved: {cpu: 50m, memory: 300Mi, ephemeral_storage: 1Gi}
    public_ipv4: false
    public_ipv6: false
schedule_on_control_planes: false
node:
  system_reserved: {cpu: 250m, memory: 300Mi}
api:
  load_balancer: {enabled: true}
network:
  cidr: 10.0.0.0/8
  subnet: 10.0.0.0/16
  cni: calico
  nat: {type: cax11, count: 2, standby_location: nbg1}
firewall: {restrict_outbound: true}
ingress: {redirect_to_https: true}
addons:
  calico: {version: v3.32.1}
  cert-manager: {enabled: true}
rollout: {follow_channel: true, os_updates: true}
# modules/site/main.tf:3 import-mended: no k3s version is given, and kube-hetzner's default channel is past its end of life; the file uses stable.
# modules/site/main.tf:3 import-choose: kube-hetzner's SELinux policy allowed more than hkctl's: here an unprivileged pod cannot read logs from the host's /var/log, or write to a hostPath in /var/lib, /etc or /opt. Give such pods, log collectors among them, the type spc_t in `securityContext.seLinuxOptions`, or allow what they need in `node.selinux.modules`.
