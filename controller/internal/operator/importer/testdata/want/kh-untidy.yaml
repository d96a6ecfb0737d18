# Imported from kube-hetzner, for a new cluster.
version: 1
name: my-cluster
os: microos
k3s:
  version: v1.27
  server_config:
    etcd-expose-metrics: true
    kube-apiserver-arg: [enable-admission-plugins=NodeRestriction]
control_planes:
  - name: control-fsn1
    type: cpx11
    location: fsn1
    count: 3
    node:
      kube_reserved: {cpu: 250m, memory: 1500Mi, ephemeral_storage: 1Gi}
workers:
  - name: agent-small
    type: cx22
    location: fsn1
    count: 1
    node:
      swap: 2G
      kube_reserved: {cpu: 50m, memory: 300Mi, ephemeral_storage: 1Gi}
  - name: egress
    type: cx23
    location: fsn1
    count: 2
    labels: {role: egress}
    taints: ['role=egress:NoSchedule']
    node:
      kube_reserved: {cpu: 50m, memory: 300Mi, ephemeral_storage: 1Gi}
    floating_ip: true
  - name: egress-20
    type: cx43
    location: nbg1
    count: 1
    labels: {role: egress, size: big}
    taints: ['role=egress:NoSchedule']
    node:
      kube_reserved: {cpu: 50m, memory: 300Mi, ephemeral_storage: 1Gi}
    floating_ip: true
  - name: egress-2
    type: cax21
    location: fsn1
    autoscale: {min: 0, max: 5}
    labels: {burst: "true"}
    taints: ['burst=true:NoExecute']
    node:
      kube_reserved: {cpu: 50m, memory: 300Mi, ephemeral_storage: 1Gi}
node:
  dns_servers: [1.1.1.1, 8.8.8.8, 9.9.9.9]
  registries:
    docker.io:
      mirrors: ['https://mirror.example.com']
    mirror.example.com:
      username: pull
      password: {env: REGISTRY_MIRROR_EXAMPLE_COM_PASSWORD}
  system_reserved: {cpu: 250m, memory: 300Mi}
api:
  load_balancer: {enabled: true}
network: {cidr: 10.0.0.0/8, subnet: 10.0.0.0/16}
firewall:
  api_sources: []
  restrict_outbound: true
  rules:
    - description: Mail
      direction: out
      protocol: tcp
      port: "587"
      cidrs: [0.0.0.0/0, '::/0']
ingress:
  load_balancer: {enabled: false}
addons:
  cert-manager: {enabled: true}
  ingress-nginx: {enabled: true}
manifests:
  - name: extra-manifests
    content: |
      apiVersion: v1
      kind: Namespace
      metadata:
        name: web
rollout:
  window:
    days: [sat, sun]
    start: "03:00"
    end: "08:00"
    timezone: Europe/Berlin
  follow_channel: true
  os_updates: true
reverse_dns_domain: nodes.example.com
# kube.tf:7 import-not-needed: not needed: the pool "none" at control_plane_nodepools[1] has no servers.
# kube.tf:41 import-not-needed: not needed: secrets-encryption in k3s_exec_server_args (hkctl sets it itself). Secrets are always encrypted.
# kube.tf:41 import-not-needed: not needed: token in k3s_exec_server_args (hkctl sets it itself). hkctl makes the tokens, and `hkctl rotate` changes them.
# kube.tf:17 import-not-needed: not needed: agent_nodepools[1].nodes.1.append_index_to_node_name (nodes get new names that start with CLUSTER-POOL-; update whatever picks a node by its name).
# kube.tf:32 import-not-needed: not needed: load_balancer_type (no effect beside the other settings).
# kube.tf:4 import-mended: the cluster name "My_Cluster" cannot start a node's name, so it is now "my-cluster".
# kube.tf:35 import-mended: a node uses only three DNS servers, so the first three were kept.
# kube.tf:6 import-mended: the pool name "Control-FSN1" is now "control-fsn1", since it must be unique and fit into a node's name.
# kube.tf:13 import-mended: the pool name "Agent_Small" is now "agent-small", since it must be unique and fit into a node's name.
# kube.tf:14 import-mended: node "20" of agent_nodepools[1] differs from the others, so it is now a pool of its own.
# kube.tf:25 import-mended: the pool name "egress" is now "egress-2", since it must be unique and fit into a node's name.
# kube.tf:30 import-unsupported: unsupported: traefik_acme_tls (use cert-manager). Check that the new cluster can do without it.
# kube.tf:37 import-unsupported: unsupported: made_up_setting, kured_options.lock-ttl (not a setting that hkctl knows). Check that the new cluster can do without it.
# kube.tf:43 import-secret: k3s_registries.configs.mirror.example.com.auth.password is a secret, and is now read from REGISTRY_MIRROR_EXAMPLE_COM_PASSWORD. Set REGISTRY_MIRROR_EXAMPLE_COM_PASSWORD before you plan or apply.
# kube.tf:6 import-choose: the server type cpx11 has been withdrawn; its successor is cpx22. Replace cpx11 with cpx22, or with another type that `hkctl plan` accepts.
# kube.tf:13 import-choose: the server type cx22 has been withdrawn; its successor is cx23. Replace cx22 with cx23, or with another type that `hkctl plan` accepts.
# kube.tf:1 import-choose: kube-hetzner's SELinux policy allowed more than hkctl's: here an unprivileged pod cannot read logs from the host's /var/log, or write to a hostPath in /var/lib, /etc or /opt. Give such pods, log collectors among them, the type spc_t in `securityContext.seLinuxOptions`, or allow what they need in `node.selinux.modules`.
# kube.tf:28 import-choose: k3s v1.27 is past its end of life; its successor is the stable channel, or v1.34 at the least. Set `k3s.version: stable`, once your workloads are known to run on it.
# kube.tf:1 import-choose: the Secrets in "extra-manifests" were left out. Create them with kubectl, or keep them in a file of their own under `manifests`.
# kube.tf:0 setting-doubtful: in the new cluster, at api.load_balancer: with `api_sources: []`, the API's public load balancer forwards nothing, and still bills. Remove it, or set `api.load_balancer.public: false` to use it inside the network.
# kube.tf:0 setting-doubtful: in the new cluster, at addons.ingress-nginx: ingress-nginx was retired in March 2026, and gets no security fixes. Move to traefik or haproxy.
