# Imported from kube-hetzner, for a new cluster.
version: 1
name: k3s
os: microos
k3s: {version: stable}
control_planes:
  - name: control-plane
    type: cx23
    location: fsn1
    count: 1
    node:
      kube_reserved: {cpu: 250m, memory: 1500Mi, ephemeral_storage: 1Gi}
workers:
  - name: storage
    type: cx33
    location: fsn1
    count: 2
    labels: {node.longhorn.io/create-default-disk: config}
    annotations:
      node.longhorn.io/default-disks-config: '[ { "path":"/var/longhorn","allowScheduling":true, "tags":[ "ssd" ] } ]'
    node:
      kube_reserved: {cpu: 50m, memory: 300Mi, ephemeral_storage: 1Gi}
    volumes:
      - {name: longhorn, size: 20G, mount: /var/longhorn}
node:
  system_reserved: {cpu: 250m, memory: 300Mi}
network: {cidr: 10.0.0.0/8, subnet: 10.0.0.0/16}
firewall: {restrict_outbound: true}
ingress: {redirect_to_https: true}
addons:
  cert-manager: {enabled: true}
  longhorn:
    enabled: true
    values:
      persistence: {defaultClassReplicaCount: 2}
rollout: {follow_channel: true, os_updates: true}
# kube.tf:3 import-not-needed: not needed: hcloud_token (hkctl reads the token from HCLOUD_TOKEN).
# kube.tf:13 import-mended: the label node.longhorn.io/create-default-disk had quotes in its value, which stop k3s; it is now "config".
# kube.tf:14 import-mended: the label node.longhorn.io/default-disks-config holds JSON, which stops k3s; it is now an annotation, which is where Longhorn reads such lists.
# kube.tf:1 import-mended: no k3s version is given, and kube-hetzner's default channel is past its end of life; the file uses stable.
# kube.tf:1 import-choose: kube-hetzner's SELinux policy allowed more than hkctl's: here an unprivileged pod cannot read logs from the host's /var/log, or write to a hostPath in /var/lib, /etc or /opt. Give such pods, log collectors among them, the type spc_t in `securityContext.seLinuxOptions`, or allow what they need in `node.selinux.modules`.
# kube.tf:0 setting-doubtful: in the new cluster, at workers[0].labels: Longhorn ignores the label node.longhorn.io/create-default-disk of pool storage, and the disks that its annotation lists. Set addons.longhorn.values.defaultSettings.createDefaultDiskLabeledNodes to true.
