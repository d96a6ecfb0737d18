# No node has a public address. Outbound traffic leaves by one of two NAT servers,
# and the other takes over within 30 seconds. `hkctl status` lists both egress addresses.
# The API and the controller are reached through a load balancer.
version: 1
name: production
os: microos
control_planes:
  - name: cp
    type: cx23
    locations: [fsn1, nbg1, hel1]
    count: 3
    public_ipv4: false
    public_ipv6: false
workers:
  - name: general
    type: cx33
    locations: [fsn1, nbg1, hel1]
    count: 3
    public_ipv4: false
    public_ipv6: false
api:
  load_balancer: {enabled: true}
network:
  nat: {type: cx23, count: 2}
  encryption: true
firewall:
  restrict_outbound: true
