# Imported from kube-hetzner, for a new cluster.
version: 1
name: solo
os: leapmicro
k3s:
  version: v1.34.3+k3s1
  server_config:
    embedded-registry: true
    kube-apiserver-arg:
      - audit-policy-file=/etc/rancher/k3s/audit-policy.yaml
      - audit-log-path=/var/log/k3s-audit/audit.log
      - audit-log-maxage=30
      - audit-log-maxbackup=10
      - audit-log-maxsize=100
control_planes:
  - name: cp
    type: cax21
    location: hel1
    count: 1
    annotations: {example.com/owner: platform team}
    node:
      files:
        - path: /etc/motd
          content: |
            hello
          mode: "0600"
        - path: /etc/rancher/k3s/audit-policy.yaml
          content: |
            apiVersion: audit.k8s.io/v1
            kind: Policy
            rules: [{level: Metadata}]
          mode: "0600"
    volumes:
      - {name: data1, size: 50G, mount: /var/data}
node:
  registries:
    ghcr.io: {}
  selinux: {enabled: false}
  kube_reserved: {cpu: 250m, memory: 1500Mi, ephemeral_storage: 1Gi}
  system_reserved: {cpu: 250m, memory: 300Mi}
network:
  cidr: 10.0.0.0/8
  subnet: 10.0.0.0/16
  cni: cilium
  native_routing: true
  kube_proxy: false
  vswitch: {id: 4000, vlan: 4000, subnet: 10.201.0.0/16}
firewall: {icmp: false, restrict_outbound: true}
addons:
  cert-manager: {enabled: true}
  cilium:
    values:
      hubble:
        relay: {enabled: true}
        ui: {enabled: true}
  haproxy: {enabled: true}
  hcloud-csi: {enabled: false}
  local-storage: {enabled: true}
rollout: {os_updates: true}
# kube.tf:22 import-mended: haproxy_version is "*", which could change by itself; hkctl pins a version of haproxy.
# kube.tf:23 import-choose: the configuration does not name the vSwitch's VLAN, so network.vswitch.vlan is 4000. Check it on the vSwitch's page in Robot.
