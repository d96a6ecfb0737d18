# Dedicated servers beside a cloud control plane, joined to its private network by a vSwitch.
# Make the vSwitch in Robot and add the servers to it. After the apply, for each server:
#   hkctl node invite metal NAME-IN-ROBOT
version: 1
name: dedicated
control_planes:
  - {name: cp, type: cx23, locations: [fsn1, nbg1, hel1], count: 3}
workers:
  - {name: general, type: cx33, location: fsn1, count: 2}
  - name: metal
    external: true
    labels: {tier: metal}
    taints: ["dedicated=database:NoSchedule"]
network:
  # For machines at other providers, write `private: false` in place of this.
  vswitch: {id: 43210, vlan: 4000}
# Optional: load balancers then target the servers, and `hkctl node reset` works on them.
robot:
  user: {env: ROBOT_USER}
  password: {env: ROBOT_PASSWORD}
