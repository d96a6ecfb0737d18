# Survives the loss of a location, updates itself on Sunday nights, and keeps
# backups off its own disks. MicroOS needs `hkctl image build` once.
version: 1
name: prod
os: microos
k3s:
  version: v1.34
control_planes:
  - {name: cp, type: cx23, locations: [fsn1, nbg1, hel1], count: 3}
workers:
  - name: general
    type: cx33
    locations: [fsn1, nbg1, hel1]
    count: 3
    fallback: [{type: cpx32}]
api:
  load_balancer: {enabled: true}
network:
  encryption: true
addons:
  cert-manager: {enabled: true}
rollout:
  follow_channel: true
  os_updates: true
  window: {days: [sun], start: "02:00", end: "06:00", timezone: Europe/Berlin}
  replace_dead_workers: {enabled: true}
backup:
  s3:
    endpoint: fsn1.your-objectstorage.com
    region: fsn1
    bucket: prod-backups
    access_key: {env: S3_ACCESS_KEY}
    secret_key: {env: S3_SECRET_KEY}
delete_protection:
  cluster: true
