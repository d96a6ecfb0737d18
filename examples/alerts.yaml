# Tells a chat channel of everything and a pager of errors, and lets a monitor
# notice a dead cluster. prometheus/ has the rules for the metrics.
version: 1
name: prod
os: debian-13
control_planes:
  - {name: cp, type: cx23, location: fsn1, count: 3}
workers:
  - {name: general, type: cx33, location: fsn1, count: 2}
notify:
  - {webhook: {env: ALERT_URL}}
  - {webhook: {env: PAGER_URL}, format: json, severity: error}
heartbeat:
  url: {env: HEARTBEAT_URL}
controller:
  metrics: {enabled: true}
