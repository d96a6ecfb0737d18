#cloud-config
ssh_pwauth: false
growpart:
  devices:
  - /var
write_files:
- path: /etc/hkctl/agent.json
  permissions: "0600"
  content: |
    {
      "version": 1,
      "controllers": [
        "127.0.0.1:7443"
      ],
      "ca": "-----BEGIN CERTIFICATE-----\nc2FtcGxl\n-----END CERTIFICATE-----\n",
      "token": "0123abcd"
    }
- path: /etc/hkctl/claim.json
  permissions: "0600"
  content: |
    {
      "version": 1,
      "ca": "-----BEGIN CERTIFICATE-----\nc2FtcGxl\n-----END CERTIFICATE-----\n",
      "certificate": "-----BEGIN CERTIFICATE-----\nc2FtcGxl\n-----END CERTIFICATE-----\n",
      "key": "-----BEGIN PRIVATE KEY-----\nc2FtcGxl\n-----END PRIVATE KEY-----\n"
    }
runcmd:
- - systemctl
  - mask
  - --force
  - --no-reload
  - sshd.service
  - sshd.socket
  - ssh.service
  - ssh.socket
- - btrfs
  - filesystem
  - resize
  - max
  - /var
- - systemctl
  - enable
  - --now
  - --no-block
  - hk-controller.service
  - hk-agent.service
- - systemctl
  - stop
  - --no-block
  - sshd.service
  - sshd.socket
  - ssh.service
  - ssh.socket
