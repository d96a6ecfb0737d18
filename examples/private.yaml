# Workers have no public address and reach the internet through a NAT server.
# Only the office may reach the API and the controller: put your own range here.
version: 1
name: private
os: microos
control_planes:
  - {name: cp, type: cx23, location: fsn1, count: 3}
workers:
  - name: general
    type: cx33
    location: fsn1
    count: 3
    public_ipv4: false
    public_ipv6: false
network:
  nat: {type: cx23}
  encryption: true
firewall:
  api_sources: &office [203.0.113.0/24]
  controller_sources: *office
  icmp: false
controller:
  exec: false
