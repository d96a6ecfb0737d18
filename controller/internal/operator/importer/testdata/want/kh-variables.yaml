# Imported from kube-hetzner, for a new cluster.
version: 1
name: shop
os: microos
k3s: {version: v1.34}
control_planes:
  - name: control-plane
    type: cx23
    location: nbg1
    count: 3
    node:
      kube_reserved: {cpu: 250m, memory: 1500Mi, ephemeral_storage: 1Gi}
workers:
  - name: web
    type: cx33
    location: fsn1
    count: 2
    node:
      kube_reserved: {cpu: 50m, memory: 300Mi, ephemeral_storage: 1Gi}
  - name: edge-01
    type: cx23
    location: fsn1
    count: 1
    node:
      kube_reserved: {cpu: 50m, memory: 300Mi, ephemeral_storage: 1Gi}
  - name: edge-02
    type: cx23
    location: hel1
    count: 1
    node:
      kube_reserved: {cpu: 50m, memory: 300Mi, ephemeral_storage: 1Gi}
node:
  hooks:
    after_k3s: ['curl -H ''X-Key: ${HCLOUD_TOKEN}'' https://example.com/joined']
  system_reserved: {cpu: 250m, memory: 300Mi}
network: {cidr: 10.0.0.0/8, subnet: 10.0.0.0/16}
firewall: {restrict_outbound: true}
ingress: {redirect_to_https: true}
addons:
  cert-manager:
    enabled: true
    values:
      podDisruptionBudget: {enabled: true}
      replicaCount: 2
    secret_values:
      webhook.apiToken: {env: DNS_TOKEN}
  rancher:
    enabled: true
    values: {hostname: rancher.example.com}
    secret_values:
      bootstrapPassword: {env: RANCHER_BOOTSTRAP_PASSWORD}
  traefik:
    values:
      deployment: {replicas: 2}
      env:
        - {name: DNS_API_TOKEN, value: '${DNS_TOKEN}'}
rollout: {follow_channel: true, os_updates: true}
backup:
  s3:
    endpoint: fsn1.your-objectstorage.com
    bucket: shop-etcd
    access_key: {env: ETCD_S3_ACCESS_KEY}
    secret_key: {env: ETCD_S3_SECRET_KEY}
# main.tf:22 import-not-needed: not needed: hcloud_token (hkctl reads the token from HCLOUD_TOKEN).
# main.tf:23 import-not-needed: not needed: ssh_public_key, ssh_private_key (hkctl uses no SSH).
# main.tf:27 import-not-needed: not needed: network_region (it follows from the pools).
# main.tf:46 import-not-needed: not needed: cilium_values (no effect beside the other settings).
# main.tf:38 import-mended: cert_manager_values replaced kube-hetzner's values, and is now merged over hkctl's. See the result with `hkctl render`.
# main.tf:37 import-mended: traefik_values replaced kube-hetzner's values, and is now merged over hkctl's. See the result with `hkctl render`.
# main.tf:15 import-unsupported: unsupported: the resources tls_private_key.ssh (only the module is imported). Keep them in Terraform.
# main.tf:55 import-secret: etcd_s3_backup.etcd-s3-access-key is a secret, and is now read from ETCD_S3_ACCESS_KEY. Set ETCD_S3_ACCESS_KEY before you plan or apply.
# main.tf:56 import-secret: etcd_s3_backup.etcd-s3-secret-key is a secret, and is now read from ETCD_S3_SECRET_KEY. Set ETCD_S3_SECRET_KEY before you plan or apply.
# main.tf:49 import-secret: rancher_bootstrap_password is a secret, and is now read from RANCHER_BOOTSTRAP_PASSWORD. Set RANCHER_BOOTSTRAP_PASSWORD before you plan or apply.
# main.tf:15 import-secret: addons.cert-manager.values.webhook.apiToken is a secret, and is now read from DNS_TOKEN. Set DNS_TOKEN before you plan or apply.
# main.tf:15 import-choose: kube-hetzner's SELinux policy allowed more than hkctl's: here an unprivileged pod cannot read logs from the host's /var/log, or write to a hostPath in /var/lib, /etc or /opt. Give such pods, log collectors among them, the type spc_t in `securityContext.seLinuxOptions`, or allow what they need in `node.selinux.modules`.
# main.tf:15 import-choose: addons.traefik.values.env held a secret, which was replaced by a ${NAME} that nothing fills in. Keep the secret in a Kubernetes Secret or under `node.files`, and refer to that.
# main.tf:15 import-choose: node.hooks.after_k3s held a secret, which was replaced by a ${NAME} that nothing fills in. Keep the secret in a Kubernetes Secret or under `node.files`, and refer to that.
