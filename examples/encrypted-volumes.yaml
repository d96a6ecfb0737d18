# Claims get Hetzner volumes that LUKS encrypts. Make the passphrase once, with
# `openssl rand -base64 32`, and keep it: it cannot change while a volume has it.
version: 1
name: vault
control_planes:
  - {name: cp, type: cx23, location: fsn1, count: 3}
workers:
  - {name: general, type: cx33, location: fsn1, count: 2}
storage:
  encryption_passphrase: {env: VOLUME_PASSPHRASE}
  encrypt_by_default: true # otherwise, a claim names the class hcloud-volumes-encrypted
