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
        "[2001:db8:2::1]:7443"
      ],
      "ca": "-----BEGIN CERTIFICATE-----\nMIIBizCCATGgAwIBAgIUROFksgJisUdA4BQsLIsjuW1nwmcwCgYIKoZIzj0EAwIw\nITEfMB0GA1UEAxMWaGtjdGwgMDEyMzQ1Njc4OWFiY2RlZjAgFw0yNjEyMjkwNDEz\nMDdaGA8yMDc2MTIxNzA0MTMwN1owITEfMB0GA1UEAxMWaGtjdGwgMDEyMzQ1Njc4\nOWFiY2RlZjBZMBMGByqGSM49AgEGCCqGSM49AwEHA0IABIx56JY/xZbRT8hDwGgD\nlsEYYKPWR4zO/VdO6Yp7XnvGiTwkcCXnySOv/dtSla/JINRchvCmWHn3ythhZE9m\nJ3OjRTBDMA4GA1UdDwEB/wQEAwIBBjASBgNVHRMBAf8ECDAGAQH/AgEAMB0GA1Ud\nDgQWBBS7r6gHuKF8+n4PFMRzbhG1+jkxazAKBggqhkjOPQQDAgNIADBFAiEArJXS\nCZY8tXIqPh09rGHDcb7yfJANshRREwE4cMpyb7oCIGs7TVP+qwpKdyMfCIewX7b0\nqi12U3SqYNV8YbFFMu0i\n-----END CERTIFICATE-----\n",
      "token": "sample-join-token",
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
