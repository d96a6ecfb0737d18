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
        "10.0.0.2:7443",
        "[2001:db8::1]:7443"
      ],
      "ca": "-----BEGIN CERTIFICATE-----\nc2FtcGxl\n-----END CERTIFICATE-----\n",
      "token": "0123abcd",
      "gateway": "10.0.0.1"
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
- - ip
  - route
  - replace
  - default
  - via
  - 10.0.0.1
- - btrfs
  - filesystem
  - resize
  - max
  - /var
- - systemctl
  - enable
  - --now
  - --no-block
  - hk-agent.service
- - systemctl
  - stop
  - --no-block
  - sshd.service
  - sshd.socket
  - ssh.service
  - ssh.socket
