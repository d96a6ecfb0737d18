#cloud-config
ssh_pwauth: false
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
- path: /etc/hkctl/install.json
  permissions: "0600"
  content: |
    {
      "version": 1,
      "controller_name": "controller.hkctl.internal",
      "upload_port": 7444,
      "pins": {
        "hk-agent": "aaaaaaaaaaaaaaaaaaaaaaaaaaaaaaaaaaaaaaaaaaaaaaaaaaaaaaaaaaaaaaaa",
        "hk-controller": "cccccccccccccccccccccccccccccccccccccccccccccccccccccccccccccccc"
      }
    }
- path: /usr/local/lib/hkctl/install.py
  permissions: "0644"
  content: |
    (embedded)
- path: /etc/systemd/system/hk-install.service
  permissions: "0644"
  content: |
    [Unit]
    Description=Install hkctl's programs
    After=network.target
    StartLimitIntervalSec=0

    [Service]
    Type=oneshot
    ExecStart=/usr/bin/python3 -I -u /usr/local/lib/hkctl/install.py /etc/hkctl /usr/local/bin
    ExecStartPost=systemctl enable --now --no-block hk-controller.service hk-agent.service
    ExecStartPost=systemctl disable hk-install.service
    Restart=on-failure
    RestartSec=2

    [Install]
    WantedBy=multi-user.target
- path: /etc/systemd/system/hk-agent.service
  permissions: "0644"
  content: |
    (embedded)
- path: /etc/systemd/system/hk-agent-rollback.service
  permissions: "0644"
  content: |
    (embedded)
- path: /etc/systemd/system/hk-controller.service
  permissions: "0644"
  content: |
    (embedded)
runcmd:
- - systemctl
  - mask
  - --force
  - --no-reload
  - sshd.service
  - sshd.socket
  - ssh.service
  - ssh.socket
- - systemctl
  - enable
  - --now
  - --no-block
  - hk-install.service
- - systemctl
  - stop
  - --no-block
  - sshd.service
  - sshd.socket
  - ssh.service
  - ssh.socket
